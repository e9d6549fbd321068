"""Train point-cloud models and see where they break.

Names are imported on first use, so that reading run folders never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcbench.batch import Clouds
    from pcbench.data.registry import load_data
    from pcbench.errors import InputError
    from pcbench.evaluation.evaluator import Evaluator
    from pcbench.evaluation.sweeping import sweep
    from pcbench.models import create_model
    from pcbench.problem import Problem
    from pcbench.runs.folder import Run
    from pcbench.training.checkpoints import load, save

__all__ = [
    "Clouds", "Evaluator", "InputError", "Problem", "Run", "create_model", "load", "load_data",
    "save", "sweep",
]  # fmt: skip

_HOMES = {
    "Clouds": "batch",
    "Evaluator": "evaluation.evaluator",
    "InputError": "errors",
    "Problem": "problem",
    "Run": "runs.folder",
    "create_model": "models",
    "load": "training.checkpoints",
    "load_data": "data.registry",
    "save": "training.checkpoints",
    "sweep": "evaluation.sweeping",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcbench' has no attribute {name!r}")
    return getattr(import_module(f"pcbench.{_HOMES[name]}"), name)
