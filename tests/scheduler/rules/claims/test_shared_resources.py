"""Without Placement nothing allocates shared resources, so no claim may gain them."""

import pytest

from scheduler.model.errors import Conflict, InvalidRequest, NoValidHost
from scheduler.placement.exclusions import no_exclusions
from scheduler.simulate import play

DISK = {"shared_resources": {"DISK_GB": 500}}
SERVER = {"consumer": "db", "host": "n1", "resources": {"CUSTOM_GOLD": 1}}


def adopt_with_placement(cloud, entry):
    cloud.manager.call("adopt_claims", {"claims": [entry]}, exclude=no_exclusions)


def test_an_adoption_is_refused_whole(cloud):
    cloud.nodes("n1", "n2")
    plain = {**SERVER, "consumer": "web", "host": "n2"}

    with pytest.raises(NoValidHost, match=r"shared_resources needs \[placement\]"):
        cloud.adopt_claims(claims=[plain, {**SERVER, **DISK}])

    assert cloud.get_claims() == []


def test_a_claim_gains_none_by_a_move_or_an_amendment(cloud):
    cloud.nodes("n1", "n2")
    cloud.adopt_claims(claims=[SERVER])
    before = cloud.get_claims()

    with pytest.raises(NoValidHost, match=r"shared_resources needs \[placement\]"):
        cloud.move_claim(consumer="db", item=DISK)
    with pytest.raises(InvalidRequest, match="shared_resources"):
        cloud.amend_claims(claims=[{"consumer": "db", **DISK}])

    assert cloud.get_claims() == before


def test_an_entry_that_adds_them_is_no_repeat_of_one_without(cloud):
    cloud.nodes("n1")
    cloud.adopt_claims(claims=[SERVER])

    with pytest.raises(Conflict, match="already has a different claim"):
        adopt_with_placement(cloud, {**SERVER, **DISK})


def test_a_snapshot_replays_its_claims_without_them(cloud):
    cloud.nodes("n1")
    adopt_with_placement(cloud, {**SERVER, **DISK})
    scenario = cloud.get_snapshot()
    scenario["steps"].append({"get_claims": {}})

    (claim,) = play(scenario)[-1]["result"]

    assert (claim["host"], "shared_resources" in claim) == ("n1", False)
