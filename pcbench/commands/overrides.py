"""Command lines as people type them, and Hydra's complaints as one message."""

import re

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf

from pcbench.errors import InputError, unknown_name
from pcbench.runs.files import flatten

CONFIGS = "pkg://pcbench.configs"
_FLAGS_WITH_VALUE = ("--config-dir", "-cd", "--config-name", "-cn", "--config-path", "-cp")
_PATH_KEYS = ("run", "runs", "output", "root", "baseline", "dir")


def tidy_arguments(arguments: list[str]) -> list[str]:
    """Overrides first and together, as Hydra needs them, each quoted if its text calls for it."""
    overrides, flags = [], []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if re.match(r"~|[+\w][^=]*=", argument) and previous not in _FLAGS_WITH_VALUE:
            overrides.append(_quoted_if_needed(argument))
        else:
            flags.append(argument)
    if {"-m", "--multirun"} & set(flags) and {"-c", "--cfg"} & set(flags):
        raise InputError("--cfg shows the config of one job. Leave -m out, and give single values.")
    if flags[-1:] in (["--cfg"], ["-c"]):
        flags.append("job")
    return overrides + flags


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
        key, known = misspelt[1], _known_keys(command, arguments)
        if key not in known:
            message = unknown_name("key", key, known, list_choices=False)
            return InputError(f"{message} To add a new key, write +{key}=...")
    if "Ambiguous value" in text:
        given = re.search(r"argument '(.*)'", text)
        return InputError(
            f"{given[1] if given else 'An override'} gives several values. "
            "Add -m to run a job for each, or write a list in brackets: key=[a,b]."
        )
    cause = text.split("\n\nConfig search path")[0].split("See https")[0] or str(error.__cause__)
    return InputError(re.sub(r"\s+", " ", cause).strip())


def _known_keys(command: str, arguments: list[str]) -> set[str]:
    """The groups, and the keys that exist once the groups of `arguments` are chosen."""
    with initialize_config_module("pcbench.configs", version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        groups = set(loader.list_groups(""))
        chosen = [
            f"{group}={option}"
            for group, _, options in (argument.partition("=") for argument in arguments)
            for option in options.split(",")[:1]
            if group in groups and option in loader.get_group_options(group)
        ]
        config = compose(command, return_hydra_config=True)
        groups &= set(config.hydra.runtime.choices)
        chosen = [choice for choice in chosen if choice.partition("=")[0] in groups]
        config = compose(command, chosen, return_hydra_config=True)
    return groups | set(flatten(OmegaConf.to_container(config)))
