"""The docs as tests. Titled blocks are written or run in order, and other commands alone."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcbench
from pcbench import Run, cli
from pcbench.data.rooms import make_room
from pcbench.io.ply import write_ply
from pcbench.training.published import _PROBLEMS, PUBLISHED
from tests.helpers import TINY_SHAPES, save_kitti

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'```(\w+) title="(.*?)"\n(.*?)```', re.DOTALL)
COMMANDS = dict.fromkeys(
    shlex.join(shlex.split(line, comments=True))
    for page in PAGES
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for line in block.replace("\\\n", "").splitlines()
    if line.startswith("pcbench ")
)
SMALLER = {
    "data=rooms": "data.train_rooms=2 data.test_rooms=1 data.room_points=200 model.width=0.125",
    "data=modelnet": "data.num_points=64",
    "data=": "",
    "": "data.train_per_class=3 data.test_per_class=1 data.num_points=64 data.mesh_points=64",
}


@pytest.fixture
def runs(trained, trained_rooms, tmp_path, no_figures):
    shutil.copytree(trained, tmp_path / "RUN", symlinks=True)
    shutil.copytree(trained_rooms, tmp_path / "SCENE_RUN", symlinks=True)


@pytest.fixture
def follow(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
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


@pytest.fixture
def named_files(runs, tmp_path, monkeypatch):
    """Tiny stand-ins for all that the docs' commands name."""
    random = np.random.default_rng(0)
    for name in [
        f"{c}/{s}/{n}" for c in ("chair", "lamp") for s in ("train", "test") for n in "123"
    ]:
        for root in ("ModelNet40", "scene15"):
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"ModelNet40/{name}", random.random((64, 3)))
        Image.fromarray(random.integers(256, size=(99, 99), dtype="u1")).save(f"scene15/{name}.jpg")
    shutil.copytree("ModelNet40", "my_shapes")
    shutil.copytree("RUN", "outputs/study/0", symlinks=True)
    save_kitti(Path("SemanticKITTI"))
    room = make_room(200, random)
    values = np.hstack([room.positions, room.fields["colors"]]).T
    write_ply(
        Path("scan.ply"),
        dict(zip(["x", "y", "z", "red", "green", "blue"], values, strict=True)),
        None,
    )

    def download(repo, *_):
        own = PUBLISHED[repo.partition("/")[2]]
        pcbench.save(
            pcbench.create_model(own.model, _PROBLEMS[own.data], width=own.width), "hub.ckpt"
        )
        return Path("hub.ckpt")

    monkeypatch.setattr("pcbench.training.hub._download", download)


@pytest.mark.parametrize("line", COMMANDS)
def test_command(line, named_files):
    words = shlex.split(line)[1:]
    if words[0] == "train" and "resume=" not in line:
        smaller = next(keys for sign, keys in SMALLER.items() if sign in line)
        words += [*smaller.split(), "trainer.max_epochs=1", "sweep=none", "logger=none"]
        shutil.rmtree("outputs")
    if "launcher=" in line:  # tests/training/test_scale_out.py launches jobs
        words = [word.partition(",")[0] for word in words if word != "-m"] + ["--cfg", "hydra"]
    assert cli.run(words) == 0


def test_scenes_from_python(follow, capsys):
    follow("scenes.md")
    assert (
        f"torch.Size([1500, {len(pcbench.load('rooms.ckpt').problem.classes)}])"
        in capsys.readouterr().out
    )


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


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
