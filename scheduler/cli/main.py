"""The billet command: finding a subcommand, its configuration, and the exit status."""

import argparse
import contextlib
import difflib
import functools
import importlib.metadata
import io
import itertools
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO

from cliff import app, command, commandmanager

from scheduler.model import errors
from scheduler.model.text import printable, quoted

if TYPE_CHECKING:
    from oslo_config import cfg

# Each command's "module:class" in this package. A module is imported only when its command runs.
COMMANDS = {
    "agent list": "hosts:ListAgents",
    "aggregate add host": "aggregates:AddHost",
    "aggregate create": "aggregates:Create",
    "aggregate delete": "aggregates:Delete",
    "aggregate disable": "aggregates:Disable",
    "aggregate enable": "aggregates:Enable",
    "aggregate list": "aggregates:List",
    "aggregate remove host": "aggregates:RemoveHost",
    "aggregate set": "aggregates:Set",
    "aggregate show": "aggregates:Show",
    "aggregate unset": "aggregates:Unset",
    "audit": "audit:Audit",
    "capacity": "placing:Capacity",
    "cinder check": "cinder:Check",
    "claim abort": "claims:Abort",
    "claim adopt": "adoption:Adopt",
    "claim confirm": "claims:Confirm",
    "claim list": "claims:List",
    "claim move": "claims:Move",
    "claim release": "claims:Release",
    "claim renew": "claims:Renew",
    "claim resize": "claims:Resize",
    "claim show": "claims:Show",
    "db export": "db:Export",
    "db import": "db:Import",
    "db sync": "db:Sync",
    "db version": "db:Version",
    "demo": "demo:Demo",
    "explain": "placing:Explain",
    "group create": "groups:Create",
    "group delete": "groups:Delete",
    "group list": "groups:List",
    "group show": "groups:Show",
    "history": "history:History",
    "host delete": "hosts:Delete",
    "host disable": "hosts:Disable",
    "host enable": "hosts:Enable",
    "host list": "hosts:List",
    "host show": "hosts:Show",
    "nova check": "nova:Check",
    "option list": "options:List",
    "plan apply": "plan_apply:Apply",
    "plan balance": "plans:Balance",
    "plan consolidate": "plans:Consolidate",
    "plan drain": "plans:Drain",
    "plan make-room": "plans:MakeRoom",
    "reservation create": "reservations:Create",
    "reservation delete": "reservations:Delete",
    "reservation list": "reservations:List",
    "reservation show": "reservations:Show",
    "select": "placing:Select",
    "shadow report": "shadow:Report",
    "simulate": "scenarios:Simulate",
    "snapshot": "scenarios:Snapshot",
    "status": "status:Status",
    "survive": "survive:Survive",
    "topology apply": "topology:Apply",
    "topology export": "topology:Export",
    "topology show": "racks:Show",
    "upgrade check": "upgrade:Check",
    "why": "placing:Why",
}

# Most commands take these, and they may come before the command's name as well as after it.
_COMMON_OPTIONS = [("-f", "--format"), ("-c", "--column"), ("--timeout",)]

REFUSED, BAD_INPUT, UNREACHABLE = 1, 2, 3


class BilletApp(app.App):
    """Runs one command. Results go to standard output, and all else to standard error."""

    NAME = "billet"

    def __init__(self, stdout: TextIO | None = None, stderr: TextIO | None = None) -> None:
        commands = commandmanager.CommandManager("")
        for name, target in COMMANDS.items():
            entry = importlib.metadata.EntryPoint(name, f"scheduler.cli.{target}", "billet")
            commands.commands[name] = entry
        super().__init__(
            "Place volumes, bare metal and virtual machines, and see why they went where they did.",
            importlib.metadata.version("billet-scheduler"),
            commands,
            stdout=stdout,
            stderr=stderr,
            deferred_help=True,
        )

    @functools.cached_property
    def conf(self) -> "cfg.ConfigOpts":
        """The configuration files, read on first use. A command registers its own options."""
        from scheduler.common import conf

        return conf.load(self.options.config or [], lambda _: None)

    def build_option_parser(
        self, description: str | None, version: str | None, argparse_kwargs: Any = None
    ) -> argparse.ArgumentParser:
        # cliff looks for these options anywhere on the command line. If they could be abbreviated,
        # it would take a subcommand's option for the start of one of them.
        parser = super().build_option_parser(
            description, version, {"prog": self.NAME, "allow_abbrev": False}
        )
        add_config_options(parser)
        return parser

    def configure_logging(self) -> None:
        """Stay quiet unless asked: a failure is reported once, by ``run_subcommand``."""
        root, options = logging.getLogger(), self.options
        if not root.handlers:
            root.addHandler(logging.NullHandler())
        wanted: list[logging.Handler] = []
        if options.debug or options.verbose_level > 1:
            wanted.append(logging.StreamHandler(self.stderr))
        if options.log_file:
            try:
                wanted.append(logging.FileHandler(options.log_file))
            except OSError as error:
                self.parser.error(f"--log-file {quoted(options.log_file)}: {error.strerror}")
        for handler in wanted:
            handler.setFormatter(logging.Formatter(self.LOG_FILE_MESSAGE_FORMAT))
            root.addHandler(handler)
            root.setLevel("DEBUG" if options.debug or options.verbose_level > 2 else "INFO")

    def initialize_app(self, argv: list[str]) -> None:
        if not argv and not self.options.deferred_help:
            self.parser.error("no command given; 'billet --help' lists them")

    def print_help_if_requested(self) -> None:
        if self.options.deferred_help:
            self._print_help("")
            self.parser.exit()

    def run_subcommand(self, argv: list[str]) -> int:
        try:
            argv = _command_first(argv)
            if argv[0] == "help":
                self._print_help(" ".join(itertools.takewhile(lambda w: w[:1] != "-", argv[1:])))
                return 0
            found, name, arguments = self._find(argv)
            return found.run(found.get_parser(f"{self.NAME} {name}").parse_args(arguments))
        except BrokenPipeError:
            raise
        except Exception as error:
            if self.options.debug:
                traceback.print_exc(file=self.stderr)
            return self.report(error)

    def report(self, error: Exception) -> int:
        """Say what went wrong, and return the exit status for it."""
        status, message = _status_and_message(error)
        self.say(message)
        if isinstance(error, errors.NoValidHost):
            from scheduler.cli import explanations

            self.stderr.write(explanations.refusal(error))
        return status

    def say(self, message: str) -> None:
        """Write one line for the operator on standard error."""
        self.stderr.write(f"{self.NAME}: {printable(message)}\n")

    def _find(self, words: list[str]) -> tuple[command.Command, str, list[str]]:
        try:
            factory, name, arguments = self.command_manager.find_command(words)
        except ValueError:
            typed, family = " ".join(words[:2]), _family(words[0])
            near = difflib.get_close_matches(typed, family or COMMANDS, cutoff=0.8) or family
            advice = f"try {', '.join(near)}" if near else "'billet --help' lists them"
            raise errors.BadInput(f"{quoted(typed)} is not a command; {advice}") from None
        return factory(self, self.options), name, arguments

    def _print_help(self, topic: str) -> None:
        """Describe one command, or list a family of them, or list them all."""
        names = _family(topic) if topic else sorted([*COMMANDS, "complete"])
        if not names:
            found, name, _ = self._find(topic.split())
            found.get_parser(f"{self.NAME} {name}").print_help(self.stdout)
            return
        if not topic:
            self.stdout.write(f"{self.parser.format_help()}\n")
        self.stdout.write("commands ('billet COMMAND --help' has more):\n")
        width = max(map(len, names))
        for name in names:
            summary = self._find(name.split())[0].get_description().splitlines()[0]
            self.stdout.write(f"  {name:{width}}  {summary.partition('. ')[0].rstrip('.')}\n")


def _command_first(argv: list[str]) -> list[str]:
    """The arguments, with the common options that came before the command moved behind its name."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flags in _COMMON_OPTIONS:
        parser.add_argument(*flags)
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    if not argv[0].startswith("-"):
        return argv
    try:
        rest = parser.parse_known_args(argv)[0].rest
    except argparse.ArgumentError as error:
        raise errors.BadInput(str(error)) from None
    early = argv[: len(argv) - len(rest)]
    for length in range(len(rest), 0, -1):
        if " ".join(rest[:length]) in COMMANDS:
            return [*rest[:length], *early, *rest[length:]]
    return rest or argv


def _family(words: str) -> list[str]:
    """The commands that begin with these words."""
    return [name for name in COMMANDS if name.startswith(f"{words} ")]


def add_config_options(parser: "argparse._ActionsContainer") -> None:
    """Add oslo.config's two options. They share a list, since their order sets precedence."""
    for option, metavar, text in [
        ("--config-file", "PATH", "a configuration file (default: /etc/billet/billet.conf)"),
        ("--config-dir", "DIR", "a directory of *.conf files"),
    ]:
        parser.add_argument(
            option,
            metavar=metavar,
            dest="config",
            action="append",
            type=f"{option}={{}}".format,
            help=f"{text}; repeatable",
        )


def _status_and_message(error: Exception) -> tuple[int, str]:
    from oslo_config import cfg

    from scheduler.client import Unreachable
    from scheduler.common.conf_check import safe_message

    message = safe_message(error)
    match error:
        case errors.BadInput() | errors.InvalidRequest() | cfg.Error():
            return BAD_INPUT, message
        case Unreachable() | errors.NotReady() | errors.Unavailable():
            return UNREACHABLE, message
        case errors.BilletError() | OSError():
            return REFUSED, message
    return REFUSED, f"unexpected {type(error).__name__}: {message} (--debug shows where)"


def main(argv: Sequence[str] | None = None) -> int:
    """The console script."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # An operator cannot act on a library's deprecations.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = BilletApp().run(list(sys.argv[1:] if argv is None else argv))
    try:
        sys.stdout.flush()
    except OSError:
        # The pipe's reader, such as head, has exited. Python would fail again in its last flush.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
