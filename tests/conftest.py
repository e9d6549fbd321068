import os
from pathlib import Path

import pytest
import torch

from pcbench import cli
from tests.helpers import ODD_NAMES, TINY, TINY_ROOMS, TINY_SHAPES, save_arrays


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("PCBENCH_CACHE", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(home / name))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(autouse=True)
def seeded_in_own_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def one_thread():
    """spconv's CPU build is wrong on more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def real_data():
    if not os.environ.get("PCBENCH_TEST_DATA"):
        pytest.skip("PCBENCH_TEST_DATA is not set")
    return Path(os.environ["PCBENCH_TEST_DATA"])


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than a tiny run; the shared runs below have their figures."""
    monkeypatch.setattr("pcbench.commands.jobs.write_figures", lambda *_: None)


@pytest.fixture
def train(tmp_path, no_figures):
    """Runs `pcbench train` on tiny shapes, and returns the run folder."""

    def run(*overrides, folder="run", base=TINY_SHAPES, code=0):
        assert cli.run(["train", *base, *overrides, f"hydra.run.dir={tmp_path / folder}"]) == code
        return tmp_path / folder

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused, and returns its one message."""

    def run(*arguments):
        capsys.readouterr()
        assert cli.run([str(argument) for argument in arguments]) == 2
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


def _shared_run(tmp_path_factory, *overrides):
    folder = tmp_path_factory.mktemp("runs") / "run"
    assert cli.run(["train", *overrides, f"hydra.run.dir={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A classifier with the default sweep and W&B. Copy it before changing it."""
    more = ["trainer.max_epochs=8", "sweep=default", "logger=wandb"]
    return _shared_run(tmp_path_factory, *TINY_SHAPES, *more)


@pytest.fixture(scope="session")
def trained_parts(tmp_path_factory):
    more = ["data=shape_parts", "sweep=rotation_points", "sweep.axes.rotation.levels=[0,90]"]
    return _shared_run(tmp_path_factory, *TINY_SHAPES, *more, "sweep.axes.points.levels=[16,64]")


@pytest.fixture(scope="session")
def oddly_named(tmp_path_factory):
    root = save_arrays(
        tmp_path_factory.mktemp("odd") / "données é", [*range(5)] * 4, [*range(5)] * 2
    )
    names = ",".join(f"'{name}'" for name in ODD_NAMES)
    more = [f"data.class_names=[{names}]", "name='</script><b>x</b>'", "logger=wandb"]
    sweep = ["sweep=rotation", "sweep.axes.rotation.levels=[0,90]"]
    return _shared_run(tmp_path_factory, *TINY, "data=arrays", f"data.root={root}", *more, *sweep)


@pytest.fixture(scope="session")
def multirun(tmp_path_factory):
    """Two augmentations by three seeds."""
    folder = tmp_path_factory.mktemp("multirun") / "study"
    jobs = ["transform=default,so3", "seed=1,2,3", "logger=wandb", f"hydra.sweep.dir={folder}"]
    fixed = [item for item in TINY_SHAPES if not item.startswith(("logger", "sweep"))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pcbench.commands.jobs.write_figures", lambda *_: None)
        sweep = ["sweep=rotation", "sweep.axes.rotation.levels=[0,180]"]
        assert cli.run(["train", "-m", *fixed, *jobs, *sweep]) == 0
    return folder


@pytest.fixture(scope="session")
def trained_rooms(tmp_path_factory):
    more = ["sweep=default", "sweep.axes.rotation.levels=[0,90]", "sweep.axes.points.levels=[0.5]"]
    return _shared_run(tmp_path_factory, *TINY_ROOMS, *more)
