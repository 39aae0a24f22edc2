"""``get_survival``."""

import itertools
import random

import pytest

from scheduler.model import limits
from scheduler.model.errors import NotFound
from tests.support.simulated import Simulated, node, server, volume


@pytest.fixture
def cloud():
    """Three racks, each with one hypervisor of 4 VCPUs."""
    cloud = Simulated()
    cloud.hypervisors(a={}, b={}, c={})
    cloud.racks(r1="a", r2="b", r3="c")
    return cloud


def put(cloud, host, item):
    cloud.select({**item, "hints": {"force_hosts": [host]}})
    cloud.confirm_claims(consumers=item["consumers"])


def domains(cloud, level="rack"):
    return {domain["name"]: domain for domain in cloud.get_survival(level=level)["domains"]}


def verdicts(cloud, level="rack"):
    return {name: domain["verdict"] for name, domain in domains(cloud, level).items()}


def test_a_domain_that_would_not_fit_says_what_is_short(cloud):
    put(cloud, "a", server(3, "large"))
    put(cloud, "a", server(1, "small"))
    put(cloud, "b", server(2, "x"))
    put(cloud, "c", server(2, "y"))
    before = cloud.get_claims()

    found = domains(cloud)

    assert verdicts(cloud) == {"r1": "short", "r2": "fits", "r3": "fits"}
    assert (found["r1"]["claims"], found["r1"]["unplaced"]) == (2, 1)
    assert (found["r1"]["consumers"], found["r1"]["short"]) == (["large"], {"compute": {"VCPU": 3}})
    assert found["r1"]["message"].startswith("large needs 3")
    assert cloud.get_claims() == before


def test_groups_hold_after_the_failure(cloud):
    cloud.set_group(name="apart", policy="aggregate-anti-affinity", level="rack")
    cloud.set_group(name="together", policy="affinity")
    put(cloud, "a", server(1, "p q", groups=["together"]))
    for host in "ab":
        put(cloud, host, server(1, f"on-{host}", groups=["apart"]))
    assert set(verdicts(cloud).values()) == {"fits"}

    put(cloud, "c", server(1, "on-c", groups=["apart"]))
    assert [domain["consumers"] for domain in domains(cloud).values()] == [
        ["on-a"],
        ["on-b"],
        ["on-c"],
    ]


def test_a_deployed_server_needs_a_free_node_and_a_volume_a_pool():
    cloud = Simulated()
    cloud.nodes("n1", "n2")
    cloud.pool("a@x", free=100)
    cloud.pool("b@x", free=10)
    put(cloud, "n1", node("i"))
    put(cloud, "a@x#p", volume(50))
    assert verdicts(cloud, "host") == {"a@x#p": "short", "n1": "fits"}

    put(cloud, "n2", node("j"))
    assert domains(cloud, "host")["n1"]["short"] == {"baremetal": {"CUSTOM_GOLD": 1}}


@pytest.mark.parametrize(("project", "verdict"), [(None, "fits"), ("team", "short")])
def test_spare_room_counts_and_another_projects_does_not(cloud, project, verdict):
    put(cloud, "a", server(4, "x"))
    cloud.set_reservation(name="r", request={"items": [server(4, "s t")]}, project_id=project)
    assert verdicts(cloud)["r1"] == verdict


def test_a_claim_on_its_way_out_has_its_room_already(cloud):
    put(cloud, "a", server(4, "x"))
    put(cloud, "c", server(4, "y"))
    cloud.move_claim(consumer="x", host="b")
    assert verdicts(cloud) == {"r1": "fits", "r2": "fits", "r3": "short"}


def test_a_claim_of_unknown_size_leaves_the_answer_open(cloud):
    entry = {"consumer": "x", "host": "a", "resources": {"VCPU": 1}, "size_unknown": True}
    cloud.adopt_claims(claims=[entry])
    assert verdicts(cloud)["r1"] == "unknown"


def test_a_server_that_asked_for_its_zone_does_not_survive_it(cloud):
    cloud.set_aggregate(name="east", hosts=["a"], metadata={"availability_zone": "east"})
    cloud.set_aggregate(name="west", hosts=["b"], metadata={"availability_zone": "west"})
    put(cloud, "a", server(1, "x", availability_zone="east"))
    put(cloud, "b", server(1, "y"))
    found = verdicts(cloud, "zone")
    assert (found["east"], found["west"]) == ("short", "fits")


def test_claims_in_no_domain_are_counted_and_an_unknown_level_is_refused(cloud):
    cloud.delete_aggregate(name="r1")
    put(cloud, "a", server(1, "x y"))
    assert cloud.get_survival(level="rack")["claims_outside"] == 2
    with pytest.raises(NotFound, match=r"level 'rakc'.*rack"):
        cloud.get_survival(level="rakc")


def test_pages_cover_every_domain_once(cloud, monkeypatch):
    monkeypatch.setattr(limits, "SURVIVAL_PAGE_SECONDS", 0)
    pages = [cloud.get_survival(level="rack", marker=marker) for marker in (None, "r1", "r2")]
    assert [page["domains"][0]["name"] for page in pages] == ["r1", "r2", "r3"]
    assert [page["next_marker"] for page in pages] == ["r1", "r2", None]


@pytest.mark.parametrize("seed", range(25))
def test_verdicts_agree_with_trying_every_placement(seed):
    rng, cloud = random.Random(seed), Simulated()
    size = {"inventories": {"VCPU": {"total": 10}}}
    cloud.hypervisors(a=size, b=size, c=size, d=size)
    on = {host: [rng.randint(1, 3) for _ in range(rng.randint(2, 3))] for host in "abcd"}
    for host, sizes in on.items():
        for number, vcpus in enumerate(sizes):
            put(cloud, host, server(vcpus, f"{host}{number}"))

    def fits(lost):
        return any(
            all(
                sum(on[host]) + sum(n for n, to in zip(on[lost], hosts, strict=True) if to == host)
                <= 10
                for host in hosts
            )
            for hosts in itertools.product(on.keys() - {lost}, repeat=len(on[lost]))
        )

    assert verdicts(cloud, "host") == {host: "fits" if fits(host) else "short" for host in on}


def test_a_claim_does_not_fit_in_the_slot_of_another_lost_claims_project(cloud):
    put(cloud, "a", server(2, "ours", project_id="team"))
    put(cloud, "a", server(2, "theirs"))
    put(cloud, "c", server(4, "y"))
    cloud.set_reservation(name="r", request={"items": [server(2, "s t")]}, project_id="team")
    found = domains(cloud)["r1"]
    assert (found["verdict"], found["consumers"]) == ("unknown", ["theirs"])


@pytest.mark.parametrize("groups", [[], ["together"]])
def test_a_spare_slot_takes_one_claim(cloud, groups):
    cloud.set_group(name="together", policy="affinity")
    put(cloud, "a", server(2, "large", groups=groups))
    put(cloud, "a", server(1, "p q", groups=groups))
    put(cloud, "c", server(4, "y"))
    cloud.set_reservation(name="r", request={"items": [server(2, "s t")]})
    assert verdicts(cloud)["r1"] == "unknown"


def test_a_member_that_is_moving_counts_only_at_the_end_that_is_left(cloud):
    cloud.set_group(name="together", policy="affinity")
    put(cloud, "a", server(1, "p q", groups=["together"]))
    cloud.move_claims(moves=[{"consumer": name, "host": "b"} for name in "pq"])
    cloud.confirm_claims(consumers=["q"])
    assert verdicts(cloud) == {"r1": "fits", "r2": "fits", "r3": "fits"}
