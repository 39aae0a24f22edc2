"""``billet nova check``, on a Nova and a Placement in memory."""

import contextlib
import json

import pytest

from scheduler.cli.checks import read_written_options
from scheduler.ledger.opening import open_url
from scheduler.model.errors import BadInput
from scheduler.nova import apis
from scheduler.rpc.transport import EMBEDDED_URL
from tests.support.commands import Billet
from tests.support.fake_cloud import FakeCloud
from tests.support.fake_placement import ApiError
from tests.support.nova_builders import pci_requests, spec_obj
from tests.support.nova_in_memory import numa_topology, pci_stats
from tests.support.simulated import Simulated

FOLLOWING = "config_files = nova.conf"


@pytest.fixture
def nova(monkeypatch, tmp_path):
    cloud = FakeCloud()
    monkeypatch.setattr(apis, "connect", lambda conf: cloud.apis)
    monkeypatch.chdir(tmp_path)
    return cloud


@pytest.fixture
def run(nova, tmp_path):
    """``run(nova_conf, own)`` runs the command with that text in nova.conf, and in ``[nova]``."""

    def with_files(nova_conf="", own="", arguments="-f json"):
        (tmp_path / "nova.conf").write_text(
            f"[DEFAULT]\ntransport_url = {EMBEDDED_URL}\n{nova_conf}"
        )
        common = f"[DEFAULT]\ntransport_url = {EMBEDDED_URL}\nstate_path = {tmp_path}"
        (tmp_path / "billet.conf").write_text(f"{common}\n[nova]\n{own}")
        return Billet("--config-file=billet.conf")(f"nova check --nova-conf nova.conf {arguments}")

    return with_files


@pytest.fixture
def check(run):
    """As ``run``, giving each finding's problem by its name."""

    def findings(*files):
        done = run(*files)
        assert done.out, done.err
        rows = json.loads(done.out)
        assert done.status == bool(rows)
        assert all(row["cure"].endswith(".") for row in rows)
        return {row["name"]: row["problem"] for row in rows}

    return findings


@pytest.mark.parametrize("own", ["", FOLLOWING])
def test_a_plain_cloud_passes_and_is_not_changed(nova, check, own):
    nova.add_flavor("small", ssd="true")
    nova.add_flavor("too large for both", vcpus=9)
    server = nova.add_server("a")

    assert check("", own) == {}
    # The one write names no consumer, and only shows whether policy allows it.
    assert [entry for entry in nova.placement_adapter.requests if entry[0] != "GET"] == [
        ("POST", "/allocations")
    ]
    assert list(nova.placement.allocations(server)) == [nova.providers["a"]]


def test_what_neither_would_place_is_told_and_is_no_finding(nova, run):
    nova.add_flavor("small")
    nova.add_flavor("vast", vcpus=9)
    nova.add_server("a", vcpus=1)
    stuck = nova.add_server("b", vcpus=2)
    nova.disabled.add("a")

    done = run("", FOLLOWING)
    assert done.status == 0
    assert "Nova would refuse 1 flavor too: vast. It cannot boot: no_capacity: needs 9" in done.err
    assert f"Nova would refuse 1 server too: {stuck} (server). It cannot move" in done.err


def test_a_fleet_that_was_not_read_does_not_pass(nova, check):
    nova.add_server("a")
    del nova.providers["a"]
    assert check("", FOLLOWING) == {"a": "has 1 server, but Billet did not find it"}
    nova.servers.clear()
    nova.providers.clear()
    assert check("", FOLLOWING) == {"all": "Billet found none, so nothing could be placed"}


def test_metadata_that_only_billet_would_read(nova, check, run):
    nova.add_flavor("small")
    nova.add_aggregate("b", availability_zone="east", filter_tenant_id="red")
    stuck = nova.add_server("a")

    found = check()
    assert found.keys() == {"small", f"{stuck} (server)"}
    assert found["small"].startswith("can boot in zone east only under Nova: no_match")
    assert "Cure: Set [nova] config_files" in run(arguments="").out
    assert check("", FOLLOWING) == {}
    assert check("[filter_scheduler]\nenabled_filters = AggregateMultiTenancyIsolation") == {}


def test_a_full_cloud_does_not_hide_a_rule(nova, check):
    nova.add_flavor("small")
    nova.add_aggregate("ab", filter_tenant_id="red")
    for host in "ab":
        nova.add_server(host, vcpus=8)
    assert check()["small"].startswith("could boot only under Nova, once there is room")


def test_the_rules_in_the_ledger_count_for_billet_alone(nova, check, tmp_path):
    stuck, _ = nova.add_server("a"), nova.add_server("b")
    with contextlib.closing(open_url(f"sqlite:///{tmp_path}/ledger.sqlite")) as ledger:
        scheduler = Simulated(ledger)
        scheduler.hypervisors(b={})
        scheduler.set_host(name="b", enabled=False, reason="fan")
        entry = scheduler.manager.position

        found = check("", FOLLOWING)
        scheduler.manager.tick()
        assert scheduler.manager.position == entry
    assert list(found) == [f"{stuck} (server)"]
    assert "b, is disabled (fan)" in found[f"{stuck} (server)"]


def test_servers_that_are_alike_cost_no_request_each(nova, check):
    for number in range(12):
        nova.add_server("ab"[number % 2], vcpus=1)
    assert check("", FOLLOWING) == {}
    assert not [path for path in nova.paths if path.count("-") == 4]


def test_flavors_that_need_more_than_the_api_shows(nova, check):
    nova.add_flavor("numa", **{"hw:numa_nodes": "2"})
    nova.add_flavor("row", **{"capabilities:vcpus_total": ">= 2"})
    nova.add_flavor("unscoped", ssd="true")

    found = check("[filter_scheduler]\nenabled_filters = AggregateInstanceExtraSpecsFilter")
    assert found == {
        "numa": "cannot boot: hw:numa_nodes asks for a NUMA topology",
        "row": "cannot boot: the request asks for a host attribute that Nova's API does not show",
        "unscoped": "ssd would not be matched against aggregates",
    }


def test_without_the_databases_a_pinned_server_cannot_move(nova, run):
    server = nova.add_server("a", **{"hw:numa_nodes": "1"})
    (found,) = json.loads(run().out)
    assert found["name"] == f"{server} (server)"
    assert found["problem"].endswith("asks for a NUMA topology")
    assert found["cure"].startswith("Let Billet read the cells' databases")


class TestWithParts:
    """``c`` cannot pin four CPUs in one cell. ``b`` has the one card, and is disabled."""

    @pytest.fixture
    def nova(self, monkeypatch, tmp_path):
        cloud = FakeCloud("", tmp_path)
        for name, cells, cards in [("a", [4], 0), ("b", [4], 1), ("c", [2, 2], 0)]:
            parts = {"numa_topology": numa_topology(*cells), "pci_stats": pci_stats((cards, {}))}
            cloud.add_host(name, {"PCPU": 4}, **parts)
        with contextlib.closing(open_url(f"sqlite:///{tmp_path}/ledger.sqlite")) as ledger:
            scheduler = Simulated(ledger)
            scheduler.hypervisors(b={})
            scheduler.set_host(name="b", enabled=False, reason="fan")
        monkeypatch.setattr(apis, "connect", lambda conf: cloud.apis)
        monkeypatch.chdir(tmp_path)
        return cloud

    @pytest.fixture
    def nova_conf(self, nova):
        return f"""
[api_database]
connection = {nova.api_database.url}
[filter_scheduler]
enabled_filters = NUMATopologyFilter,PciPassthroughFilter
[pci]
alias = {{"name": "card", "vendor_id": "8086"}}
"""

    def test_flavors_and_servers_are_tried_with_them(self, nova, check, nova_conf):
        pinned = {"hw:cpu_policy": "dedicated"}
        nova.add_flavor("one cell", 4, **pinned)
        nova.add_flavor("two cells", 4, **pinned, **{"hw:numa_nodes": "2"})
        nova.add_flavor("card", **{"pci_passthrough:alias": "card:1"})
        nova.add_flavor("too many cards for both", **{"pci_passthrough:alias": "card:2"})
        assert check(nova_conf, FOLLOWING).keys() == {"card"}

        # Its port has the device, so only the request that Nova has saved shows it.
        with_port, _ = nova.add_server("c"), nova.add_server("c")
        saved = pci_requests({"vendor_id": "8086"})
        saved["nova_object.data"]["requests"][0]["nova_object.name"] = "InstancePCIRequest"
        nova.api_database.insert(
            "request_specs", instance_uuid=with_port, spec=spec_obj(pci_requests=saved)
        )
        large = nova.add_server("a", 4, **pinned)
        nova.cell.save("a", numa_topology=numa_topology(4, pinned=4))
        assert check(nova_conf, FOLLOWING).keys() == {
            "card",
            "one cell",
            *(f"{server} (server)" for server in (with_port, large)),
        }

    @pytest.mark.parametrize(
        ("specs", "reason"),
        [
            ({"pci_passthrough:alias": "gpu:1"}, "[pci] alias does not define gpu"),
            ({"hw:numa_nodes": "3"}, "hw:numa_nodes is out of range"),
            ({"hw:mem_page_size": "vast"}, "vast"),
        ],
    )
    def test_it_says_which_flavor_was_tried_without(self, nova, run, nova_conf, specs, reason):
        nova.add_flavor("odd", **specs)
        done = run(nova_conf, FOLLOWING)
        assert (done.status, json.loads(done.out)) == (0, [])
        assert reason in done.err.partition("odd was tried without NUMA cells and devices")[2]

    def test_hosts_would_go_down_sooner_than_in_nova(self, nova, check, nova_conf):
        patient, name = f"service_down_time = 3600\n{nova_conf}", "[DEFAULT] service_down_time"
        found = check(patient, f"api_database = {nova.api_database.url}")
        assert found[name] == "is 3600 in Nova, but 60 in Billet"
        assert name not in check(patient, FOLLOWING)

    def test_a_table_that_cannot_be_read(self, nova, check, nova_conf):
        nova.add_server("a")
        nova.api_database.execute("DROP TABLE request_specs")
        assert check(nova_conf, FOLLOWING).keys() == {"request_specs"}


OPTIONS = """
[scheduler]
workers = 4
max_attempts = 5
image_metadata_prefilter = True
discover_hosts_in_cells_interval = 300
[filter_scheduler]
enabled_filters = ComputeFilter,IoOpsFilter,NumInstancesFilter,SiteFilter
ram_weight_multiplier = -1
cpu_weight_multiplier = 1.0
site_threshold = 3
image_properties_default_architecture = aarch64
[upgrade_levels]
scheduler = 4.0
"""


def test_each_option_that_is_set_and_not_honoured(check):
    always = {
        "SiteFilter",
        "[filter_scheduler] site_threshold",
        "[scheduler] discover_hosts_in_cells_interval",
        "[upgrade_levels] scheduler",
    }
    assert check(OPTIONS).keys() == always | {
        "IoOpsFilter",
        "[filter_scheduler] max_instances_per_host",
        "[filter_scheduler] ram_weight_multiplier",
        "[filter_scheduler] image_properties_default_architecture",
        "[scheduler] max_attempts",
        "[scheduler] image_metadata_prefilter",
    }
    assert check(OPTIONS, FOLLOWING).keys() == always
    waived = "waived = SiteFilter, site_threshold, discover_hosts_in_cells_interval"
    assert check(OPTIONS, f"{FOLLOWING}\n{waived}\nmax_attempts = 2") == {
        "[scheduler] max_attempts": "is 5 in Nova, but 2 in Billet",
        "[upgrade_levels] scheduler": "is 4.0, and Billet cannot read calls of that version",
    }


@pytest.mark.parametrize(("cap", "found"), [("4.4", True), ("pike", True), ("4.5", False)])
def test_a_cap_on_the_version_of_calls(check, cap, found):
    assert bool(check(f"[upgrade_levels]\nscheduler = {cap}", FOLLOWING)) == found


def test_isolated_aggregates_that_only_billet_would_enforce(check):
    option = "enable_isolated_aggregate_filtering"
    assert check("", f"{FOLLOWING}\n{option} = true").keys() == {f"[scheduler] {option}"}


def test_queue_settings_that_differ_are_found_without_a_broker(check):
    url = "rabbit://nova:secret@127.0.0.1:1"
    found = check(f"transport_url = {url}/cell", f"transport_url = {url}/?rabbit_quorum_queue=true")
    assert found == {
        "transport_url": "has the virtual host cell in nova.conf, but / in Billet",
        "rabbit_quorum_queue": "is False in nova.conf, but True in Billet",
    }


def test_every_missing_permission_is_listed_at_once(nova, check):
    def read_only(method, path):
        if method != "GET" or path.endswith("/traits"):
            raise ApiError(403, "policy forbids it")

    nova.forbidden = {"/os-aggregates", "/os-migrations"}
    nova.placement_adapter.before = read_only
    reads = {"Nova: list aggregates", "Placement: read a provider's traits"}
    assert check().keys() == reads | {"Placement: write allocations"}
    assert check("", "shadow = true").keys() == reads | {"Nova: list migrations"}


def test_hosts_that_would_not_be_used(nova, check):
    nova.add_aggregate("a", max_instances_per_host="many")
    found = check("", "cells = a:11111111-1111-4111-8111-111111111111")
    assert found.keys() == {"aggregate-0", "b"}


def test_later_files_win(tmp_path):
    (tmp_path / "1").write_bytes(b"\xef\xbb\xbf[DEFAULT]\r\na = 1\r\nb = 1\r\nb = '2'\r\n")
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "2.conf").write_text("[DEFAULT]\na = 3\n")
    found = read_written_options([tmp_path / "1", tmp_path / "d"])
    assert found == {"default": {"a": "3", "b": "2"}}


@pytest.mark.parametrize("text", ["[database]\nsecret\n", "\npassword = secret\n"])
def test_a_broken_line_is_named_but_not_shown(tmp_path, text):
    (tmp_path / "nova.conf").write_text(text)
    with pytest.raises(BadInput, match=r"nova\.conf, line 2") as raised:
        read_written_options([tmp_path / "nova.conf"])
    assert "secret" not in str(raised.value)
