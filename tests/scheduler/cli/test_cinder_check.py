"""``billet cinder check``, on a Cinder in memory."""

import json

import pytest
import requests

from scheduler.rest import auth
from scheduler.rpc.transport import EMBEDDED_URL
from tests.support.commands import Billet


class FakeCinder:
    """It is its own adapter."""

    def __init__(self):
        self.pools, self.types, self.forbidden = [], [], set()

    def add_pool(self, name, **capabilities):
        sizes = {"total_capacity_gb": 100, "free_capacity_gb": 0}
        self.pools.append({"name": f"store@{name}#{name}", "capabilities": sizes | capabilities})

    def add_type(self, name, **specs):
        self.types.append({"id": name, "name": name, "extra_specs": specs, "qos_specs_id": None})

    def get(self, path, params, **options):
        body = {"pools": self.pools, "services": []}
        body["volume_types"] = [] if "marker" in params else self.types
        response = requests.Response()
        response.status_code = 403 if path in self.forbidden else 200
        response._content = json.dumps(body).encode()
        return response


@pytest.fixture
def cinder(monkeypatch, tmp_path):
    cinder = FakeCinder()
    monkeypatch.setattr(auth, "adapter", lambda *arguments: cinder)
    monkeypatch.chdir(tmp_path)
    return cinder


@pytest.fixture
def check(tmp_path):
    """``check(cinders, billets)`` gives each finding's problem, under those lists of filters."""

    def findings(cinders="CapabilitiesFilter,CapacityFilter", billets="CapabilitiesFilter"):
        (tmp_path / "cinder.conf").write_text(
            f"[DEFAULT]\nscheduler_default_filters = {cinders}\n"
            "[billet]\nconfig_files = billet.conf"
        )
        (tmp_path / "billet.conf").write_text(
            f"[DEFAULT]\ntransport_url = {EMBEDDED_URL}\nstate_path = {tmp_path}\n"
            f"[cinder]\nauth_type = none\n[filter_scheduler]\nvolume_filters = {billets}"
        )
        done = Billet("--config-file=billet.conf")("cinder check --cinder-conf cinder.conf -f json")
        assert done.out, done.err
        rows = json.loads(done.out)
        assert done.status == bool(rows)
        return {row["name"]: row["problem"] for row in rows}

    return findings


def test_a_type_loses_only_the_pools_that_cinder_would_give_it(cinder, check):
    cinder.add_pool("a", tiers=["fast", "plain"], disks={"rpm": 15000})
    cinder.add_pool("b", tiers=["plain"])
    cinder.add_type("fast", tiers="fast", **{"capabilities:disks:rpm": ">= 10000", "qos:iops": "9"})

    assert check() == {}
    assert check(cinders="CapacityFilter")["fast"].startswith("would lose 1 of its 2 pools")


def test_a_function_that_only_billet_would_heed(cinder, check):
    cinder.add_pool("small", filter_function="volume.size < 10")
    cinder.add_pool("large", filter_function="volume.size >= 10")
    cinder.add_type("plain")

    assert check("CapacityFilter,DriverFilter", "DriverFilter") == {}
    assert check("CapacityFilter", "DriverFilter").keys() == {"DriverFilter", "plain"}


def test_rules_that_cinder_has_off_and_no_volume_type_would_show(cinder, check):
    cinder.add_pool("full")
    cinder.add_type("plain")

    assert check("CapabilitiesFilter").keys() == {"CapacityFilter"}
    assert check("CapacityFilter", "AvailabilityZoneFilter").keys() == {"AvailabilityZoneFilter"}
    assert check("CapacityFilter,AvailabilityZoneFilter", "AvailabilityZoneFilter") == {}


def test_pools_that_would_not_be_used(cinder, check):
    assert check().keys() == {"all"}
    cinder.add_pool("down", backend_state="down")
    cinder.add_pool("odd", total_capacity_gb="vast")
    cinder.add_type("plain")
    assert check().keys() == {"store@down#down", "store@odd#odd"}


def test_every_missing_permission_is_listed_at_once(cinder, check):
    cinder.forbidden = {"/scheduler-stats/get_pools", "/os-services"}
    assert check().keys() == {"Cinder: list pools", "Cinder: list services"}
