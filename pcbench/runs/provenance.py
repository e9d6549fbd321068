"""What a run records about the software that made it."""

import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

import pcbench


def provenance() -> dict[str, object]:
    packages = ("pcbench", "torch", "lightning", "numpy", "hydra-core")
    versions = {"python": platform.python_version()} | {name: version(name) for name in packages}
    return {"versions": versions, "git_commit": _git_commit()}


def _git_commit() -> str | None:
    """The commit of pcbench's own checkout, if it runs from one; `-dirty` marks local changes."""
    checkout = Path(pcbench.__file__).parents[1]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        found = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return found.stdout.strip()
