"""`pcbench check`: audit a dataset and this installation before a long run."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from pcbench.console import say
from pcbench.data.audit import SPLITS, Audit, audit
from pcbench.data.registry import parse_source
from pcbench.data.source import DataSource
from pcbench.errors import InputError, PcbenchError
from pcbench.ops.selftest import compare_kernels
from pcbench.reporting.contact_sheet import write_contact_sheet
from pcbench.reporting.tables import Entry, Table
from pcbench.runs.files import write_text
from pcbench.settings import Section, Settings
from pcbench.training import hardware

_LISTED = 30


class CheckConfig(Settings):
    data: Section
    output: Path
    kernels: bool


def run_job(values: dict[str, Any]) -> None:
    # The other keys are train's, so that its command line can be checked as it stands.
    config = CheckConfig.parse({key: values[key] for key in CheckConfig.model_fields}, "")
    source = parse_source(config.data)
    broken = _check_installation(values["trainer"]["accelerator"], config.kernels)
    faults = _check_data(source, config.output.expanduser())
    if faults:
        raise InputError(
            f"The data has {faults} {'fault' if faults == 1 else 'faults'}, listed above."
        )
    if broken:
        raise PcbenchError(
            f"These kernels are wrong on this machine: {', '.join(broken)}. "
            "Reinstall torch, triton and numba, or set trainer.accelerator=cpu."
        )
    say("No faults.")


def _check_installation(accelerator: str, kernels: bool) -> list[str]:
    """The ops whose kernels fail."""
    device = hardware.choose_device(accelerator)
    say(f"Device: {hardware.describe(device)}")
    say(f"Fast bfloat16: {'yes' if hardware.has_fast_bfloat16(device) else 'no'}")
    packages = ("pcbench", "torch", "numba", "triton", "spconv-cu120", "spconv-cu126")
    say(f"Installed: {', '.join(filter(None, map(_installed, packages)))}")
    if not kernels:
        return []
    results = list(compare_kernels(device))
    rows = [[r.op, r.backend, f"{r.error:.0e}", "agrees" if r.agrees else "WRONG"] for r in results]
    _print("Kernels against plain PyTorch", ["Op", "Backend", "Difference", "Result"], rows, 2)
    for result in (result for result in results if result.crash):
        say(f"{result.op} failed with {result.crash}")
    return [result.op for result in results if not result.agrees]


def _installed(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return ""


def _check_data(source: DataSource, output: Path) -> int:
    """The number of faults."""
    say("")
    result = audit(source)
    found = result.findings
    if found.summaries:
        _print_counts(result)
    say("")
    lines = []
    for kind, messages in (("Warning", found.warnings), ("Fault", found.faults)):
        lines += [f"{kind}: {message}\n" for message in messages]
        for message in messages[:_LISTED]:
            say(f"{kind}: {message}")
        if len(messages) > _LISTED:
            say(f"... and {len(messages) - _LISTED:,} more, in {output / 'findings.txt'}")
    write_text(output / "findings.txt", "".join(lines))
    if found.previews:
        write_contact_sheet(output / "contact_sheet.png", found.previews, result.problem)
        say(f"Contact sheet: {output / 'contact_sheet.png'}")
    return len(found.faults)


def _print_counts(result: Audit) -> None:
    problem, summaries = result.problem, result.findings.summaries
    say(f"Task: {problem.task}" + ("" if problem.images else f", with {problem.up_axis} up"))
    sizes = {split: [s.size for s in summaries if s.split == split] for split in SPLITS}
    sizes = {split: own for split, own in sizes.items() if own}
    rows = [
        [split, *(f"{int(n):,}" for n in (len(own), min(own), np.median(own), max(own)))]
        for split, own in sizes.items()
    ]
    unit = "pixels" if problem.images else "points"
    columns = ["Split", problem.sample_noun.capitalize(), f"Fewest {unit}", "Median", "Most"]
    _print("Splits", columns, rows)
    counts = np.stack([result.counts(split) for split in sizes], axis=1)
    rows = [
        [name, str(key), *(f"{count:,}" for count in own)]
        for name, key, own in zip(problem.classes, problem.file_ids, counts, strict=True)
    ]
    noun = "Points" if problem.per_point else problem.sample_noun.capitalize()
    _print(f"{noun} per class", ["Class", "Id", *sizes], rows)


def _print(title: str, columns: list[str], rows: list[list[str]], names: int = 1) -> None:
    Table(title, columns, [[Entry(text) for text in row] for row in rows], "", names).print()
