"""Command lines as people type them, and Hydra's complaints as one message."""

import math
import re

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf

from pcbench.errors import InputError, unknown_name
from pcbench.runs.files import flatten

CONFIGS = "pkg://pcbench.configs"
_FLAGS_WITH_VALUE = (
    "--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun",
    "--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp",
)  # fmt: skip
_FLAGS = (
    *_FLAGS_WITH_VALUE, "--help", "-h", "--hydra-help", "--multirun", "-m", "--run", "-r",
    "--resolve", "--shell-completion", "-sc", "--version",
)  # fmt: skip
_PATH_KEYS = ("run", "runs", "output", "root", "baseline", "dir", "input", "resume", "pretrained")


def tidy_arguments(command: str, arguments: list[str]) -> list[str]:
    """Overrides first and together, as Hydra needs them, each quoted if its text calls for it."""
    overrides, flags = [], []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith("-"):
            if (flag := argument.partition("=")[0]) not in _FLAGS:
                raise unknown_name("flag", flag, _FLAGS, list_choices=False)
            flags.append(argument)
        elif previous in _FLAGS_WITH_VALUE:
            flags.append(argument)
        elif "=" in argument or argument.startswith("~"):
            overrides.append(_quoted_if_needed(argument))
        else:
            raise InputError(f"'{argument}' is not KEY=VALUE. Name its key, and quote any spaces.")
    if command == "eval":  # it has no data group: the dataset's own defaults serve
        overrides = [re.sub(r"^data=", "data.name=", override) for override in overrides]
    given = {flag.partition("=")[0] for flag in flags}
    if given & {"-m", "--multirun"} and given & {"-c", "--cfg", "-i", "--info"}:
        raise InputError("--cfg shows the config of one job. Leave -m out, and give single values.")
    if flags[-1:] in (["--cfg"], ["-c"]):
        flags.append("job")
    return overrides + flags


def typed_value(key: str, arguments: list[str]) -> str | None:
    """What the last of the tidy `arguments` that sets `key` gives it."""
    own = [argument for argument in arguments if argument.startswith(f"{key}=")]
    return str(OverridesParser.create().parse_override(own[-1]).value()) if own else None


def count_jobs(arguments: list[str]) -> float:
    """How many jobs a multirun has; infinite where only Hydra can tell."""
    typed = [argument for argument in arguments if "=" in argument and argument[0] != "-"]
    return math.prod(
        sum(1 for _ in override.sweep_string_iterator())
        if not re.search(r"(glob|interval)\(", text)
        else math.inf
        for text in typed
        if (override := OverridesParser.create().parse_override(text)).is_sweep_override()
    )


def _quoted_if_needed(override: str) -> str:
    """Hydra's grammar refuses accents, brackets and more unquoted, and reads `007` as a number."""
    key, _, value = override.partition("=")
    if key.rpartition(".")[2] in _PATH_KEYS and re.fullmatch(r"[\d_.e+-]+", value):
        return f"{key}='{value}'"
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        listed = value.startswith("[") and value.endswith("]")
        if value.startswith("[") and "]" not in value:
            raise InputError(
                f"{override} lacks its closing bracket. Write lists without spaces: {key}=[a,b]."
            ) from None
        items = (value[1:-1] if listed else value).split(",")
        quoted = ",".join("'" + item.strip().replace("'", r"\'") + "'" for item in items)
        return f"{key}=[{quoted}]" if listed else f"{key}={quoted}"
    return override


def explain(error: Exception, command: str, arguments: list[str]) -> InputError:
    """A config error as one message, with the nearest valid name where one was misspelt."""
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return unknown_name(f"{group} option", option, error.options)
    if misspelt := re.search(r"Could not override '([^']+)'", text):
        with initialize_config_module("pcbench.configs", version_base="1.3"):
            if unknown := _unknown_key(misspelt[1], command, arguments):
                return unknown
    if "Ambiguous value" in text:
        given = re.search(r"argument '(.*)'", text)
        return InputError(
            f"{given[1] if given else 'An override'} gives several values. "
            "Add -m to run a job for each, or write a list in brackets: key=[a,b]."
        )
    cause = text.split("\n\nConfig search path")[0].split("See https")[0] or str(error.__cause__)
    return InputError(re.sub(r"\s+", " ", cause).strip())


def _unknown_key(key: str, command: str, arguments: list[str]) -> InputError | None:
    """Why `key` is missing from the config that the options in `arguments` compose, if it is."""
    loader = GlobalHydra.instance().config_loader()
    used = compose(command, return_hydra_config=True).hydra.runtime.choices
    options = {group: loader.get_group_options(group) for group in used if "/" not in group}
    typed = dict(argument.partition("=")[::2] for argument in arguments)
    firsts = {group: typed.get(group, "").split(",")[0] for group in options}
    chosen = {group: option for group, option in firsts.items() if option in options[group]}

    def keys(choices: dict[str, str]) -> set[str]:
        overrides = [f"{group}={option}" for group, option in choices.items()]
        config = compose(command, overrides, return_hydra_config=True)
        return {*options, *flatten(OmegaConf.to_container(config))}

    known, group = keys(chosen), key.partition(".")[0]
    if key in known:
        return None
    owners = [f"{group}={o}" for o in options.get(group, []) if key in keys(chosen | {group: o})]
    if owners:
        return InputError(f"{key} is a key of {' or '.join(owners)}. Choose one of those as well.")
    misspelt = unknown_name("key", key, known, list_choices=False)
    return InputError(f"{misspelt} To add a new key, write +{key}=...")
