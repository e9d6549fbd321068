"""What several test files need."""

import csv
import json
import struct

import numpy as np
import pytest
import torch

from pcbench.runs.outcomes import Outcomes

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
ODD_NAMES = ["<b>x</b>", "=1+1", "50%_a&b", "$x$", "椅子"]
SMALL_MODEL = ["model.tnet=false", "model.point_widths=[16]", "model.pooled_widths=[32,64]"]
TINY = [
    *SMALL_MODEL,
    "data.num_points=64",
    "data.batch_size=8",
    "trainer.max_epochs=2",
    "trainer.precision=32-true",
    "logger=none",
    "sweep=none",
]
TINY_SHAPES = [
    *TINY,
    "data.classes=[chair,vase,lamp]",
    "data.train_per_class=12",
    "data.test_per_class=5",
    "data.mesh_points=128",
]
TINY_ROOMS = [
    "data=rooms",
    "data.train_rooms=5",
    "data.test_rooms=2",
    "data.room_points=1500",
    "model=spunet",
    "model.width=0.125",
    "model.voxel_size=0.1",
    "trainer.max_epochs=2",
    "trainer.precision=32-true",
    "logger=none",
    "sweep=none",
]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def save_arrays(root, train_labels, test_labels, points=64):
    """An `arrays` dataset in which each class is a blob of its own shape."""
    random = np.random.default_rng(0)
    root.mkdir(parents=True, exist_ok=True)
    for split, labels in (("train", train_labels), ("test", test_labels)):
        stretch = 1 + 3 * np.eye(3)[np.asarray(labels, int) % 3][:, None]
        np.save(root / f"data_{split}.npy", random.normal(size=(len(labels), points, 3)) * stretch)
        np.save(root / f"label_{split}.npy", np.array(labels))
    return root


def save_kitti(root):
    """A scan to train on and one to score, of cars, road and unlabelled points."""
    random = np.random.default_rng(0)
    for sequence in ("00", "08"):
        for name, values in (
            ("velodyne/000000.bin", random.random((300, 4), np.float32)),
            ("labels/000000.label", random.choice([0, 10, 40], 300).astype("<u4")),
        ):
            (root / "sequences" / sequence / name).parent.mkdir(parents=True)
            values.tofile(root / "sequences" / sequence / name)
    return root


def outcomes_of(truth, prediction, classes, sample=None, repeat=None, confidence=None, labels=None):
    """Outcomes with a row per answer; by default each answer is a cloud."""
    truth, prediction = np.asarray(truth), np.asarray(prediction)
    sample = np.arange(len(truth)) if sample is None else np.asarray(sample)
    confusion = np.bincount(truth * classes + prediction, minlength=classes**2)
    return Outcomes(
        sample=sample,
        repeat=np.zeros_like(sample) if repeat is None else np.asarray(repeat),
        truth=truth,
        prediction=prediction,
        count=np.ones_like(sample),
        confidence=np.full(len(truth), 0.9) if confidence is None else np.asarray(confidence),
        labels=np.zeros(sample.max() + 1, int) if labels is None else np.asarray(labels),
        confusion=confusion.reshape(classes, classes),
    )


def randomise(model):
    """Move every tensor off its initial value, so that no layer is an identity."""
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor += 0.05 * torch.randn_like(tensor)
    return model


class OfflineRun:
    """A W&B run read back from its transaction log."""

    def __init__(self, folder):
        self.folder, self.history, self.summary, self.axes = folder, [], {}, {}
        for record in self._records(next(folder.glob("run-*.wandb")).read_bytes()):
            kind = record.WhichOneof("record_type")
            if kind == "run":
                self.run, self.config = record.run, self._values(record.run.config.update)
            elif kind == "history":
                self.history.append(self._values(record.history.item))
            elif kind == "summary":
                self.summary |= self._values(record.summary.update)
            elif kind == "metric":
                metric = record.metric
                self.axes[metric.name or metric.glob_name] = metric.step_metric
            elif kind == "exit":
                self.exit_code = record.exit.exit_code

    @classmethod
    def all_in(cls, run_folder):
        runs = map(cls, run_folder.glob("wandb/offline-run-*"))
        return sorted(runs, key=lambda run: run.run.start_time.ToNanoseconds())

    def table(self, key):
        path = next(row[f"{key}.path"] for row in self.history if f"{key}.path" in row)
        content = json.loads((self.folder / "files" / path).read_text())
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]

    @staticmethod
    def _values(items):
        return {
            item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items
        }

    @staticmethod
    def _records(log):
        from wandb.proto.wandb_internal_pb2 import Record

        at, payload = 7, b""
        while at + 7 <= len(log):
            if (left := 32768 - at % 32768) < 7:
                at += left
                continue
            _, length, kind = struct.unpack_from("<IHB", log, at)
            payload += log[at + 7 : at + 7 + length]
            at += 7 + length
            if kind in (1, 4):
                yield Record.FromString(payload)
                payload = b""
