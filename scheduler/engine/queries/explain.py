"""Explanations, read off the masks and weights that decide."""

from collections.abc import Sequence

from scheduler.engine.affinity.policies import GroupPolicy
from scheduler.engine.arrays import Mask, only
from scheduler.engine.filters import Filter
from scheduler.engine.planning import free_slots
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.parts_filter import PartsFilter, concerns_parts
from scheduler.model.journal import Document
from scheduler.model.request import Item

RANKING = 10


def explain_items(base: Draft, items: Sequence[Item]) -> list[Document]:
    """For one consumer of each item: the count that each filter removes, and the best hosts."""
    explained, fork = [], base.fork()
    for item in items:
        draft, with_slots = free_slots.for_next_pick(fork, item)
        candidates = Candidates(draft, item)
        best = free_slots.best_hosts(candidates, with_slots, RANKING)
        explained.append(
            {
                **candidates.filter_counts()._asdict(),
                "ranking": [{"host": host, "weight": weight} for host, weight, _ in best],
            }
        )
        candidates.drop_columns()
    return explained


def reasons_against(base: Draft, item: Item, name: str) -> list[tuple[str, str]]:
    """Every filter that refuses one host, with its reason."""
    kind = base.context.fleet.hosts[name].kind
    if kind != item.kind:
        return [("KindFilter", f"is a {kind} host, not a {item.kind} one")]
    draft = base.fork()
    hosts = draft.hosts(kind)
    row = hosts.table.rows[name]
    # Slow filters skip hosts that are already refused, so this one is marked as not refused.
    hosts.among = only(len(hosts), [row])
    filters = base.context.profile.of(item).filters[kind]
    verdicts: list[tuple[Filter | PartsFilter | GroupPolicy, Mask | None]] = [
        *((plugin, plugin.mask(hosts, item)) for plugin in filters),
        *((policy, policy.mask(kind)) for policy in draft.policies(item)),
    ]
    if concerns_parts(draft, item):
        parts = PartsFilter(draft, hosts, item)
        parts.judge([row])
        verdicts.append((parts, parts.mask))
    refusers = (plugin for plugin, mask in verdicts if mask is not None and not mask[row])
    return [(plugin.name, plugin.why(hosts.one(row), item)) for plugin in refusers]
