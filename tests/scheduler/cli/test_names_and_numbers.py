"""Names that match nothing, nodes' names in tables, and output for scripts and spreadsheets."""

import json

import pytest

from scheduler.cli.base import ClientCommand
from tests.support.commands import Billet
from tests.support.simulated import Client, server

UUIDS = {n: f"0f5c3f0e-6a52-4c0b-9d53-2f1f3c0a7e{99 - n}" for n in (2, 10)}


@pytest.fixture
def billet(cloud, monkeypatch):
    cloud.nodes(*({"name": f"node{n}", "uuid": uuid} for n, uuid in UUIDS.items()))
    cloud.pool("san@a", 100)
    cloud.racks(rack10="node10", rack2="node2")
    cloud.set_group(name="web", policy="anti-affinity")
    monkeypatch.setattr(ClientCommand, "client", Client(cloud))
    return Billet()


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("claim list --host ndoe2", "did you mean 'node2'?"),
        ("claim list --host rack2", "is an aggregate, not a host; filter by aggregate"),
        ("host show ndoe2", "did you mean 'node2'?"),
        ("host list --aggregate rakc2", "did you mean 'rack2'?"),
        ("aggregate list --level rakc", "did you mean 'rack'?"),
        ("aggregate show rakc2", "did you mean 'rack2'?"),
        ("topology show --group webb", "did you mean 'web'?"),
        ("reservation list --project p", "no reservation or claim has the project 'p'"),
    ],
)
def test_a_name_that_matches_nothing_is_an_error(billet, command, ending):
    done = billet(command)
    assert (done.status, done.out) == (1, "")
    assert done.err.strip().endswith(ending)


@pytest.mark.parametrize("command", ["select", "explain", "capacity", "plan make-room"])
def test_a_hint_that_matches_no_host_gets_a_warning(billet, command):
    hints = "--ignore-host ndoe2 --ignore-host rack2 --ignore-host node2 --different-host node2"
    assert billet.ok(f"{command} --baremetal gold {hints}").err.splitlines() == [
        "billet: warning: ignore_hosts: 'ndoe2' matches no host; did you mean 'node2'?",
        "billet: warning: ignore_hosts: 'rack2' is an aggregate, and matches no host",
        "billet: warning: different_host: 'node2' is a host, but this hint names consumers",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "explain --volume 1 --project {}",
        "group create g --policy affinity --replace --project {}",
        "aggregate create a --replace --property filter_tenant_id={}",
        "reservation create r --volume 1 --replace --project {}",
    ],
)
def test_a_projects_name_gets_a_warning_where_nova_or_cinder_is_in_use(billet, cloud, command):
    assert billet.ok(command.format("shop")).err == ""
    cloud.hypervisors(h={})
    cloud.select(server(1, project_id="0" * 32), owner="cinder")
    assert "project 'bank' is not an id" in billet.ok(command.format("bank")).err
    assert billet.ok(command.format("a" * 32)).err == ""


def test_tables_have_nodes_names_in_natural_order_and_other_formats_keep_uuids(billet):
    def first_cells(command):
        return [line.split()[0] for line in billet.ok(command).lines[1:] if line]

    assert first_cells("host list") == ["node2", "node10", "san@a#p"]
    assert first_cells("aggregate list") == first_cells("topology show")[:2] == ["rack2", "rack10"]
    assert first_cells("capacity --baremetal gold --by rack")[:2] == ["rack2", "rack10"]
    select = "select --baremetal gold --consumer a --group web --force-host node2"
    assert billet.ok(select).lines[1] == "a node2 baremetal"
    assert billet.ok(f"{select} -f value").lines == [f"a {UUIDS[2]} baremetal"]
    assert billet.ok("group show web").lines[-1] == "a node2 held"
    assert billet.ok("host list -f value -c name").lines[:2] == [UUIDS[10], UUIDS[2]]


def test_numbers_get_columns_of_their_own(billet):
    billet.ok("select --volume 30 --consumer v")
    assert billet.ok("host list -f csv --numbers -c kind -c free").lines == [
        "kind,free CUSTOM_GOLD,free of CUSTOM_GOLD,free DISK_GB,free of DISK_GB",
        "baremetal,1,1,,",
        "baremetal,1,1,,",
        "volume,,,70,1000",
    ]
    claims = billet.ok("claim list -f csv --numbers -c resources -c lapses_in")
    assert claims.lines == ["resources DISK_GB,lapses in seconds", "30,900"]
    assert billet.ok("topology show -f csv --numbers").lines[:2] == [
        "rack,state,up,up of,nodes free,nodes total,volume GB free,volume GB total",
        "rack2,enabled,1,1,1,1,,",
    ]


def test_a_refusal_is_json_on_standard_output(billet):
    done = billet("select --volume 500 -f json")
    error = json.loads(done.out)["error"]
    assert (done.status, error["type"], error["code"]) == (1, "NoValidHost", "no_capacity")
    assert error["explanation"]["items"][0]["rejected"] == {"CapacityFilter": 1}
    assert error["message"] in done.err
    assert json.loads(billet("claim show x -f json").out)["error"]["type"] == "NotFound"
