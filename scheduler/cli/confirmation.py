"""Asking the operator before a command changes many things."""

import argparse
import sys
from collections.abc import Iterable

from scheduler.cli import output
from scheduler.cli.base import Args, Command
from scheduler.model.errors import BadInput


def add_argument(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="go ahead without asking")


def confirm(command: Command, args: Args, preview: Iterable[output.Block], question: str) -> None:
    """Show what will happen, on standard error, and raise BadInput unless the answer is yes."""
    if args.yes:
        return
    with command.progress.paused():
        command.app.stderr.write(f"{output.as_table(preview)}{question} [y/N] ")
        command.app.stderr.flush()
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer.endswith("\n") or not sys.stdin.isatty():
            command.app.stderr.write("\n")
    if answer.strip().lower() not in ("y", "yes"):
        raise BadInput("nothing was changed; answer yes, or pass --yes")
