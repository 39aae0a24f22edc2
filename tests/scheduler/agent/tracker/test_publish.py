"""The providers that agents publish for their nodes and pools."""

import pytest

from scheduler.agent.tracker.publish import SETTLE_SECONDS, PoolUsage, node_provider, pool_provider
from scheduler.model.reports import parse_report
from scheduler.rest import names

A, B = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"
THIN = {"thin_provisioning_support": True, "max_over_subscription_ratio": 3}


def pool(used=0, **fields):
    stats = {"total_capacity_gb": 1000, "free_capacity_gb": 1000 - used, **fields}
    (host,) = parse_report("volume", "san@a", stats).hosts.values()
    return host


@pytest.mark.parametrize(("power", "reserved"), [("error", 1), ("power off", 0), (None, 0)])
def test_a_node_in_power_state_error_is_reserved(power, reserved):
    node = {"name": A, "resource_class": "gold", "power_state": power}
    host = parse_report("baremetal", "bm", {"nodes": [node]}).hosts[A]
    assert node_provider(host).inventories["CUSTOM_GOLD"]["reserved"] == reserved


@pytest.mark.parametrize(
    ("host", "included", "total", "reserved"),
    [
        (pool(reserved_percentage=10), 0, 1000, 100),
        (pool(used=400), 300, 1000, 100),
        (pool(used=100), 300, 1000, 0),
        (pool(used=100, provisioned_capacity_gb=1500, **THIN), 1000, 3000, 500),
        (pool(backend_state="down"), 0, 1000, 1000),
        (pool(total_capacity_gb=0), 0, 1, 1),
        (pool(total_capacity_gb="infinite", free_capacity_gb="infinite"), 0, 2**31 - 1, 0),
    ],
)
def test_a_pools_inventory(host, included, total, reserved):
    disk = pool_provider(host, included).inventories["DISK_GB"]
    assert (disk["total"], disk["reserved"]) == (total, reserved)


def test_an_allocation_counts_as_in_a_pools_figures_once_they_grow_list_it_or_have_had_time():
    now = 0
    usage = PoolUsage(clock=lambda: now)
    assert usage.included(pool(used=200), {}) == 0
    assert usage.included(pool(used=200), {A: 100, B: 50}) == 0
    assert usage.included(pool(used=300), {A: 100, B: 50}) == 100
    # What A's volume explained says nothing of the allocation that follows it.
    listed = names.consumer("listed")
    assert usage.included(pool(used=300), {B: 50, listed: 20}) == 0
    assert usage.included(pool(used=300, consumers=["listed"]), {B: 50, listed: 20}) == 20
    now = SETTLE_SECONDS
    assert usage.included(pool(used=300), {B: 50, listed: 20}) == 70
