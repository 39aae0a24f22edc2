"""``billet status``: one screen on the whole service, and what to fix."""

from collections.abc import Iterator

from scheduler.cli import base, usage, words
from scheduler.cli.base import Args
from scheduler.cli.output import Block, Table, record
from scheduler.model.text import counted
from scheduler.rpc import results
from scheduler.state.settings import LIVE_LAG

_NEARLY_FULL = 0.9


class Status(base.ClientCommand):
    """Show the broker, schedulers, ledger, agents and capacity, and say what to fix."""

    has_columns = True

    def take_action(self, args: Args) -> results.Status:
        return self.client.get_status()

    def present(self, status: results.Status, args: Args) -> Iterator[Block]:
        others = [peer for peer in status["peers"] if peer != status["scheduler"]]
        yield record(
            {
                "broker": self.client.broker,
                "scheduler": status["scheduler"]
                + (", ready" if status["ready"] else ", not ready"),
                "peers": others,
                "ledger": f"{status['ledger']['id']}, at entry {status['ledger']['entry']}",
                "agents": f"{status['agents']['up']} up, {status['agents']['down']} down",
                **{
                    f"{kind} hosts": _counts(n) for kind, n in status["hosts"].items() if _counts(n)
                },
                "claims": _counts(status["claims"]),
            }
        )
        if args.format != "table" or args.column:
            return
        capacity = self._capacity()
        if capacity:
            drawing = usage.Drawing(self.app.stdout)
            rows = [
                [name, int(amounts["free"]), int(amounts["total"]), drawing.gauge(amounts)]
                for name, amounts in capacity.items()
            ]
            yield ""
            yield Table(["in service", "free", "total", "used"], rows)
        problems = [
            *_scheduler_problems(status),
            *_agent_problems(self.collect(self.client.iter_agents(), "agents")),
            *_fleet_problems(status, capacity),
        ]
        yield from ["", "To fix:" if problems else "Nothing to fix."]
        yield from (f"- {problem}" for problem in problems)

    def _capacity(self) -> dict[str, usage.Amounts]:
        offered = [
            host
            for host in self.collect(self.client.iter_hosts(), "hosts")
            if host["up"] and host["enabled"]
        ]
        found = usage.totals(offered, by_class=True)
        return {name: found[name] for name in usage.in_order(found)}


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items() if count)


def _scheduler_problems(status: results.Status) -> Iterator[str]:
    if not status["ready"]:
        whom = words.some(status["waiting_for"]) or "the first reports"
        yield f"The scheduler is waiting for {whom}. Until then a refusal is NotReady."
    if (status["lag"] or 0) > LIVE_LAG:
        yield (
            f"The scheduler is {words.duration(status['lag'])} behind on reports. "
            "Check its CPU and the broker, or raise the agents' report_interval."
        )


def _agent_problems(agents: list[results.Agent]) -> Iterator[str]:
    if not agents:
        yield "No agent has reported. Start one with the same transport_url."
    if down := [agent["name"] for agent in agents if not agent["up"]]:
        yield (
            f"{counted(len(down), 'agent')} down: {words.some(down)}. "
            "An agent's log says if it cannot read its source or reach the broker."
        )
    rejected = [(agent["name"], each) for agent in agents for each in agent["rejected"]]
    for agent, each in rejected[:3]:
        yield f"{each['host']} was left out of the report from {agent}: {each['reason']}"
    if len(rejected) > 3:
        yield f"{len(rejected) - 3} more were left out. See 'billet agent list'."


def _fleet_problems(status: results.Status, capacity: dict[str, usage.Amounts]) -> Iterator[str]:
    if down := sum(counts["down"] for counts in status["hosts"].values()):
        yield f"{counted(down, 'host')} down. See 'billet host list'."
    if retired := sum(counts["retired"] for counts in status["hosts"].values()):
        yield f"{counted(retired, 'host')} no longer reported. Use 'billet host delete' if gone."
    full = [n for n, a in capacity.items() if a["free"] < a["total"] * (1 - _NEARLY_FULL)]
    if full:
        yield f"Over {_NEARLY_FULL:.0%} used: {words.some(full)}. Add hosts or release claims."
