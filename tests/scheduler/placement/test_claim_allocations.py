"""What a claim should hold in Placement."""

import pytest

from scheduler.model.claim import Claim
from scheduler.model.request import Item
from scheduler.placement import claim_allocations
from scheduler.rest import names

A, B = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"
SERVER = Item("baremetal", {"CUSTOM_GOLD": 1}, shared_resources={"DISK_GB": 500})


def test_a_moving_claim_holds_both_nodes_and_its_shared_disk_once():
    claim = Claim("db", A, SERVER, moving_to=B)
    assert claim_allocations.wanted(claim_allocations.locations(claim), {"DISK_GB": "nfs"}, ()) == {
        A: {"CUSTOM_GOLD": 1},
        B: {"CUSTOM_GOLD": 1},
        "nfs": {"DISK_GB": 500},
    }


def test_a_claim_that_changes_size_in_place_holds_the_larger_size():
    small, large = Item("volume", {"DISK_GB": 10}), Item("volume", {"DISK_GB": 30})
    claim = Claim("v", "san@a#p", large, moving_to="san@a#p", moving_item=small)
    provider = names.pool("san@a#p")
    assert claim_allocations.wanted(claim_allocations.locations(claim), {}, [provider]) == {
        provider: {"DISK_GB": 30}
    }


@pytest.mark.parametrize(
    ("claim", "tracked"),
    [
        (Claim("c", A, SERVER), True),
        (Claim("c", A, SERVER, owner="nova"), False),
        (Claim("c", "named-node", SERVER), False),
        (Claim("c", A, Item("compute", {"VCPU": 1})), False),
        (Claim("c", "san@a#p", Item("volume", {"DISK_GB": 1})), True),
        (Claim("c", "san@a#other", Item("volume", {"DISK_GB": 1})), False),
    ],
)
def test_which_claims_are_allocations(claim, tracked):
    assert claim_allocations.is_tracked(claim, [names.pool("san@a#p")]) is tracked
