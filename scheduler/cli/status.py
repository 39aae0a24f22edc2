"""``billet status``: one screen on the whole service, and what to fix."""

from collections.abc import Iterator
from typing import Any

from scheduler import summaries
from scheduler.cli import base, gauges, words
from scheduler.cli.base import Args
from scheduler.cli.output import Block, Table, record
from scheduler.rpc.results import Amounts


class Status(base.ClientCommand):
    """Show the broker, schedulers, ledger, agents and capacity, and say what to fix."""

    has_columns = True

    def take_action(self, args: Args) -> dict[str, Any]:
        status = self.client.get_status()
        return {**status} if args.column else {**status, "summary": self.summary()}

    def present(self, status: Any, args: Args) -> Iterator[Block]:
        in_full = args.format == "table" and not args.column
        others = [peer for peer in status["peers"] if peer != status["scheduler"]]
        readiness = "ready" if status["ready"] else "not ready"
        by_kind = (status["summary"] if in_full else status)["hosts"]
        hosts = {f"{kind} hosts": words.counts(counts) for kind, counts in by_kind.items()}
        slots = {"reserved slots": words.counts(status["slots"])} if "slots" in status else {}
        yield record(
            {
                "broker": self.client.broker,
                "scheduler": f"{status['scheduler']}, {readiness}",
                "peers": others,
                "ledger": f"{status['ledger']['id']}, at entry {status['ledger']['entry']}",
                "agents": f"{status['agents']['up']} up, {status['agents']['down']} down",
                **{label: counts for label, counts in hosts.items() if counts},
                "claims": words.counts(status["claims"]),
                **slots,
            }
        )
        if not in_full:
            return
        if capacity := status["summary"]["capacity"]:
            yield ""
            yield _capacity(capacity, gauges.Drawing(self.app.stdout))
        problems = status["summary"]["to_fix"]
        yield from ["", "To fix:" if problems else "Nothing to fix."]
        yield from (f"- {problem}" for problem in problems)


def _capacity(capacity: dict[str, Amounts], drawing: gauges.Drawing) -> Table:
    """A column that would say nothing about this fleet is left out."""
    rows = [
        {
            "in service": name,
            "free": int(amounts["free"]),
            "total": int(amounts["total"]),
            "promised": drawing.gauge(summaries.promised_share(amounts)),
            "written": drawing.gauge(summaries.written_share(amounts)),
            "real size": int(amounts["size"]) if amounts["size"] != amounts["total"] else None,
            "free in fences": int(amounts["fenced_free"]) if amounts["fenced_total"] else None,
            "reserved": int(amounts["reserved"]) or None,
        }
        for name, amounts in capacity.items()
    ]
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return Table(columns, [[row[column] for column in columns] for row in rows])
