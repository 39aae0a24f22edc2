"""The files in etc/policy, against each service's defaults. `make tempest` runs Billet on them."""

import json

import pytest
import yaml

from tests.support.daemons import ETC
from tests.support.openstack.peers import major_version, run_peer

WRITE = "placement:allocations:manage"
# Nova has these from 2025.2.
LATER = {f"os_compute_api:os-migrations:index:{part}" for part in ("all_projects", "host")}


@pytest.mark.parametrize("service", ["nova", "placement"])
def test_only_billets_roles_gain_and_nobody_loses(tmp_path, service):
    files = sorted((ETC / "policy").glob(f"{service}*.yaml"))
    command = ["python", "-m", "policy_grants", service, *files]
    changes = json.loads(run_peer("policy", command, tmp_path).splitlines()[-1])

    named = {name for path in files for name in yaml.safe_load(path.read_text())}
    named -= {"billet_reader", *(LATER if major_version("nova") < 32 else ())}
    assert changes.pop("billet") == {"gains": sorted(named), "loses": []}
    assert changes.pop("billet-reader") == {"gains": sorted(named - {WRITE}), "loses": []}
    assert changes == {user: {"gains": [], "loses": []} for user in changes}
