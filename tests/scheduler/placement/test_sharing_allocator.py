"""Choosing among sharing providers."""

from scheduler.model.request import Item
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.sharing_allocator import SharingAllocator

SERVER = Item("baremetal", {"CUSTOM_GOLD": 1}, shared_resources={"DISK_GB": 500})


def test_a_sharing_provider_that_runs_out_rules_out_only_the_hosts_that_depend_on_it():
    shares_with = {"small": frozenset(["n1", "n2", "n3", "n4"]), "large": frozenset(["n4", "n5"])}
    room = {"small": 600, "large": 5000}
    sharing_allocator = SharingAllocator(
        lambda query: shares_with, lambda provider: {"DISK_GB": room[provider]}
    )

    assert sharing_allocator.choose("n1", SERVER, {}) == {"DISK_GB": "small"}
    assert sharing_allocator.hosts_without_room() == {}
    assert sharing_allocator.choose("n2", SERVER, {}) == {}
    assert sharing_allocator.hosts_without_room() == {
        CandidateQuery.for_sharing_providers("DISK_GB", 500): {"n2", "n3"}
    }
