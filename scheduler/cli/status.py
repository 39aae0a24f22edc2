"""``billet status``: one screen on the whole service, and what to fix."""

from collections.abc import Iterator

from scheduler import summaries
from scheduler.cli import base, gauges
from scheduler.cli.base import Args
from scheduler.cli.output import Block, Table, record
from scheduler.rpc import results


class Status(base.ClientCommand):
    """Show the broker, schedulers, ledger, agents and capacity, and say what to fix."""

    has_columns = True

    def take_action(self, args: Args) -> results.Status:
        return self.client.get_status()

    def present(self, status: results.Status, args: Args) -> Iterator[Block]:
        others = [peer for peer in status["peers"] if peer != status["scheduler"]]
        readiness = "ready" if status["ready"] else "not ready"
        hosts = {f"{kind} hosts": _counts(counts) for kind, counts in status["hosts"].items()}
        yield record(
            {
                "broker": self.client.broker,
                "scheduler": f"{status['scheduler']}, {readiness}",
                "peers": others,
                "ledger": f"{status['ledger']['id']}, at entry {status['ledger']['entry']}",
                "agents": f"{status['agents']['up']} up, {status['agents']['down']} down",
                **{label: counts for label, counts in hosts.items() if counts},
                "claims": _counts(status["claims"]),
            }
        )
        if args.format != "table" or args.column:
            return
        capacity = summaries.capacity_by_class(self.collect(self.client.iter_hosts(), "hosts"))
        if capacity:
            drawing = gauges.Drawing(self.app.stdout)
            rows = [
                [name, int(amounts["free"]), int(amounts["total"]), drawing.gauge(amounts)]
                for name, amounts in capacity.items()
            ]
            yield ""
            yield Table(["in service", "free", "total", "used"], rows)
        agents = self.collect(self.client.iter_agents(), "agents")
        problems = summaries.what_to_fix(status, agents, capacity)
        yield from ["", "To fix:" if problems else "Nothing to fix."]
        yield from (f"- {problem}" for problem in problems)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items() if count)
