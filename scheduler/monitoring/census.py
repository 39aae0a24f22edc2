"""A census: the summaries that metrics and notifications need, all counted on one snapshot.

Only the snapshot is taken under the manager's lock. The counting pauses often, because a thread
that never pauses keeps the GIL from the threads that make decisions.
"""

import dataclasses
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from scheduler import summaries
from scheduler.engine.context import Context
from scheduler.manager import Manager
from scheduler.rpc.results import Amounts
from scheduler.rules import overview, summary_rows

T = TypeVar("T")

_ROWS_BETWEEN_PAUSES = 200
_PAUSE_SECONDS = 0.001


@dataclasses.dataclass
class Census:
    # Until the scheduler is ready, a host may be counted as down only because its report is late.
    ready: bool
    hosts: summaries.StateCounts
    claims: summaries.StateCounts
    agents: summaries.AgentSummary
    slots: dict[str, int]
    # The capacity of the hosts that are in service.
    capacity: dict[summaries.ClassInZone, Amounts]
    # By zone, the written share of the fullest thin pool.
    fullest_thin_pools: dict[str, float]
    # The names of the hosts of each kind and status, whether or not they are enabled.
    host_names: dict[tuple[str, str], set[str]]


def take(manager: Manager) -> Census:
    """Raises Unavailable if the ledger cannot be read."""
    state, now = manager.read(lambda state: (state.snapshot(), manager.clock()))
    context = Context(state.fleet, manager.policy, now)
    census = Census(
        ready=state.readiness.waiting(now) is None,
        hosts=Counter(),
        claims=summaries.count_claims(_paced(summary_rows.claims(state)), overlapping=False),
        agents=summaries.count_agents(_paced(summary_rows.agents(state, now))),
        slots=overview.slot_counts(state, context),
        capacity={},
        fullest_thin_pools={},
        host_names=defaultdict(set),
    )
    hosts = _paced(summary_rows.hosts(state, context))
    census.capacity = summaries.capacity_by_zone(_counted(census, host) for host in hosts)
    return census


def _counted(census: Census, host: summaries.HostRow) -> summaries.HostRow:
    """Count a host as it passes, since the rows of a large fleet are too many to keep."""
    census.hosts[host["kind"], summaries.host_state(host)] += 1
    census.host_names[host["kind"], host["status"]].add(host["name"])
    if (share := summaries.thin_pool_written(host)) is not None:
        fullest, zone = census.fullest_thin_pools, host["availability_zone"] or ""
        fullest[zone] = max(share, fullest.get(zone, 0))
    return host


def _paced(rows: Iterable[T]) -> Iterator[T]:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, _ROWS_BETWEEN_PAUSES)):
        yield from batch
        time.sleep(_PAUSE_SECONDS)
