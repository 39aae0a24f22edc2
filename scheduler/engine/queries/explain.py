"""Explanations, read off the masks and weights that decide."""

from collections.abc import Sequence

from scheduler.engine.affinity.policies import GroupPolicy
from scheduler.engine.arrays import Mask, only
from scheduler.engine.context import Scene
from scheduler.engine.filters import Filter
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.feasibility import Survey
from scheduler.engine.planning.plan import standings
from scheduler.model.journal import Document
from scheduler.model.request import Item

RANKING = 10


def explain_items(scene: Scene, items: Sequence[Item]) -> list[Document]:
    """For one consumer of each item: the count that each filter removes, and the best hosts."""
    explained = []
    for need in Survey(scene, items).needs():
        shortlist = need.shortlist
        weighing = shortlist.weigh()
        ranking = standings(shortlist, weighing, weighing.best(RANKING))
        explained.append(
            {
                **shortlist.tally()._asdict(),
                "ranking": [{"host": host, "weight": weight} for host, weight, _ in ranking],
            }
        )
        shortlist.drop_columns()
    return explained


def reasons_against(scene: Scene, item: Item, name: str) -> list[tuple[str, str]]:
    """Every filter that refuses one host, with its reason."""
    kind = scene.fleet.hosts[name].kind
    if kind != item.kind:
        return [("KindFilter", f"is a {kind} host, not a {item.kind} one")]
    draft = Draft(scene)
    hosts = draft.hosts(kind)
    row = hosts.table.rows[name]
    # Slow filters skip hosts that are out of the running, so this one must stay in it.
    hosts.among = only(len(hosts), [row])
    verdicts: list[tuple[Filter | GroupPolicy, Mask | None]] = [
        *((judge, judge.mask(hosts, item)) for judge in scene.policy.filters[kind]),
        *((policy, policy.mask(kind)) for policy in draft.policies(item)),
    ]
    refusers = (judge for judge, mask in verdicts if mask is not None and not mask[row])
    return [(judge.name, judge.why(hosts.one(row), item)) for judge in refusers]
