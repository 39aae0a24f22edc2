"""What ``billet nova check`` and ``billet cinder check`` share."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from oslo_config import cfg, iniparser

from scheduler import options
from scheduler.cli import main
from scheduler.cli.base import LISTING_FORMATS, Args, Command
from scheduler.cli.output import Block, Table
from scheduler.common.conf_check import safe_message
from scheduler.engine.context import Profile
from scheduler.files import source
from scheduler.ledger import opening, schema
from scheduler.ledger.backends import SQLite
from scheduler.ledger.journal import Ledger
from scheduler.manager import Manager
from scheduler.model.errors import BadInput, Unavailable
from scheduler.model.journal import Change, Entry
from scheduler.model.text import counted
from scheduler.nova.scheduler_api import PREFIX
from scheduler.shadow.incompatibility import Incompatibility, WrittenOptions


class CheckCommand(Command):
    """A command that lists incompatibilities, and exits 1 if there are any."""

    formats = LISTING_FORMATS
    has_columns = True

    def find(self, args: Args) -> Iterable[Incompatibility]:
        raise NotImplementedError

    def take_action(self, args: Args) -> list[dict[str, str]]:
        findings = list(dict.fromkeys(self.find(args)))
        self.status = main.REFUSED if findings else 0
        return [finding._asdict() for finding in findings]

    def present(self, result: Any, args: Args) -> Iterator[Block]:
        if args.format != "table" or args.column:
            yield Table(Incompatibility._fields, [list(row.values()) for row in result])
        elif not result:
            yield "Nothing that was checked falls outside what Billet supports."
        else:
            # Many findings share a cure, so each cure is shown once, under its findings.
            by_cure: dict[str, list[list[str]]] = {}
            for row in result:
                by_cure.setdefault(row["cure"], []).append(list(row.values())[:-1])
            for cure, rows in by_cure.items():
                yield Table(Incompatibility._fields[:-1], rows)
                yield from [f"Cure: {cure}", ""]
            yield f"{counted(len(result), 'finding')}."

    def show(self, text: str) -> None:
        self.progress.text = text


class PrivateScheduler(contextlib.AbstractContextManager["PrivateScheduler"]):
    """A scheduler inside this process, with a ledger in memory and a clock that stands still."""

    def __init__(self, conf: cfg.ConfigOpts, profile: Profile) -> None:
        self._conf = conf
        self._ledger = opening.private_ledger()
        self._copied: list[Change] = []
        self.manager = Manager(self._ledger, options.read_settings(conf), profile, lambda: 0.0)

    def __exit__(self, *exception: object) -> None:
        self._ledger.close()

    def copy_operators_rules(self) -> list[Incompatibility]:
        """Take the aggregates and disabled hosts from the real ledger, if there is one yet."""
        try:
            self._copied = list(_operators_rows(self._conf))
        except (BadInput, Unavailable) as error:
            cure = "Let this command read the ledger, whose aggregates and disabled hosts count."
            return [Incompatibility("option", "[database] connection", safe_message(error), cure)]
        self._commit(self._copied)
        return []

    def become(self, profile: Profile) -> None:
        """From now on, decide by another profile, and without the operators' rules."""
        self._commit([change._replace(value=None) for change in self._copied])
        self.manager.policy = profile

    def _commit(self, changes: list[Change]) -> None:
        self.manager.tick()
        if changes:
            self._ledger.commit(Entry(self.manager.position[1] + 1, changes))
            self.manager.tick()


def _operators_rows(conf: cfg.ConfigOpts) -> Iterator[Change]:
    backend = opening.configured(conf)
    if isinstance(backend, SQLite) and not (backend.path and Path(backend.path).exists()):
        return
    with opening.connected(backend, create=False) as connection:
        if (found := schema.version(connection)) is None:
            return
        _, rows = Ledger(found.ledger_id, connection, connection).snapshot()
        for table, key, value, _ in rows:
            if table == "hosts" or (table == "aggregates" and not key.startswith(PREFIX)):
                yield Change(table, key, value)


def read_written_options(paths: Iterable[Path]) -> WrittenOptions:
    """Files, and folders of them, as oslo.config reads them: the last value of an option wins."""
    merged: dict[str, dict[str, str]] = {}
    for given in paths:
        for path in sorted(given.glob("*.conf")) if given.is_dir() else [given]:
            sections: dict[str, dict[str, list[str]]] = {}
            parser = cfg.ConfigParser(str(path), sections)
            try:
                iniparser.BaseParser.parse(parser, source.read_text(path).splitlines())
            except iniparser.ParseError as error:
                # Its own message quotes the line, which may hold a password.
                raise source.fault(path, error.msg, error.lineno) from None
            for name, values in sections.items():
                last = {option: given[-1] for option, given in values.items()}
                merged.setdefault(name.lower(), {}).update(last)
    return merged
