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
<<<<<<< HEAD
=======


def _scheduler_problems(status: results.Status) -> Iterator[str]:
    if not status["ready"]:
        whom = words.some(status["waiting_for"]) or "the first reports"
        yield f"The scheduler is waiting for {whom}. Until then a refusal is NotReady."
    if (status["lag"] or 0) > LIVE_LAG:
        yield (
            f"The scheduler is {words.duration(status['lag'])} behind on reports. "
            "Check its CPU and the broker, or raise the agents' report_interval."
        )


def _agent_problems(agents: list[results.AgentStatus]) -> Iterator[str]:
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
>>>>>>> e2a52c3 (Use plain words in the client, the agents and the Cinder driver)
