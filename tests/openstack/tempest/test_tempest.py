"""Tempest's tests of what a scheduler decides, unchanged."""

import re

import pytest

from tests.openstack.tempest.keystone import PASSWORD, REGION, VENV
from tests.openstack.tempest.services import BACKENDS, COMPUTES
from tests.support.openstack.peers import peer_process, write_ini

# Each module, and how many of its tests must pass. The rest skip themselves, because they need
# guests, networks or a real hypervisor.
MODULES = {
    "api.compute.admin.test_servers_on_multinodes": 6,
    "api.compute.admin.test_migrations": 6,
    "api.compute.admin.test_live_migration": 9,
    "api.compute.servers.test_server_group": 7,
    "serial_tests.api.compute.admin.test_server_affinity": 7,
    "serial_tests.api.compute.admin.test_aggregates": 10,
    "api.volume.test_volumes_get": 4,
    "api.volume.test_volumes_clone": 2,
    "api.volume.test_volumes_extend": 2,
    "api.volume.admin.test_volume_retype": 3,
    "api.volume.admin.test_multi_backend": 4,
    "api.volume.admin.test_volume_pools": 2,
}


def configure(cloud, directory):
    nowhere = cloud.keystone.url  # These default to addresses on the internet, or to port 80.
    sections = {
        "DEFAULT": {"log_file": directory / "tempest.log"},
        "oslo_concurrency": {"lock_path": directory},
        "auth": {
            "admin_username": "admin",
            "admin_password": PASSWORD,
            "admin_project_name": "admin",
            "admin_domain_name": "Default",
            "create_isolated_networks": False,
        },
        "identity": {"uri_v3": f"{cloud.keystone.url}/v3", "region": REGION},
        "service_available": {"swift": False, "horizon": False},
        "dashboard": {"dashboard_url": nowhere},
        "validation": {"run_validation": False},
        "image": {"http_image": nowhere, "http_qcow2_image": nowhere},
        "compute": {
            "image_ref": cloud.images[0],
            "image_ref_alt": cloud.images[1],
            "flavor_ref": cloud.flavors[0],
            "flavor_ref_alt": cloud.flavors[1],
            "min_compute_nodes": len(COMPUTES),
            "max_microversion": "latest",
        },
        "compute-feature-enabled": {
            "resize": True,
            "block_migration_for_live_migration": True,
            "live_migrate_back_and_forth": False,  # A fake host remembers a server that has left.
            "scheduler_enabled_filters": "all",
        },
        "volume": {
            "catalog_type": "block-storage",
            "backend_names": ",".join(BACKENDS),
            "storage_protocol": "FC",
            "max_microversion": "latest",
        },
        "volume-feature-enabled": {"multi_backend": True, "backup": False},
    }
    write_ini(directory / "tempest.conf", sections)
    return {"TEMPEST_CONFIG_DIR": directory, "TEMPEST_CONFIG": "tempest.conf"}


@pytest.mark.parametrize("module", MODULES)
def test_tempest_passes(cloud, tmp_path, module):
    command = ["python", "-m", "unittest", "-v", f"tempest.{module}"]
    env = configure(cloud, tmp_path)
    with peer_process("unittest", command, tmp_path, env, VENV) as tempest:
        assert tempest.wait(timeout=900) == 0, tempest.log()
        passed = len(re.findall(r"\bok$", tempest.log(), re.MULTILINE))
    assert passed == MODULES[module], tempest.log()
    assert "Traceback" not in cloud.scheduler.log()
