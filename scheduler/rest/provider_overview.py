"""What Placement tells of many providers at once, so that most need few calls of their own."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Executor
from typing import NamedTuple

from scheduler.rest.placement_client import Placement


class ProviderOverview(NamedTuple):
    traits: dict[str, list[str]]
    # These providers have one free unit of one custom class, as a free Ironic node has.
    free_nodes: dict[str, str]  # The values are the classes.
    with_room: set[str]  # These providers have room for one unit of some class.


def read_overview(
    placement: Placement, providers: Collection[str], pool: Executor
) -> ProviderOverview:
    traits = _traits(placement, providers, pool)
    listed = placement.request("GET", "/resource_classes")["resource_classes"]
    classes = [entry["name"] for entry in listed]
    custom = [name for name in classes if name.startswith("CUSTOM_")]
    standard = [name for name in classes if name not in custom]
    free_nodes = {}
    with_room: set[str] = set()
    for found in pool.map(lambda name: placement.providers(resources=f"{name}:1"), standard):
        with_room.update(provider.uuid for provider in found)
    queries = [f"/allocation_candidates?resources={name}:1" for name in custom]
    answers = pool.map(lambda query: placement.request("GET", query), queries)
    for name, answer in zip(custom, answers, strict=True):
        for uuid, summary in answer["provider_summaries"].items():
            with_room.add(uuid)
            if summary["resources"] == {name: {"capacity": 1, "used": 0}}:
                free_nodes[uuid] = name
    return ProviderOverview(traits, free_nodes, with_room)


def _traits(placement: Placement, uuids: Collection[str], pool: Executor) -> dict[str, list[str]]:
    """Each provider's traits, from one listing for each trait that is in use."""
    everyone = set(uuids)
    typical = set(placement.read(min(everyone), "traits")[0])

    def having(trait: str) -> set[str]:
        # Providers are mostly alike, so those that differ from a typical one make a short list.
        if trait in typical:
            return everyone - {
                provider.uuid for provider in placement.providers(required=f"!{trait}")
            }
        return everyone & {provider.uuid for provider in placement.providers(required=trait)}

    in_use = sorted(placement.request("GET", "/traits?associated=true")["traits"])
    found = defaultdict(list)
    for trait, holders in zip(in_use, pool.map(having, in_use), strict=True):
        for uuid in holders:
            found[uuid].append(trait)
    return found
