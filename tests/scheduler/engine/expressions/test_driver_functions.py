"""The names that a pool's filter and goodness functions can read."""

import pytest

from scheduler.model import limits
from tests.support.simulated import Simulated, volume

POOL = "a@x#p"


@pytest.fixture
def cloud():
    return Simulated(volume_filters=["DriverFilter"], volume_weighers=["GoodnessWeigher"])


@pytest.mark.parametrize(
    "function",
    [
        "stats.host == 'a@x#p' and stats.backend_id == 'a@x#p'",
        "stats.reserved_percentage == 0 and not stats.QoS_support",
        "stats.total_capacity_gb == 1000 and stats.free_capacity_gb == 100",
        "stats.allocated_capacity_gb == 900 and stats.provisioned_capacity_gb == 900",
        "stats.vendor_name == 'Acme' and capabilities.pool_name == 'p'",
        "extra.tier == 'gold' and qos.maxIOPS == 100",
        "volume.size == 5 and volume.project_id == 'blue' and volume.availability_zone == 'east'",
        "volume.bootable == 1 and not volume.multiattach and volume.display_name == 'False'",
    ],
)
def test_a_function_sees_what_cinder_gives_it(cloud, function):
    item = volume(
        5,
        project_id="blue",
        availability_zone="east",
        extra_specs={"tier": "gold"},
        qos_specs={"maxIOPS": 100},
        volume={"bootable": True, "multiattach": False, "display_name": "False"},
    )
    for text, passing in ((function, [POOL]), (f"not ({function})", [])):
        cloud.pool(filter_function=text, vendor_name="Acme")
        assert cloud.passing(item) == passing


def test_a_clusters_pool_has_the_clusters_name_and_a_members(cloud):
    names = "stats.backend_id == 'c@x#p' and stats.cluster_name == 'c@x#p'"
    function = f"{names} and stats.host == 'a@x#p'"
    cloud.pool(filter_function=function, report={"cluster_name": "c@x"})

    assert cloud.select(volume(1)) == ["c@x#p"]


@pytest.mark.parametrize("name", ["stats.cluster_name", "capabilities.provisioned_capacity_gb"])
def test_a_name_that_has_no_value_in_cinder_has_none_here(cloud, name):
    cloud.pool(filter_function=f"{name} != 1")

    assert f"{name} has no single value" in cloud.refusal(volume(1))


@pytest.mark.parametrize("scope", ["stats", "capabilities"])
@pytest.mark.parametrize(
    ("name", "reported", "limit"),
    [
        ("free_capacity_gb", 100, "> 80"),
        ("free_capacity_gb", "100.5", "> 90.2"),
        ("allocated_capacity_gb", 0, "< 20"),
        ("provisioned_capacity_gb", 500, "< 520"),
        ("capacity_utilization", 50, "< 52"),
        ("total_volumes", 7, "< 9"),
        ("volume_count", 7, "< 9"),
    ],
)
def test_figures_include_claims_and_earlier_picks(cloud, scope, name, reported, limit):
    cloud.pool(filter_function=f"{scope}.{name} {limit}", **{name: reported})

    assert "there is room for 2" in cloud.refusal(volume(10, "a b c"))
    assert cloud.select(volume(10, "a b")) == [POOL, POOL]
    assert "filter_function" in cloud.refusal(volume(10, "c"))
    cloud.release_claims(consumers=["a"])
    assert cloud.select(volume(10, "c")) == [POOL]


def test_a_volume_that_the_pool_reports_counts_once_even_while_it_grows(cloud):
    function = "capabilities.total_volumes < 2"
    cloud.pool(filter_function=function, total_volumes=0, consumers=[])
    cloud.select(volume(10, "a"))
    cloud.wait(1)
    cloud.pool(free=90, filter_function=function, total_volumes=1, consumers=["a"])
    cloud.resize_claim(consumer="a", resources={"DISK_GB": 20})

    assert cloud.select(volume(10, "b")) == [POOL]
    assert "filter_function" in cloud.refusal(volume(10, "c"))


def test_goodness_falls_with_each_pick(cloud):
    for backend, provisioned in (("a@x", 0), ("b@x", 15)):
        function = "100 - stats.provisioned_capacity_gb"
        cloud.pool(backend, goodness_function=function, provisioned_capacity_gb=provisioned)

    assert cloud.select(volume(10, "a b c")) == [POOL, POOL, "b@x#p"]


def test_a_move_is_judged_at_the_size_that_the_claim_has_grown_to(cloud):
    cloud.pool()
    cloud.select(volume(10, volume={"size": 10}))
    cloud.resize_claim(consumer="v", resources={"DISK_GB": 50})
    cloud.pool("b@x", filter_function="volume.size < 50", goodness_function="100")
    cloud.pool("c@x")

    assert cloud.move_claim(consumer="v")["host"] == "c@x#p"


@pytest.mark.parametrize(("past_the_limit", "passing"), [(0, [POOL]), (1, [])])
def test_a_function_is_run_for_a_limited_number_of_protocols(cloud, past_the_limit, passing):
    others = ["other"] * (limits.PROTOCOLS_PER_FUNCTION - 1 + past_the_limit)
    cloud.pool(filter_function="stats.storage_protocol == 'FC'", storage_protocol=[*others, "FC"])

    assert cloud.passing(volume(1)) == passing
