"""What Placement tells of many providers at once, so that most need few calls of their own."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Executor
from typing import NamedTuple

from scheduler.rest.placement_client import Placement


class Survey(NamedTuple):
    traits: dict[str, list[str]]
    # Providers with one unit of one custom class, as Ironic's are: the class, if it is free.
    free_nodes: dict[str, str]
    with_room: set[str]  # for some class


def survey(placement: Placement, providers: Collection[str], pool: Executor) -> Survey:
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
    return Survey(traits, free_nodes, with_room)


def _traits(placement: Placement, uuids: Collection[str], pool: Executor) -> dict[str, list[str]]:
    """One listing for each trait in use. Providers are mostly alike, so one is taken as typical."""
    everyone = set(uuids)
    typical = set(placement.read(min(everyone), "traits")[0])

    def having(trait: str) -> set[str]:
        # Those that differ from the typical one make the shorter list.
        sign = "!" if trait in typical else ""
        listed = {provider.uuid for provider in placement.providers(required=sign + trait)}
        return everyone - listed if sign else everyone & listed

    in_use = sorted(placement.request("GET", "/traits?associated=true")["traits"])
    found = defaultdict(list)
    for trait, holders in zip(in_use, pool.map(having, in_use), strict=True):
        for uuid in holders:
            found[uuid].append(trait)
    return found
