"""The `pcbench` command: picks the subcommand, and turns failures into messages and exit codes."""

import os
import re
import signal
import sys
from importlib.metadata import version

from pcbench.errors import as_message, unknown_name

COMMANDS = {
    "train": "Train a model, test it, sweep it and write its report.",
    "eval": "Sweep a trained run.",
    "compare": "Set runs side by side.",
    "predict": "Label files with a trained model.",
    "check": "Audit a dataset and this installation.",
}

_HELP = """\
pcbench trains point-cloud models and shows where they break.

Usage: pcbench COMMAND [KEY=VALUE ...] [FLAGS]

Commands:
{commands}

Examples:
  pcbench train experiment=demo
  pcbench train model=pointnet data=modelnet data.root=ModelNet40
  pcbench train -m transform=default,so3 seed=0,1,2
  pcbench eval run=RUN sweep=rotation_points
  pcbench compare runs=outputs
  pcbench predict run=RUN input=scan.ply output=labelled.ply
  pcbench check data=folder data.root=my_shapes

`pcbench COMMAND --help` lists a command's keys and options.
Tab completion: eval "$(pcbench -sc install=bash)"
"""


def main() -> None:
    # As an exception, so that files are closed and run.json tells of it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        sys.exit(run(sys.argv[1:]))
    except BrokenPipeError:  # as in `pcbench train --help | head`
        os._exit(141)


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit code."""
    first = arguments[0] if arguments else "--help"
    if first in ("-h", "--help", "help"):
        listed = "\n".join(f"  {name:<9}{purpose}" for name, purpose in COMMANDS.items())
        print(_HELP.format(commands=listed), end="")
        return 0
    if first == "--version":
        print(f"pcbench {version('pcbench')}")
        return 0
    try:
        if first in ("-sc", "--shell-completion"):
            _complete(arguments)
        elif first in COMMANDS:
            _launch(first, arguments[1:])
        else:
            raise unknown_name("command", first, COMMANDS)
    except Exception as error:
        if (known := as_message(error)) is None:
            raise
        print(f"Error: {known}", file=sys.stderr)
        return known.exit_code
    except KeyboardInterrupt:
        return 130
    except SystemExit as stop:
        # Lightning ends with 1 on Ctrl-C, and on SIGTERM with no code, which reads as success.
        if isinstance(stop.__context__, KeyboardInterrupt):
            return 130
        return 143 if stop.code is None else int(stop.code)
    return 0


def _launch(command: str, arguments: list[str]) -> None:
    from pcbench.commands.launch import launch

    launch(command, arguments)


def _complete(arguments: list[str]) -> None:
    """The shell's hook passes no subcommand; what the user has typed is in `COMP_LINE`."""
    if not any(argument.startswith("query=") for argument in arguments):
        _launch("train", arguments)
    elif typed := re.match(r"(\s*\S+)\s+(\S+)(\s.*)", os.environ.get("COMP_LINE", "")):
        if typed[2] in COMMANDS:
            os.environ["COMP_LINE"] = typed[1] + typed[3]
            _launch(typed[2], arguments)
    else:
        print(" ".join(COMMANDS))
