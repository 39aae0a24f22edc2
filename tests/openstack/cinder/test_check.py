"""``billet cinder check``."""

import json

import pytest

from tests.openstack.cinder.cloud import BILLET_DRIVER, STOCK_DRIVER
from tests.support.openstack.peers import write_ini

pytestmark = pytest.mark.timeout(900)

STOCK_FILTERS = "AvailabilityZoneFilter,CapacityFilter,CapabilitiesFilter"


@pytest.fixture
def check(cinder, deployment, tmp_path):
    """``check(cinder_options, token)`` gives each finding's problem, by its type and name."""

    def run(cinder_options, token="admin:admin"):
        auth = {"auth_type": "admin_token", "token": token, "endpoint": f"{cinder.url}/v3"}
        own = write_ini(tmp_path / "check.conf", {"cinder": auth})
        files = [
            cinder.directory / "cinder.conf",
            write_ini(tmp_path / "more.conf", cinder_options),
        ]
        arguments = [f"--cinder-conf={path}" for path in files]
        done = deployment.billet("--config-file", own, "cinder", "check", *arguments, "-f", "json")
        assert done.stdout, done.stderr
        rows = json.loads(done.stdout)
        assert done.returncode == bool(rows)
        return {(row["type"], row["name"]): row["problem"] for row in rows}

    cinder.switch_to(STOCK_DRIVER)
    yield run
    cinder.switch_to(BILLET_DRIVER)


def test_it_lists_what_only_cinder_would_do(check, billet):
    alike = {"scheduler_default_weighers": "CapacityWeigher,GoodnessWeigher"}
    # The function of the back end picky reads an extra spec, which the default type lacks.
    assert check({"DEFAULT": alike}).keys() == {
        ("filter", "DriverFilter"),
        ("volume type", "__DEFAULT__"),
    }
    alike["scheduler_default_filters"] = f"{STOCK_FILTERS},DriverFilter"
    assert check({"DEFAULT": alike}) == {}

    unlike = {
        "scheduler_default_filters": f"{STOCK_FILTERS},JsonFilter,SiteFilter",
        "capacity_weight_multiplier": -1,
    }
    billet.set_host("store@b#big", enabled=False, reason="planted")
    try:
        found = check({"DEFAULT": unlike, "billet": {"shadwo": True}})
    finally:
        billet.set_host("store@b#big", enabled=True)

    assert found.keys() == {
        ("filter", "DriverFilter"),
        ("filter", "JsonFilter"),
        ("filter", "SiteFilter"),
        ("weigher", "GoodnessWeigher"),
        ("option", "capacity_weight_multiplier"),
        ("option", "[billet] shadwo"),
        *(("volume type", name) for name in ("__DEFAULT__", "b", "plain")),
    }
    assert found["volume type", "plain"] == (
        "would lose 1 of its 2 pools (store@b#big): store@b#big is disabled (planted)"
    )
