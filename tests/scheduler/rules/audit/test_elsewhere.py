"""The audit's finding for a consumer that lives on another host than its claim."""

import pytest

from tests.support.simulated import server


def list_on(cloud, *hosts, times=2):
    for _ in range(times):
        cloud.wait(10)
        lists = {name: {"consumers": ["s"] if name in hosts else []} for name in ("h1", "h2", "h3")}
        cloud.hypervisors(**lists)


@pytest.fixture
def cloud(cloud):
    """A server that fills h1."""
    list_on(cloud)
    cloud.select(server(4, hints={"force_hosts": ["h1"]}))
    list_on(cloud, "h1")
    return cloud


def test_the_suggested_move_takes_the_claim_to_the_consumer(cloud):
    list_on(cloud, "h3")
    (finding,) = cloud.audit()
    assert finding == {
        "type": "elsewhere",
        "consumer": "s",
        "host": "h1",
        "message": "s is claimed on h1, but is listed on h3 instead",
        "move": {"consumer": "s", "host": "h3", "from_host": "h1"},
    }
    cloud.move_claim(**finding["move"])
    assert cloud.audit() == []
    cloud.confirm_claims(consumers=["s"])
    assert (cloud.audit(), cloud.free("h1"), cloud.free("h3")) == ([], 4, 0)


def test_no_move_is_suggested_if_the_claim_may_not_follow(cloud):
    list_on(cloud, "h3")
    cloud.set_host(name="h3", enabled=False)
    assert [(f["type"], f["move"]) for f in cloud.audit()] == [("elsewhere", None)]


def test_an_open_move_is_no_finding_until_it_is_aborted(cloud):
    cloud.move_claim(consumer="s", host="h2")
    list_on(cloud, "h2")
    assert cloud.audit() == []
    cloud.abort_move(consumer="s")
    assert [finding["type"] for finding in cloud.audit()] == ["elsewhere"]


def test_one_late_report_after_a_move_is_no_finding(cloud):
    cloud.move_claim(consumer="s", host="h2")
    list_on(cloud, "h1")
    cloud.confirm_claims(consumers=["s"])
    list_on(cloud, "h1", times=1)
    assert cloud.audit() == []


@pytest.mark.parametrize("hosts", [("h1", "h2"), ()])
def test_a_second_copy_or_none_at_all_is_no_finding(cloud, hosts):
    list_on(cloud, *hosts)
    assert cloud.audit() == []


def test_what_a_held_claim_left_behind_is_no_finding(cloud):
    cloud.release_claims(consumers=["s"])
    cloud.select(server(4, hints={"force_hosts": ["h1"]}))
    cloud.move_claim(consumer="s", host="h2")
    list_on(cloud, "h1")
    assert cloud.audit() == []
