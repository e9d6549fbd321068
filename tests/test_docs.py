"""Code blocks with a title: files are written, and those titled `tested` are run."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from pcbench import Run, cli
from tests.helpers import TINY_SHAPES

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'```(\w+) title="(.*?)"\n(.*?)```', re.DOTALL)


@pytest.fixture
def follow(trained, tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(trained, tmp_path / "RUN", symlinks=True)
    small_data = [item for item in TINY_SHAPES if item.startswith("data.")]

    def run(page):
        for language, title, code in BLOCK.findall((ROOT / "docs" / page).read_text("utf-8")):
            path = tmp_path / title
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code)
            if (language, title) == ("python", "tested"):
                runpy.run_path(str(path))
            for _, command, *words in map(
                shlex.split, code.splitlines() if language == "sh" else ()
            ):
                assert cli.run([command, *words, *small_data * (command == "train")]) == 0

    return run


def test_your_own_sweep(follow):
    follow("sweeps.md")
    assert [(row["noise"], row["flatten"]) for row in Run("RUN").sweeps[-1].rows][-1] == (0.02, 0.5)
    axis = "+transform.flatten={transform:flatten.Flatten,level:0.5}"
    assert cli.run(["train", "--config-dir", "mine", *TINY_SHAPES, axis]) == 0


def test_your_own_model(follow, refusal):
    follow("models.md")
    run = Run("outputs/mine")
    assert run.info["parameters"] == 4 * 32 + 33 * 32 + 33 * 3
    assert "MyNet on shapes" in (run.path / "report.html").read_text("utf-8")
    swept = len(run.sweeps)
    with Path("mine/my_net.py").open("a") as file:
        file.write("# edited\n")
    assert (
        cli.run(["eval", "-cd", "mine", "run=outputs/mine", "allow=my_net.MyNet", "sweep=points"])
        == 0
    )
    assert len(run.sweeps) == swept + 1
    assert "add allow=my_net.MyNet" in refusal("eval", "run=outputs/mine")
    assert "unexpected keyword argument 'depth'" in refusal(
        "train", "-cd", "mine", "model=my_net", "+model.depth=2"
    )


def test_the_python_api(follow, capsys):
    follow("runs.md")
    assert "rotation=90, jitter=0.02" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
