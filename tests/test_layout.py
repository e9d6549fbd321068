"""The package's layers and its packaging."""

import ast
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli commands", "reporting", "training", "evaluation", "models classical", "data",
    "transforms", "ops", "io batch", "runs", "problem", "settings console", "errors",
]  # fmt: skip
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                [node.module] if isinstance(node, ast.ImportFrom) else [n.name for n in node.names]
            )


def test_imports_point_down_only():
    for path in (ROOT / "pcbench").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for top, *inner in (module.split(".") for module in imports(path) if own in DEPTH):
            assert top != "pcbench" or not inner or DEPTH[inner[0]] >= DEPTH[own], (path, inner)
            assert top not in ("hydra", "omegaconf") or own == "commands", path
            assert top != "torch" or own not in ("reporting", "runs", "io"), path


def test_every_subpackage_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("pcbench/**/__init__.py")
    }
    assert set(listed) == found | {"pcbench.configs"}
