from matplotlib.image import imread

from pcbench.reporting.charts import Curves, Series
from pcbench.reporting.figures import draw
from tests.helpers import ODD_NAMES


def test_a_run_has_its_figures_as_png_and_pdf(trained, trained_parts):
    curves = ["loss", "validation", "confusion", "rotation", "points", "points_confusions"]
    grid = ["rotation_points", "rotation_points_confusion_worst"]
    for run, stems in ((trained, curves), (trained_parts, grid)):
        for stem in stems:
            assert imread(run / f"figures/{stem}.png").std() > 0.02
            assert (run / f"figures/{stem}.pdf").read_bytes().startswith(b"%PDF")


def test_names_are_not_read_as_mathematics(tmp_path):
    names = [*ODD_NAMES, r"$\notacommand{$"]  # the last would raise if it were parsed
    draw(
        Curves("names", names[-1], "x", "y", [Series(name, [0], [0.5]) for name in names]), tmp_path
    )
    assert imread(tmp_path / "names.png").std() > 0.02
