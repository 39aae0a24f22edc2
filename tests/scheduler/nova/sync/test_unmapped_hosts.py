from unittest import mock

from scheduler.common.faults import Faults
from scheduler.nova.sync.hypervisors import HypervisorListing
from scheduler.nova.sync.unmapped_hosts import UnmappedHosts
from scheduler.rest.placement_client import Provider
from tests.support.nova_builders import hypervisor


def test_the_databases_name_them_until_they_are_mapped():
    faults, cells = Faults(), mock.Mock(mapped_hosts={"a"})
    unmapped = UnmappedHosts(faults, cells, placement=None)
    cells.unmapped_hosts.return_value = ["b", "c"]
    unmapped.update(None)
    (fault,) = faults.current()
    assert (fault.problem, fault.warning) == ("Nova has 2 unmapped hosts: b, c", True)
    assert "nova-manage cell_v2 discover_hosts" in fault.cure

    cells.unmapped_hosts.return_value = []
    unmapped.update(None)
    assert faults.current() == []


def test_without_them_placement_does_unless_a_cell_is_away():
    faults, placement = Faults(), mock.Mock()
    placement.providers.return_value = [Provider(f"uuid-{name}", name, 1) for name in "ab"]
    unmapped = UnmappedHosts(faults, mock.Mock(mapped_hosts=None), placement)
    unmapped.update(HypervisorListing([hypervisor("a")], away=frozenset("a")))
    assert faults.current() == []
    unmapped.update(HypervisorListing([hypervisor("a")]))
    assert [fault.problem for fault in faults.current()] == ["Nova has 1 unmapped host: b"]
