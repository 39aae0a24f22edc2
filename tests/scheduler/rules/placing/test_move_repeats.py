"""A repeated move gives the same host, and a new move is never taken for a repeat."""

import pytest

from tests.support.simulated import Simulated, server

GROW = {"consumer": "vm", "from_host": "a", "item": {"resources": {"VCPU": 2}}}


def report(cloud, **listing):
    sizes = {"a": 16, "b": 12}
    hosts = {name: {"inventories": {"VCPU": {"total": total}}} for name, total in sizes.items()}
    cloud.hypervisors(**{name: host | listing.get(name, {}) for name, host in hosts.items()})


@pytest.fixture(params=["held", "confirmed"])
def grown(request, cloud):
    """A move has left the server on host a, and host b has since become the better one."""
    report(cloud)
    cloud.select(server(1, "vm"))
    if request.param == "confirmed":
        cloud.confirm_claims(consumers=["vm"])
    assert cloud.move_claim(**GROW)["host"] == "a"
    assert cloud.select(server(10, "other")) == ["a"]
    return cloud


def test_a_repeat_writes_nothing(grown):
    before = grown.manager.position
    assert grown.move_claim(**GROW)["host"] == "a"
    assert grown.manager.position == before


def test_a_repeat_is_known_to_another_scheduler(grown):
    other = Simulated(grown.ledger)
    report(other)
    assert other.move_claim(**GROW)["host"] == "a"


def test_a_repeat_outlasts_a_renewal_a_report_and_a_disabled_host(grown):
    grown.renew_claims(consumers=["vm"])
    report(grown, a={"consumers": ["vm"]})
    grown.set_host(name="a", enabled=False)
    assert grown.move_claim(**GROW)["host"] == "a"


@pytest.mark.parametrize(
    "item",
    [
        None,
        {"resources": {"VCPU": 3}},
        {"resources": {"VCPU": 2}, "hints": {"ignore_hosts": ["a"]}},
        {"resources": {"VCPU": 2}, "hints": {"force_hosts": ["b"]}},
    ],
    ids=str,
)
def test_a_different_move_from_the_same_host_is_made(grown, item):
    assert grown.move_claim(consumer="vm", from_host="a", item=item)["host"] == "b"


def test_the_same_move_is_new_once_its_caller_has_confirmed_the_first(grown):
    report(grown, a={"consumers": ["vm"]})
    grown.confirm_claims(consumers=["vm"])
    assert grown.move_claim(**GROW)["host"] == "b"


def test_a_first_move_with_an_unchanged_item_is_made(cloud):
    report(cloud)
    cloud.select(server(2, "vm"))
    cloud.set_host(name="a", enabled=False)
    assert cloud.move_claim(**GROW)["host"] == "b"
