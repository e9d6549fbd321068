"""Published weights, on files with their names and shapes, as the peer's own classes give them."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

import pcbench
from pcbench import Clouds, InputError, Run, cli
from pcbench.data.rooms import make_room
from pcbench.models.spvcnn import input_scales
from pcbench.ops.voxels import voxelize
from pcbench.training.published import PUBLISHED
from tests.helpers import TINY_ROOMS, save_kitti

peer = pytest.importorskip("torch_pointcloud")
SPUNET, SMALL_SPVCNN = "spunet-v1m1.scannet20.pointcept", "spvcnn-30gmacs.semantickitti.mit-han-lab"


class KernelOnly(nn.Module):
    """The tensor of torchsparse's convolution, which itself needs a GPU."""

    def __init__(self, inputs, outputs, kernel_size, **_):
        super().__init__()
        shape = (kernel_size**3, inputs, outputs)[kernel_size == 1 :]
        self.kernel = nn.Parameter(torch.randn(shape) / (inputs * kernel_size**3) ** 0.5)


def peer_model(name, folder):
    with pytest.MonkeyPatch.context() as patch:
        stand_in = SimpleNamespace(Conv3d=KernelOnly)
        patch.setattr("torch_pointcloud.layers.torchsparse_blocks.spnn", stand_in)
        model = peer.create_model(name, task="semantic-segmentation").eval()
    for key, tensor in model.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5) if key.endswith(("var", "weight")) else tensor.normal_(0, 0.1)
    save_file(model.state_dict(), folder / "model.safetensors")
    return model, folder / "model.safetensors"


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    return peer_model(SMALL_SPVCNN, tmp_path_factory.mktemp("weights"))[1]


def test_spunet_gives_the_peers_logits(tmp_path, one_thread):
    pytest.importorskip("spconv")
    theirs, path = peer_model(SPUNET, tmp_path)
    room = make_room(1500, np.random.default_rng(0))
    fields = {k: torch.tensor(room.fields[k][None]).float() for k in ("colors", "normals")}
    clouds = Clouds.from_dense(torch.tensor(room.positions[None]).float() / 6, **fields)
    voxels = voxelize(clouds.positions, clouds.layout, 0.02)
    features = torch.cat([2 * clouds.fields["colors"] - 1, clouds.fields["normals"]], dim=1)
    cells = voxels.grid.cells
    with torch.no_grad():
        expected = theirs(features[voxels.firsts], cells[:, 1:], cells[:, 0])[voxels.inverse]
        assert expected.std(dim=0).mean() > 0.01
        for backend in ("numba", "torch", "spconv"):
            ours = pcbench.load(path, backend=backend)
            assert_close(ours(clouds), expected, rtol=0, atol=1e-4)
    assert round(sum(p.numel() for p in ours.parameters()) / 1e6, 1) == 39.2
    assert ours.problem.classes[15] == "shower curtain"


@pytest.mark.parametrize(("gmacs", "millions"), [(119, 21.8), (47, 8.8), (30, 5.5)])
def test_spvcnn_takes_every_tensor(gmacs, millions, tmp_path):
    theirs, path = peer_model(f"spvcnn-{gmacs}gmacs.semantickitti.mit-han-lab", tmp_path)
    ours = pcbench.load(path)
    assert sum(p.numel() for p in ours.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    # One step along x is offset 14 of 27 for torchsparse, and 22 here.
    scales = torch.tensor(input_scales(ours.problem))[:, None]
    assert (scales * ours.stem[0].weight[22]).equal(theirs.stem[0].conv.kernel[14])
    rows, fusion = torch.randn(5, ours.stem[0].weight.shape[2]), theirs.encoder.block3.fusion
    assert_close(ours.branch[0](rows), fusion.norm(fusion.lin(rows)).relu())


def test_eval_makes_a_run_and_train_fine_tunes(small_file, train, refusal, tmp_path):
    kitti = save_kitti(tmp_path / "kitti")
    command = ["eval", f"run={small_file}", "sweep=none", "logger=none", "output=scored"]
    assert "data.root is not set" in refusal(*command)
    assert cli.run([*command, f"data.root={kitti}"]) == 0
    run = Run("scored")
    assert run.status == "finished" and run.metrics["val/n"] == 1 and "test/n" not in run.metrics
    assert cli.run(["compare", "runs=scored"]) == cli.run(["eval", "run=scored", "sweep=none"]) == 0

    base = [
        f"pretrained={small_file}",
        "data=semantickitti",
        f"data.root={kitti}",
        *TINY_ROOMS[-3:],
    ]
    assert "Add model=spvcnn" in refusal("train", *base)
    assert "Add model.width=0.5" in refusal("train", *base, "model=spvcnn")
    base += ["model=spvcnn", "model.width=0.5", "trainer.max_epochs=1", "recipe.lr=1e-9"]
    before, after = (
        pcbench.load(small_file),
        pcbench.load(train("data.classes=[car,road]", base=base)),
    )
    assert_close(after.stem[0].weight, before.stem[0].weight)
    assert after.output.out_features == 2


def test_other_files_and_names_are_refused(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "other.safetensors")
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "other.safetensors").read_bytes()[:-1])
    for name, message in (
        ("other.safetensors", "weights of none of"),
        ("cut.safetensors", "not a whole"),
        ("absent.ckpt", "no such file"),
        ("spunet-v1m1", f"Did you mean '{SPUNET}'"),
        ("hf://owner", "no address"),
    ):
        with pytest.raises(InputError, match=message):
            pcbench.load(name)


def test_names_are_fetched_from_a_hub(small_file, trained, tmp_path):
    revision = PUBLISHED[SMALL_SPVCNN].revision
    files = {
        f"/torch-pointcloud/{SMALL_SPVCNN}/resolve/{revision}/model.safetensors": small_file,
        "/me/mine/resolve/main/checkpoints/best.ckpt": trained / "checkpoints/best.ckpt",
    }

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            content = files[self.path].read_bytes() if self.path in files else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", revision)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    script = (
        "import sys, pcbench\nfor name in sys.argv[1:]:\n"
        "    print(pcbench.load(name).architecture.name)"
    )
    names = SMALL_SPVCNN, f"torch-pointcloud/{SMALL_SPVCNN}", "hf://me/mine", "hf://me/absent"
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        environment |= {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", script, *names]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert done.stdout.split() == ["spvcnn", "spvcnn", "pointnet"], done.stderr
    assert "InputError: Cannot download checkpoints/best.ckpt of me/absent" in done.stderr
