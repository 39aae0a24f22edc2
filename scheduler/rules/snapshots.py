"""Lets a slow rule go on without the lock, on a snapshot of the state.

A snapshot's cost grows with the fleet and is paid under the lock, so quick work stays where it is.
The costs here are rough microseconds. They choose only where work runs, never what it answers.
"""

import dataclasses
from collections.abc import Callable, Sequence

from scheduler.engine.context import Profile
from scheduler.engine.filters import HostFilter
from scheduler.engine.weights import HostWeigher
from scheduler.model.request import Item
from scheduler.rules.call import Call, Outcome, Remainder
from scheduler.state.state import State

RestOfRule = Callable[[State, Call], Outcome]

# Work that costs no more than this stays under the lock, however cheap a snapshot would be.
SHORT = 25_000

_SNAPSHOT_ROW = 0.4  # for each host and each claim
_ITEM = 200
_PICK = 25
_FIT = 40
_COLUMN_HOST = 0.02  # for each item and each host
_PLUGIN_HOST = 10  # the same, where a plug-in looks at one host at a time


def is_slow(state: State, cost: float) -> bool:
    """Whether work would hold the lock for long, and much longer than a snapshot would."""
    snapshot_cost = _SNAPSHOT_ROW * (len(state.fleet.hosts) + len(state.claims))
    return cost > max(SHORT, 2 * snapshot_cost)


def cost_of_filtering(state: State, profile: Profile, items: Sequence[Item]) -> float:
    """What it costs to filter and weigh every host once for each item."""
    costs = {}
    for (kind, name), item in {(item.kind, item.profile): item for item in items}.items():
        plugins = (*profile.of(item).filters[kind], *profile.of(item).weighers[kind])
        per_host = any(isinstance(plugin, HostFilter | HostWeigher) for plugin in plugins)
        each = _PLUGIN_HOST if per_host else _COLUMN_HOST
        costs[kind, name] = _ITEM + each * len(state.fleet.tables[kind])
    return sum(costs[item.kind, item.profile] for item in items)


def cost_of_fitting(state: State, items: Sequence[Item], fits: int = 1) -> float:
    """What it costs, at most, to fit each item so many times into every host's parts."""
    parts = state.fleet.parts
    wanting = sum(bool(i.parts or parts.nested_classes.keys() & i.resources) for i in items)
    return _FIT * fits * wanting * len(parts.use)


def cost_of_picks(count: int) -> float:
    return _PICK * count


def if_slow(state: State, call: Call, cost: float, rule: RestOfRule) -> Outcome:
    """Run the rest of a rule on a snapshot if it is slow, and otherwise at once."""
    return on_snapshot(state, call, rule) if is_slow(state, cost) else rule(state, call)


def answer(state: State, cost: float, of: Callable[[State], object]) -> Outcome:
    """An answer that needs no plug-in: at once if it is quick, and otherwise from a snapshot."""
    if not is_slow(state, cost):
        return Outcome(of(state))
    snapshot = state.snapshot()
    return Outcome.later(lambda: of(snapshot))


def on_snapshot(state: State, call: Call, rule: RestOfRule) -> Outcome:
    """Take a snapshot now, and have the rest of a rule run on it once the lock is released.

    The rule gets plug-in instances that decisions never use, since a plug-in need not be safe for
    two threads. It shares ``call.exclude``, which belongs to the one call and is only read.
    If there are no such instances, the rule runs at once.
    """
    if not call.profile.may_use_snapshots:
        return rule(state, call)
    snapshot = state.snapshot()

    def run() -> Outcome:
        return rule(snapshot, dataclasses.replace(call, profile=call.profile.for_snapshots()))

    return Outcome(remainder=Remainder(run, call.profile.has_third_party_plugins))
