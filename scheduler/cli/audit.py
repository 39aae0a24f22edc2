"""``billet audit``."""

import shlex
from collections.abc import Iterator
from typing import Any

from scheduler.cli import base, main
from scheduler.cli.base import Args
from scheduler.cli.output import Block, Table
from scheduler.rpc.results import Finding


class Audit(base.Listing):
    """Find claims that break a rule, and moves that would mend them. Exits 1 on findings."""

    timeout = 120

    def take_action(self, args: Args) -> list[Finding]:
        findings = self.client.audit()
        self.status = main.REFUSED if findings else 0
        return findings

    def present(self, findings: list[Finding], args: Args) -> Iterator[Block]:
        table = Table(
            ["type", "consumer", "host", "message", "fix"],
            [
                [f["type"], f["consumer"], f["host"], f["message"], _fix(f["move"])]
                for f in findings
            ],
        )
        if args.format != "table" or args.column:
            yield table
        elif not findings:
            yield "No findings."
        else:
            yield table.pick(table.columns[:-1])
            if fixes := list(dict.fromkeys(_fix(f["move"]) for f in findings if f["move"])):
                yield from ["", "These moves would mend them:", *(f"  {fix}" for fix in fixes)]


def _fix(move: dict[str, Any] | None) -> str | None:
    """A finding's move, as a command that can be pasted into a shell."""
    if not move:
        return None
    command = ["billet", "claim", "move"]
    for key in ("from_host", "host"):
        if move.get(key):
            command.append(f"--{key.replace('_', '-')}={move[key]}")
    if move.get("force"):
        command.append("--force")
    if move["consumer"].startswith("-"):
        command.append("--")
    return shlex.join([*command, move["consumer"]])
