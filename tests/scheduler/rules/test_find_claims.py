"""``find_claims``: its filters, and its refusal of names that nothing has."""

import pytest

from scheduler.model import fields
from scheduler.model.errors import NotFound
from tests.support.simulated import node, volume

UUID = "0f5c3f0e-6a52-4c0b-9d53-2f1f3c0a7e11"


@pytest.fixture
def site(cloud):
    cloud.nodes({"name": "node-1", "uuid": UUID}, "node-2")
    cloud.pool("san@a")
    cloud.racks(rack1="node-1 silent", rack2="san", rack3="node-2")
    cloud.set_group(name="web", policy="anti-affinity")
    cloud.set_group(name="empty", policy="affinity")
    cloud.select(node("server", project_id="alpha", groups=["web"]), owner="nova")
    cloud.select(volume(1, "disk", project_id="beta"))
    cloud.adopt_claims(
        claims=[{"consumer": "old", "host": "node-2", "resources": {"CUSTOM_GOLD": 1}}]
    )
    cloud.release_claims(consumers=["old"])
    return cloud


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"aggregate": "rack1"}, ["server"]),
        ({"aggregate": "rack2"}, ["disk"]),
        ({"aggregate": "rack3"}, []),
        ({"project_id": "beta"}, ["disk"]),
        ({"group": "web", "owner": "nova", "host": "node-1"}, ["server"]),
        ({"project_id": "beta", "owner": "nova"}, []),
        ({"host": "node-2"}, []),
        ({"group": "empty"}, []),
        ({"consumers": ["gone", "disk"]}, ["disk"]),
    ],
)
def test_claims_match_every_filter(site, filters, found):
    assert [claim["consumer"] for claim in site.find_claims(**filters)] == found


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"host": "noed-1"}, "no host 'noed-1' has been reported; did you mean 'node-1'?"),
        ({"host": "rack1"}, "'rack1' is an aggregate, not a host; filter by aggregate"),
        ({"host": "san"}, "no host 'san' has been reported; did you mean 'san@a#p'?"),
        ({"aggregate": "node-1"}, "'node-1' is a host, not an aggregate; filter by host"),
        ({"aggregate": "rack11"}, "aggregate 'rack11' does not exist; did you mean 'rack1'?"),
        ({"group": "webb"}, "group 'webb' does not exist; did you mean 'web'?"),
        ({"owner": "Nova"}, "no claim has the owner 'Nova'; did you mean 'nova'?"),
        ({"project_id": "alfa"}, "no claim has the project 'alfa'; did you mean 'alpha'?"),
        ({"consumers": ["dsk"]}, "'dsk' has no claim; did you mean 'disk'?"),
    ],
)
def test_an_unknown_name_is_refused_with_the_nearest(site, filters, message):
    with pytest.raises(NotFound) as caught:
        site.find_claims(**filters)
    assert str(caught.value) == message
    if not filters.keys() & {"project_id", "aggregate"}:
        assert site.get_claims(**filters) == []


def test_nodes_are_named(site):
    assert site.find_claims(group="web")[0]["node_names"] == {UUID: "node-1"}


@pytest.mark.parametrize("typo", ["cmopute-07123", "compute-07123x", "ompute-07123"])
def test_the_nearest_of_many_names_is_found(typo):
    names = [f"compute-{number:05}" for number in range(10_000)]
    assert fields.guess(typo, names) == "; did you mean 'compute-07123'?"
