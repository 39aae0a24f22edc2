"""Writes an allocation on providers whose room is reserved, as a node's is while it is in use.

A reshape lowers ``reserved`` and writes the allocation in one step, so that no one else gets in
between. The old value is then put back, here or else by the host's tracker.
"""

import contextlib
import copy
import math
from collections.abc import Iterable, Mapping

from scheduler.model.journal import Document
from scheduler.rest.placement_client import ConsumerState, Placement, Refused, allocation_body


def write_past_reserves(
    placement: Placement,
    uuid: str,
    state: ConsumerState,
    kept: Iterable[str],
    adopted: str | None = None,
) -> bool:
    """Write a consumer's allocations. Returns False if someone else wrote first.

    The consumer already holds as much on the ``kept`` providers. Up to 2025.1, Placement refuses
    even that once a provider is over its capacity. On the ``adopted`` provider the consumer already
    runs without an allocation, so its amounts are part of what is reserved.
    """
    originals, shapes = {}, {}
    for provider in {*kept, *([adopted] if adopted else [])}:
        originals[provider], generation = placement.read(provider, "inventories")
        inventories, amounts = copy.deepcopy(originals[provider]), state.allocations[provider]
        if provider == adopted:
            _take_out_of_reserve(inventories, amounts)
        else:
            _make_room_for(inventories, placement.read(provider, "usages")[0])
        shapes[provider] = {"inventories": inventories, "resource_provider_generation": generation}
    body = {"inventories": shapes, "allocations": {uuid: allocation_body(state)}}
    try:
        placement.request("POST", "/reshaper", body)
    except Refused as refusal:
        if refusal.lost_race:
            return False
        raise
    for provider, original in originals.items():
        with contextlib.suppress(Refused):
            found, generation = placement.read(provider, "inventories")
            if found == shapes[provider]["inventories"]:
                placement.write(provider, "inventories", original, generation)
    return True


def _take_out_of_reserve(inventories: Document, amounts: Mapping[str, int]) -> None:
    for name in inventories.keys() & amounts.keys():
        inventories[name]["reserved"] = max(0, inventories[name]["reserved"] - amounts[name])


def _make_room_for(inventories: Document, usages: Mapping[str, int]) -> None:
    """Lower each reserve just enough for what is in use, so that nothing becomes free."""
    for name, inventory in inventories.items():
        in_use = math.ceil(usages.get(name, 0) / inventory["allocation_ratio"])
        inventory["reserved"] = max(0, min(inventory["reserved"], inventory["total"] - in_use))
