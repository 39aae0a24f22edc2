"""The whole answer of ``get_summary``."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from scheduler.model.host import KINDS
from scheduler.model.text import natural
from scheduler.summaries.capacity import ClassInZone, by_rack, capacity_by_zone, labelled
from scheduler.summaries.counts import HOST_STATES, HostRow, count_hosts
from scheduler.summaries.problems import what_to_fix

if TYPE_CHECKING:
    from scheduler.rpc import results


def summarize(
    status: "results.Status",
    agents: list["results.AgentStatus"],
    hosts: Sequence[HostRow],
    racks: Sequence["results.Aggregate"] = (),
    members: Sequence["results.Claim"] = (),
) -> "results.Summary":
    counts, by_zone = count_hosts(hosts), capacity_by_zone(hosts)
    zones: dict[str, dict[ClassInZone, results.Amounts]] = defaultdict(dict)
    for key, amounts in by_zone.items():
        zones[key.zone][key] = amounts
    return {
        "hosts": {
            kind: {state: counts[kind, state] for state in HOST_STATES if counts[kind, state]}
            for kind in KINDS
        },
        "capacity": labelled(by_zone),
        "zones": [
            {"name": name or None, "capacity": labelled(zones[name])}
            for name in sorted(zones, key=lambda name: (not name, natural(name)))
        ],
        "racks": by_rack(racks, hosts, members) if racks else [],
        "to_fix": what_to_fix(status, agents, hosts, by_zone),
    }
