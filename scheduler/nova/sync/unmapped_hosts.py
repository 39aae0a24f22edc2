"""Warns of compute hosts that no cell mapping names yet. Nova cannot build on those."""

from scheduler.common.faults import Faults
from scheduler.model.errors import Unavailable
from scheduler.model.text import counted, some
from scheduler.nova.cells.cells import Cells
from scheduler.nova.sync.hypervisors import HypervisorListing
from scheduler.rest.placement_client import Placement, Refused

CHECK = "nova_hosts"
_CURE = (
    "Run nova-manage cell_v2 discover_hosts, or enable billet-discover-hosts.timer to have that "
    "done every minute."
)


class UnmappedHosts:
    def __init__(self, faults: Faults, cells: Cells, placement: Placement) -> None:
        self._check = faults.check(CHECK, warning=True)
        self._cells = cells
        self._placement = placement

    def update(self, listing: HypervisorListing | None) -> None:
        """The warning stays as it is while the answer cannot be known."""
        cure = _CURE
        if self._cells.mapped_hosts is not None:
            names = self._cells.unmapped_hosts()
        elif listing is None or listing.away:
            return
        else:
            # Nova's API leaves out an unmapped host, but its node registers with Placement.
            listed = {hypervisor["id"] for hypervisor in listing.hypervisors}
            try:
                nodes = self._placement.providers(required="COMPUTE_NODE")
            except (Unavailable, Refused):
                return  # The loop that reads Placement reports this.
            names = sorted(node.name for node in nodes if node.uuid not in listed)
            cure += " If the host is gone for good, delete its provider from Placement."
        if names:
            self._check.fail(
                f"Nova has {counted(len(names), 'unmapped host')}: {some(names)}", cure
            )
        else:
            self._check.clear()
