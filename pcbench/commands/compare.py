"""`pcbench compare`: runs side by side. Needs no torch."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pcbench.console import say
from pcbench.reporting.comparison import Comparison
from pcbench.runs.groups import find_runs, group_runs
from pcbench.settings import Settings


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


class CompareConfig(Settings):
    runs: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
    output: Path | None


def run_job(values: dict[str, Any]) -> None:
    config = CompareConfig.parse(values, "")
    comparison = Comparison.of(*group_runs(find_runs(config.runs)))
    comparison.print()
    first = Path(config.runs[0]).expanduser()
    home = first if len(config.runs) == 1 and first.is_dir() else Path("outputs")
    page = comparison.save(config.output.expanduser() if config.output else home / "comparison")
    say(f"Comparison: {page} (CSV, Markdown and LaTeX tables lie beside it)")
