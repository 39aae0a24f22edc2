"""One cloud for all of these tests. It starts on Cinder's own scheduler, and switches to Billet."""

import os

import pytest

from scheduler.client import SchedulerClient
from tests.openstack.cinder import glance
from tests.openstack.cinder.cloud import BILLET_DRIVER, STOCK_DRIVER, Cinder, pool
from tests.support.daemons import Deployment
from tests.support.databases import MariaDB
from tests.support.rabbitmq import RabbitMQ

# Each has a volume type of its name, and type `plain` takes a or b. The roomiest pool wins: b#big.
BACKENDS = {
    "a": pool(100, tier="plain", online_extend_support=False),
    "b": {
        "pools": [
            pool(200, pool_name="big", tier="plain"),
            pool(50, pool_name="fast", tier="fast"),
        ]
    },
    "tiny": pool(10),
    "ceph1": pool(20, thin_provisioning_support=True, max_over_subscription_ratio=1),
    "ceph2": pool(20, thin_provisioning_support=True, max_over_subscription_ratio=1),
    "picky": {
        "pools": [
            pool(30, pool_name="small", goodness_function="volume.size < 3 ? 100 : 0"),
            pool(40, pool_name="large", goodness_function="50"),
        ]
    },
}
PICKY = {
    "filter_function": "volume.size < 10 and extra.volume_backend_name == 'picky'"
    " and stats.backend_id != volume.project_id and volume.status == 'creating'"
    " and not volume.multiattach"
}
CLUSTERED = {"array": pool(100)}
FILTERS = (
    "AvailabilityZoneFilter,CapacityFilter,CapabilitiesFilter,"
    "SameBackendFilter,DifferentBackendFilter"
)


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq"), vhosts=2) as broker:
        yield broker


@pytest.fixture(scope="package")
def deployment(broker, tmp_path_factory):
    # A call that a stopping scheduler drops is repeated after this long.
    options = {
        "DEFAULT": {"rpc_response_timeout": 15},
        "filter_scheduler": {
            "volume_filters": "AvailabilityZoneFilter,CapabilitiesFilter,DriverFilter",
            "volume_weighers": "CapacityWeigher,GoodnessWeigher",
            "goodness_weight_multiplier": 2,
        },
    }
    with Deployment(tmp_path_factory.mktemp("billet"), broker.fresh_url(), options) as deployment:
        deployment.scheduler().wait_for_log("The scheduler is serving")
        yield deployment


@pytest.fixture(scope="package")
def billet(deployment):
    with SchedulerClient(deployment.conf()) as client:
        yield client


@pytest.fixture(scope="package")
def database():
    """MariaDB only if asked for, since cinder-api is much slower on it in a burst."""
    if os.environ.get("BILLET_TEST_CINDER_DATABASE") == "mariadb":
        with MariaDB() as server:
            yield server.url
    else:
        yield None


@pytest.fixture(scope="package")
def cloud(broker, database, deployment, billet, tmp_path_factory):
    """The cloud. It remembers ``first_volume``, made before the switch, and ``first_claims``."""
    with (
        glance.serve() as glance_url,
        Cinder(
            tmp_path_factory.mktemp("cinder"),
            broker.fresh_url(),
            deployment.config_files,
            BACKENDS,
            clustered=CLUSTERED,
            schedulers=2,
            driver=STOCK_DRIVER,
            database=database,
            options={
                "DEFAULT": {"glance_api_servers": glance_url, "scheduler_default_filters": FILTERS},
                "picky": PICKY,
            },
        ) as cinder,
    ):
        for name in (*BACKENDS, *CLUSTERED):
            cinder.create_type(name, volume_backend_name=name)
        for tier in ("plain", "fast", "missing"):
            cinder.create_type(tier, tier=tier)
        cinder.first_volume = cinder.create_volume(3, volume_type="a", project="elder")
        cinder.switch_to(BILLET_DRIVER)
        cinder.first_claims = cinder.wait_until(billet.get_claims, "the first volume's adoption")
        cinder.delete_volumes()
        yield cinder


@pytest.fixture
def cinder(cloud, billet):
    """The cloud, empty. Every test ends by showing that deleting its volumes leaves no claim."""

    def is_empty():
        pools = billet.get_hosts(kind="volume")
        return not billet.get_claims() and all(p["free"] == p["total"] for p in pools)

    cloud.wait_until(is_empty, "an empty fleet")
    yield cloud
    cloud.delete_groups()
    cloud.delete_volumes()
    cloud.wait_until(lambda: not billet.get_claims(), "every claim to be released")


@pytest.fixture
def counted(cloud, billet):
    """``counted(pool, 5)`` waits until a pool's figures have 5 GB, and no claim adds to them."""

    def wait(name, size):
        def settled():
            (found,) = billet.get_hosts(name=name)
            taken = found["total"]["DISK_GB"] - found["free"]["DISK_GB"]
            return found["capabilities"]["allocated_capacity_gb"] == taken == size

        cloud.wait_until(settled, f"{size} GB to count once on {name}")

    return wait


@pytest.fixture
def claim(cloud, billet):
    """``claim(id, state="confirmed")`` waits until a volume's claim has those fields."""

    def wait(volume_id, **fields):
        def matching():
            found = billet.get_claims(consumers=[volume_id])
            return found and fields.items() <= found[0].items() and found[0]

        return cloud.wait_until(matching, f"a claim for {volume_id} with {fields}")

    return wait
