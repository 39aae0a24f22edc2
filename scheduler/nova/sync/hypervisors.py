"""Which nodes Nova has, and which of them are up, even while a cell's database is away.

Nova's listing of hypervisors fails whole if any one cell does not answer. Its listing of services
does not, and gives the hosts of that cell the status UNKNOWN. So during an outage the nodes are
those that were known before, and their states are those of their services.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from scheduler.common.conf_check import safe_message
from scheduler.common.faults import HealthCheck
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import counted, some
from scheduler.nova.apis import Apis, is_about_credentials
from scheduler.nova.cells.cells import Cells
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.rest.placement_client import Provider

_UNKNOWN = "UNKNOWN"
_BRING_BACK = "Bring that database back. The other cells are served meanwhile."
_CHECK_LISTING = "See nova-api's log, or raise [nova] timeout if it is only slow."


class HypervisorListing(NamedTuple):
    hypervisors: list[Document]
    away: frozenset[str] = frozenset()  # These nodes, by name, are in a cell that is away.
    has_every_cell: bool = True  # A cell can be away without any of its nodes being known.


class HypervisorLister:
    """``read`` runs in a loop of its own, and ``latest`` may be called from any thread."""

    def __init__(
        self, settings: Any, scheduler: SchedulerAPI, apis: Apis, cells: Cells, check: HealthCheck
    ) -> None:
        self._settings = settings
        self._scheduler = scheduler
        self._apis = apis
        self._cells = cells
        self._check = check
        self._latest: HypervisorListing | None = None
        self._known: dict[str, Document] = {}  # The keys are the nodes' UUIDs.
        self._has_listed = False  # Nova has given a whole listing since this scheduler started.
        self._cell_is_away = False
        self._failed_cells: set[str] = set()

    @property
    def has_listing(self) -> bool:
        return self._latest is not None or self._databases_will_do()

    @property
    def last_read(self) -> HypervisorListing | None:
        """What ``read`` last found. Unlike ``latest``, this costs nothing."""
        return self._latest

    def latest(self, with_unmapped: bool = False) -> HypervisorListing | None:
        """None if Nova has not been read yet, or could not be the last time."""
        if not self._databases_will_do():
            return self._latest
        states = self._cells.states().values()
        away = [state for state in states if state.away]
        names = (n.hypervisor_hostname for state in away for n in state.contents.nodes.values())
        return HypervisorListing(self._cells.hypervisors(with_unmapped), frozenset(names), not away)

    def read(self) -> None:
        self._note_failed_databases()
        if self._databases_will_do():
            self._latest = self.latest()
            self._check.clear("hypervisors")
            return
        try:
            self._latest = self._from_api()
        except Exception:
            self._latest = None  # An old listing must not be reported as current.
            raise

    def _databases_will_do(self) -> bool:
        return self._cells.lists_hypervisors and self._cells.mapped_hosts is not None

    def _note_failed_databases(self) -> None:
        errors = {f"Cell {s.name}": s.error for s in self._cells.states().values() if s.error}
        if self._cells.api_error:
            errors["Nova's API database"] = self._cells.api_error
        for subject, error in errors.items():
            self._check.fail(f"{subject} is away: {error}", _BRING_BACK, subject)
        for subject in self._failed_cells - errors.keys():
            self._check.clear(subject)
        self._failed_cells = set(errors)

    def _from_api(self) -> HypervisorListing:
        nova, services = self._apis.nova, None
        # A listing of hypervisors can hang on a cell that is away, and holds a worker of nova-api.
        if self._cell_is_away:
            services = nova.compute_services()
            if _unknown_hosts(services):
                return self._from_services(services)
        try:
            hypervisors = nova.hypervisors()
        except Unavailable as error:
            if is_about_credentials(error):
                raise
            services = services or nova.compute_services()
            if not _unknown_hosts(services):
                self._check.fail(safe_message(error), _CHECK_LISTING, "hypervisors")
            return self._from_services(services)
        self._known = {hypervisor["id"]: hypervisor for hypervisor in hypervisors}
        self._has_listed, self._cell_is_away = True, False
        self._check.clear("hypervisors")
        return HypervisorListing(hypervisors)

    def _from_services(self, services: Mapping[str, Document]) -> HypervisorListing:
        unknown = _unknown_hosts(services)
        self._cell_is_away = bool(unknown)
        left_out = self._add_new_nodes(services) if unknown or not self._has_listed else []
        if unknown:
            problem = f"The database of the cell with {some(unknown)} is away"
            if left_out:
                problem += (
                    f". Until it is back, {counted(len(left_out), 'node')} whose nova-compute is "
                    f"not known cannot be used: {some(left_out)}"
                )
            self._check.fail(problem, _BRING_BACK, "hypervisors")
        hypervisors = [
            hypervisor | {"state": service.get("state", "down"), "status": service["status"]}
            for hypervisor in self._known.values()
            if (service := services.get(hypervisor["service"]["host"]))
        ]
        away = (each["hypervisor_hostname"] for each in hypervisors if each["status"] == _UNKNOWN)
        return HypervisorListing(hypervisors, frozenset(away), not unknown)

    def _add_new_nodes(self, services: Collection[str]) -> list[str]:
        """Learn of the nodes that only Placement shows. Returns those whose service is unknown."""
        listed = self._apis.placement.providers(required="COMPUTE_NODE")
        new = [provider for provider in listed if provider.uuid not in self._known]
        if not new:
            return []
        # The ledger has what any scheduler last reported, which is how a restart loses nothing.
        reported = self._scheduler.capabilities([provider.name for provider in new])
        taken = {hypervisor["service"]["host"] for hypervisor in self._known.values()}
        service_of = match_services(new, reported, services, taken)
        for provider in new:
            if service := service_of.get(provider.uuid):
                facts = reported.get(provider.name, {})
                self._known[provider.uuid] = _hypervisor(provider, service, facts)
        return sorted(provider.name for provider in new if provider.uuid not in service_of)


def match_services(
    providers: Collection[Provider],
    reported: Mapping[str, Document],
    services: Collection[str],
    taken: Collection[str],
) -> dict[str, str]:
    """The service host of each provider, by UUID, where only one can be meant.

    ``taken`` are the services that are known to have other nodes.
    """
    by_short_name = defaultdict(list)
    for service in services:
        by_short_name[_short(service)].append(service)
    found = {}
    for provider in providers:
        alike = by_short_name[_short(provider.name)]
        candidates = [reported.get(provider.name, {}).get("host"), provider.name]
        candidates += alike if len(alike) == 1 else []
        if host := next((name for name in candidates if name in services), None):
            found[provider.uuid] = host
    # An Ironic node's name does not hint at its service. If nothing was known before and only one
    # service is left without nodes, that one has them all.
    ironic = [provider.uuid for provider in providers if _is_ironic(provider)]
    spare = set(services).difference(taken, found.values())
    if len(spare) == 1 and not taken and found.keys().isdisjoint(ironic):
        found |= dict.fromkeys(ironic, spare.pop())
    return found


def _unknown_hosts(services: Mapping[str, Document]) -> list[str]:
    return sorted(host for host, service in services.items() if service["status"] == _UNKNOWN)


def _short(host: str) -> str:
    return host.partition(".")[0].lower()


def _is_ironic(provider: Provider) -> bool:
    return provider.name == provider.uuid


def _hypervisor(provider: Provider, service: str, facts: Document) -> Document:
    """A node as Nova would list it, but for its state. Without ``facts``, its type is empty."""
    return {
        "id": provider.uuid,
        "hypervisor_hostname": provider.name,
        "hypervisor_type": "ironic" if _is_ironic(provider) else facts.get("hypervisor_type", ""),
        "hypervisor_version": facts.get("hypervisor_version", 0),
        "cpu_info": facts.get("cpu_info"),
        "service": {"host": service},
    }
