"""A census: the summaries that metrics and notifications need, all counted on one snapshot.

Only the snapshot is taken under the manager's lock. The counting pauses often, because a thread
that never pauses keeps the GIL from the threads that make decisions.
"""

import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from scheduler import summaries
from scheduler.engine.context import Context
from scheduler.manager import Manager
from scheduler.rules import summary_rows
from scheduler.state.state import State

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
    # The capacity of the hosts that are up and enabled.
    capacity: dict[summaries.ClassInZone, summaries.Amounts]
    # The names of the hosts of each kind and status, whether or not they are enabled.
    host_names: dict[tuple[str, str], set[str]]


def take(manager: Manager) -> Census:
    """Raises Unavailable if the ledger cannot be read."""
    state, now = manager.read(lambda state: (state.snapshot(), manager.clock()))
    context = Context(state.fleet, manager.policy, now)
    in_service = summary_rows.capacity_in_service(state, context, now)
    return Census(
        ready=state.readiness.waiting(now) is None,
        hosts=summaries.count_hosts(summary_rows.hosts(state, now), overlapping=False),
        claims=summaries.count_claims(_paced(summary_rows.claims(state)), overlapping=False),
        agents=summaries.count_agents(_paced(summary_rows.agents(state, now))),
        capacity=summaries.capacity_by_zone(_paced(in_service)),
        host_names=_host_names(state, now),
    )


def _host_names(state: State, now: float) -> dict[tuple[str, str], set[str]]:
    found: dict[tuple[str, str], set[str]] = {}
    for kind, table in state.fleet.tables.items():
        for status, mask in summary_rows.status_masks(state, table, now).items():
            hosts = itertools.compress(table.states, mask.tolist())
            found[kind, status] = {host.name for host in _paced(hosts)}
    return found


def _paced(rows: Iterable[T]) -> Iterator[T]:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, _ROWS_BETWEEN_PAUSES)):
        yield from batch
        time.sleep(_PAUSE_SECONDS)
