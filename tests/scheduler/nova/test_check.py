import pytest

from scheduler.cli.nova import read_nova_conf
from scheduler.model.errors import BadInput
from scheduler.nova import check, options
from scheduler.nova.records import HostAggregate
from tests.support.nova_builders import GOLD, fleet, hypervisor, settings


def flavor_problems(specs, nova_conf=None):
    listed = {"name": "f", "vcpus": 1, "ram": 512, "disk": 1, "swap": "", "extra_specs": specs}
    return [finding.problem for finding in check.flavors([listed], fleet(), nova_conf or {})]


def test_a_stock_configuration_and_plain_flavors_are_fine():
    assert not list(check.configuration({}, settings(), None))
    assert (
        flavor_problems({"hw:cpu_policy": "shared", "ssd": "true"}) == flavor_problems(GOLD) == []
    )


def test_each_extra_spec_that_falls_outside_is_named():
    assert flavor_problems({"hw:numa_nodes": "2", "pci_passthrough:alias": "gpu:1"}) == [
        "is refused: hw:numa_nodes asks for a NUMA topology",
        "is refused: pci_passthrough:alias asks for PCI devices",
    ]
    assert "unless a bare metal agent" in flavor_problems(GOLD | {"cpu_arch": "x86_64"})[0]


def test_an_unscoped_spec_matters_where_nova_matches_it_against_aggregates():
    nova_conf = {"filter_scheduler": {"enabled_filters": "AggregateInstanceExtraSpecsFilter"}}
    assert flavor_problems({"ssd": "true"}, nova_conf)[0].startswith("ssd is not matched")


def test_options_that_billet_lacks_or_sets_otherwise():
    scheduler = {
        "image_metadata_prefilter": "True",
        "query_placement_for_routed_network_aggregates": "false",
        "discover_hosts_in_cells_interval": "300",
        "limit_tenants_to_placement_aggregate": "yes",
        "max_attempts": "5",
    }
    findings = check.configuration({"scheduler": scheduler}, settings(max_attempts=5), None)
    assert [finding.name.removeprefix("[scheduler] ") for finding in findings] == [
        "discover_hosts_in_cells_interval",
        "image_metadata_prefilter",
        "limit_tenants_to_placement_aggregate",
    ]


@pytest.mark.parametrize("name", options.PREFILTERS)
def test_a_request_filter_that_is_on_in_both_is_fine(name):
    nova_conf = {"scheduler": {name: "true"}}
    assert not list(check.configuration(nova_conf, settings(**{name: True}), None))


def test_a_cap_on_servers_must_be_carried_over():
    nova_conf = {"filter_scheduler": {"enabled_filters": "NumInstancesFilter"}}
    (finding,) = check.configuration(nova_conf, settings(), None)
    assert "max_instances_per_host = 50" in finding.problem
    assert not list(check.configuration(nova_conf, settings(), 50))


def test_a_host_that_the_cell_map_misses():
    hypervisors = [hypervisor("a1"), hypervisor("b1")]
    assert [finding.name for finding in check.hosts(hypervisors, {"a*": "cell"})] == ["b1"]
    assert not list(check.hosts(hypervisors, {}))


def test_an_aggregate_that_cannot_be_copied():
    listed = [HostAggregate("u", cap, frozenset(), {"max_instances_per_host": cap}) for cap in "1x"]
    assert [finding.name for finding in check.aggregates(listed)] == ["x"]


def test_later_files_win(tmp_path):
    (tmp_path / "1").write_bytes(b"\xef\xbb\xbf[DEFAULT]\r\na = 1\r\nb = 1\r\nb = '2'\r\n")
    (tmp_path / "2").write_text("[DEFAULT]\na = 3\n")
    assert read_nova_conf([tmp_path / "1", tmp_path / "2"]) == {"default": {"a": "3", "b": "2"}}


@pytest.mark.parametrize("text", ["[database]\nsecret\n", "\npassword = secret\n"])
def test_a_broken_line_is_named_but_not_shown(tmp_path, text):
    (tmp_path / "nova.conf").write_text(text)
    with pytest.raises(BadInput, match=r"nova\.conf, line 2") as raised:
        read_nova_conf([tmp_path / "nova.conf"])
    assert "secret" not in str(raised.value)
