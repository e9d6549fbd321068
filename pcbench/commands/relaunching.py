"""`resume=FOLDER` of a multirun: its command line again, from Hydra's record of it."""

import re
from pathlib import Path

import yaml

from pcbench.commands.overrides import tidy_arguments, typed_value
from pcbench.errors import InputError

_LAUNCHER = re.compile(r"\+*hydra[./]launcher")
_KEY_OF_CODE = re.compile(r"\b(_?target_?|allow|hydra|setup|python|srun_args|\w*parameters)\b")


def record_in(folder: str | None) -> Path | None:
    record = Path(folder or "").expanduser() / "multirun.yaml"
    return record if folder and record.is_file() else None


def relaunched(arguments: list[str]) -> list[str]:
    """The tidy `arguments` as they are, unless they resume a multirun."""
    record = record_in(typed_value("resume", arguments))
    if record is None:
        return arguments
    typed = yaml.safe_load(record.read_bytes())["hydra"]["overrides"]
    recorded = [*typed["task"], *filter(_LAUNCHER.match, typed["hydra"])]
    for override in filter(_may_run_code, recorded):  # the record may be someone else's
        raise InputError(
            f"{record}: {override} could run code. If you trust it, give the multirun's own "
            "command again, with hydra.sweep.dir set to this folder."
        )
    flags = next((i for i, word in enumerate(arguments) if word[0] == "-"), len(arguments))
    merged = [*recorded, *arguments[:flags], f"hydra.sweep.dir={record.parent}"]
    by_key = {override.lstrip("+").partition("=")[0]: override for override in merged}
    del by_key["resume"]
    return tidy_arguments("train", [*by_key.values(), *arguments[flags:], "--multirun"])


def _may_run_code(override: str) -> bool:
    key, _, value = _LAUNCHER.sub("", override, count=1).partition("=")
    nested = "{" in value and not key.startswith("data.")
    imported = key.endswith(".transform") and "." in value
    scripted = _LAUNCHER.match(override) and not re.fullmatch(r"[\w.:,/-]*", value)
    return bool(
        _KEY_OF_CODE.search(key)
        or "${" in value
        or nested
        or imported
        or scripted
        or key[:1] == "-"
    )
