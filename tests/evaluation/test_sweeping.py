import json
import shutil

import h5py
import numpy as np
import pytest
import torch

import pcbench
from pcbench import InputError, Run, cli
from pcbench.data.corrupted import MODELNET_C
from pcbench.data.modelnet import MODELNET40
from pcbench.evaluation.evaluator import Evaluator
from tests.helpers import rows_of, save_arrays


@pytest.fixture
def data(trained):
    settings = Run(trained).config["data"]
    return pcbench.load_data(**settings)


@pytest.fixture
def run(trained, tmp_path, no_figures):
    return shutil.copytree(trained, tmp_path / "copy", symlinks=True)


@pytest.fixture
def computed(monkeypatch):
    """The pipelines that have been evaluated."""
    calls, evaluate = [], Evaluator.evaluate

    def spy(self, clouds, pipeline, *others):
        calls.append({name: transform.level for name, transform in pipeline.items()})
        return evaluate(self, clouds, pipeline, *others)

    monkeypatch.setattr(Evaluator, "evaluate", spy)
    return calls


class Recorder:
    """A model that keeps what it is shown."""

    def __init__(self, classes=3):
        self.seen, self.classes = [], classes

    def __call__(self, clouds):
        self.seen.append(clouds.dense)
        return torch.zeros(len(clouds), self.classes)


def evaluate(run, *overrides):
    assert cli.run(["eval", f"run={run}", "logger=none", *overrides]) == 0
    return Run(run).sweeps[-1]


def test_the_python_api_gives_the_commands_numbers(trained, data):
    found = pcbench.sweep(pcbench.load(trained), data, {"rotation": None})
    stored = next(sweep for sweep in Run(trained).sweeps if sweep.name == "rotation")
    assert (found.rows, found.summary) == (stored.rows, stored.summary)
    assert found.rows[0]["accuracy"] == Run(trained).metrics["test/accuracy"]


def test_a_model_refuses_data_with_other_classes(trained, data):
    other = pcbench.load_data(**data.source.model_dump() | {"classes": ["vase", "chair", "lamp"]})
    with pytest.raises(InputError, match="trained with classes"):
        pcbench.sweep(pcbench.load(trained), other)


def test_point_levels_nest_below_the_clean_cloud_and_add_the_rest_above(data):
    model = Recorder()
    result = pcbench.sweep(model, data, {"points": None})
    assert [row["points"] for row in result.rows] == [16, 32, 50, 64, 100]
    by_size = sorted((clouds[0] for clouds in model.seen), key=len)
    sets = [set(map(tuple, cloud.tolist())) for cloud in by_size]
    assert [len(points) for points in sets] == [16, 32, 50, 64, 100]
    assert sets[0] < sets[1] < sets[2] < sets[3] < sets[4]
    assert by_size[4][:64].equal(by_size[3])
    with pytest.raises(InputError, match="none is padded"):
        pcbench.sweep(model, data, {"points": [129]})


def test_every_model_meets_the_same_clouds_until_the_seed_changes(data):
    def shown(axes, **settings):
        model = Recorder()
        pcbench.sweep(model, data, axes, **settings)
        return model.seen[1:]

    axes = {"rotation": [90], "points": [32]}
    (first,), (swapped,) = shown(axes), shown(dict(reversed(axes.items())))
    assert first.equal(swapped) and not first.equal(shown(axes, seed=1)[0])
    *_, once, again = shown(axes, repeats=2)
    assert once.equal(first) and not again.equal(first)


def test_only_new_cells_are_computed(run, computed):
    evaluate(run)
    assert computed == []
    before = (run / "sweeps/rotation/results.csv").read_bytes()
    added = evaluate(run, "sweep=rotation", "sweep.axes.rotation.levels=[0,15,20]")
    assert computed == [{"rotation": 20}] and added.name.startswith("rotation-")
    assert (run / "sweeps/rotation/results.csv").read_bytes() == before
    evaluate(
        run,
        "sweep=rotation_points",
        "sweep.axes.rotation.levels=[0,15]",
        "sweep.axes.points.levels=[16,64]",
    )
    assert computed[1:] == [{"points": 16, "rotation": 15}]


@pytest.mark.parametrize(
    "change",
    [
        "sweep.seed=1",
        "evaluation.votes=2",
        "sweep.repeats=2",
        "sweep.axes.rotation.mode=up",
        "data.num_points=32",
        "evaluation.precision=bfloat16",
    ],
)
def test_other_settings_compute_anew(run, computed, change):
    evaluate(run, "sweep=rotation", "sweep.axes.rotation.levels=[15]", change)
    assert {"rotation": 15} in computed


def test_other_weights_compute_anew(run, computed):
    checkpoint = torch.load(run / "checkpoints/last.ckpt")
    checkpoint["state_dict"]["model.head.1.bias"] += 1
    torch.save(checkpoint, run / "checkpoints/last.ckpt")
    metrics = Run(run).metrics
    evaluate(run, "sweep=none", "checkpoint=last")
    assert computed == [{}] and Run(run).metrics == metrics


def test_an_interrupted_sweep_goes_on_where_it_stopped(run, computed, monkeypatch):
    spy = Evaluator.evaluate

    def stopping(*arguments):
        if len(computed) == 2:
            raise KeyboardInterrupt
        return spy(*arguments)

    axes = ["sweep=none", "+sweep.axes.jitter.levels=[0.1,0.2,0.3]"]
    monkeypatch.setattr(Evaluator, "evaluate", stopping)
    assert cli.run(["eval", f"run={run}", "logger=none", *axes]) == 130
    monkeypatch.setattr(Evaluator, "evaluate", spy)
    assert len(evaluate(run, *axes).rows) == 3
    assert computed == [{"jitter": level} for level in (0.1, 0.2, 0.3)]


def test_jobs_of_one_multirun_keep_apart(run):
    evaluate(run, "-m", "sweep=rotation", "sweep.axes.rotation.mode=up,tilt")
    modes = [
        s.design.axes[0].options.get("mode")
        for s in Run(run).sweeps
        if s.design.title == "rotation"
    ]
    assert sorted(modes) == ["so3", "tilt", "up"]


def test_three_crossed_axes(run):
    axes = (
        "+sweep.axes={shear:{levels:[0,0.3]},occlusion:{levels:[0,0.5]},"
        "noise:{transform:jitter,levels:[0.1]}}"
    )
    evaluate(run, "sweep=none", axes)
    rows = rows_of(run / "sweeps/shear_occlusion_noise/results.csv")
    assert [(r["shear"], r["occlusion"], r["noise"]) for r in rows][1:3] == [
        ("0", "0.5", "0.1"),
        ("0.3", "0", "0.1"),
    ]


def test_worst_rotation(run):
    rows = evaluate(run, "sweep=worst_rotation").rows
    assert rows[0]["worst_case_accuracy"] == rows[0]["accuracy"]
    assert rows[-1]["worst_case_accuracy"] < rows[-1]["accuracy"]


def test_corruptions_have_mce_only_against_a_baseline(run, trained, tmp_path, refusal):
    plain = evaluate(run, "sweep=corruptions")
    assert len(plain.rows) == 35 and "mce" not in plain.summary
    assert plain.summary["mean_error"] == pytest.approx(
        1 - np.mean([r["accuracy"] for r in plain.rows])
    )
    other = shutil.copytree(run, tmp_path / "other", symlinks=True)
    relative = evaluate(other, "sweep=corruptions", f"sweep.baseline={run}")
    assert relative.summary["jitter/ce"] == pytest.approx(1) and "mce" in relative.summary
    message = refusal("eval", f"run={run}", "sweep=corruptions", f"sweep.baseline={trained}")
    assert "has no corruptions sweep" in message


@pytest.fixture
def forty(tmp_path):
    root = save_arrays(tmp_path / "forty", range(40), range(40), points=1024)
    return pcbench.load_data("arrays", root=root, class_names=MODELNET40, up_axis="z")


def test_modelnet40_at_1024_points_is_measured_against_dgcnn(forty):
    result = pcbench.sweep(Recorder(40), forty, corruptions=True)
    assert result.design.baseline == "the published DGCNN, on regenerated corruptions"
    assert result.summary["scale/ce"] == pytest.approx((39 / 40) / (1 - 0.906))


def test_reads_released_modelnet_c_whole_and_upright(forty, tmp_path):
    for stem in ["clean", *(f"{name}_{index}" for name in MODELNET_C for index in range(5))]:
        with h5py.File(tmp_path / f"{stem}.h5", "w") as file:
            file["data"] = np.tile([0.0, 1, 0], (4, 1074 if stem == "add_global_4" else 1024, 1))
            file["label"] = np.array([[0], [0], [0], [5]])
    model = Recorder(40)
    result = pcbench.sweep(model, forty, corruptions=True, root=tmp_path)
    assert (result.name, len(result.rows), result.rows[0]["accuracy"]) == ("modelnet_c", 35, 0.75)
    assert "released" in result.design.baseline
    assert {clouds.shape[1] for clouds in model.seen} == {1024, 1074}
    assert model.seen[0][0, 0].tolist() == [0, 0, 1]
    (tmp_path / "jitter_2.h5").unlink()
    with pytest.raises(InputError, match=r"jitter_2\.h5 is missing"):
        pcbench.sweep(model, forty, corruptions=True, root=tmp_path)


def test_reads_released_modelnet40_c_for_a_subset_of_classes(run, tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "label.npy", [[MODELNET40.index(name)] for name in ("lamp", "car", "chair")])
    for stem in ["original", *(f"{n}_{s}" for n in ("density_inc", "lidar") for s in range(1, 6))]:
        np.save(tmp_path / f"data_{stem}.npy", random.normal(size=(3, 70, 3)))
    result = evaluate(run, "sweep=corruptions", f"sweep.root={tmp_path}")
    assert (result.name, len(result.rows), result.rows[0]["n"]) == ("modelnet40_c", 10, 2)
    assert result.outcomes(result.rows[0]).truth.tolist() == [2, 0]
    assert (
        "mce" not in json.loads((run / "sweeps/modelnet40_c/results.json").read_text())["summary"]
    )
