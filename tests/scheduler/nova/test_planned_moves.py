"""Servers whose moves ``move_claims`` holds before Nova is asked to make them."""

import pytest

from scheduler.model.errors import NoValidHost
from tests.support.nova_builders import spec, versioned
from tests.support.nova_rig import SERVER


@pytest.fixture
def planned(rig):
    """The server and a partner are on a, in one affinity group, and both are to move to b."""
    rig.scheduler.call("set_group", name="pair", policy="affinity")
    entry = {"host": "a", "resources": spec().resources, "groups": ["pair"]}
    claims = [entry | {"consumer": SERVER, "owner": "nova"}, entry | {"consumer": "partner"}]
    rig.scheduler.call("adopt_claims", claims=claims)
    moves = [{"consumer": claim["consumer"], "host": "b"} for claim in claims]
    rig.scheduler.call("move_claims", moves=moves)
    rig.placement.held[SERVER] = {"uuid-a": spec().resources}
    return rig


def migration(**destination):
    return spec(requested_destination=versioned(cell={"uuid": "cell"}, **destination))


def test_the_hold_stays_while_the_server_waits_for_its_turn(planned):
    planned.server_is("ACTIVE", "a")
    planned.sync.claims.watch(SERVER, ["a"])
    planned.reconcile()
    assert planned.claims()[SERVER]["moving_to"] == "b"


def test_the_server_may_go_ahead_of_its_group_to_the_planned_host(planned):
    planned.server_is("MIGRATING", "a", busy=True)
    del planned.placement.held[SERVER]
    assert planned.place(migration(host="b"))[0] == "b"
    assert planned.claims()[SERVER]["planned_move"]


def test_any_other_request_gives_up_the_hold(planned):
    planned.server_is("MIGRATING", "a", busy=True)
    with pytest.raises(NoValidHost):
        planned.place(
            spec(requested_destination=versioned(cell={"uuid": "cell"}), ignore_hosts=["a", "b"])
        )
    assert planned.claims()[SERVER]["moving_to"] is None
