"""From one of Nova's requests to an item, and from the item to nodes. This writes nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.nova import releases
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import AgentHosts, NovaFleet, ServerDestination, StaleHosts
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.translate import flavors, group_names, prefilters, scope
from scheduler.nova.translate.destinations import destination
from scheduler.nova.translate.flavors import Unsupported
from scheduler.nova.translate.request import RequestSpec

# Given an item, this returns a host and its alternates for each server, or raises NoValidHost.
# Whether it also claims the hosts is not the decider's concern.
SelectHosts = Callable[[Document], list[Document]]


class Decider:
    """Decides for one request. ``constraints`` are the item's image, groups and tenant groups."""

    def __init__(
        self, spec: RequestSpec, settings: Any, scheduler: SchedulerAPI, apis: Apis
    ) -> None:
        self._spec = spec
        self._chosen_as = spec  # This is the form of the request that ``choose`` last placed.
        self._settings = settings
        self._scheduler = scheduler
        self._apis = apis
        self._network_conditions: list[scope.Condition] = []
        self._failures: Counter[str] = Counter()
        # Whether Nova has been read since the request came, so that no zone can be too new to know.
        self.has_fresh_reading = False

    def prepare(self, fleet: NovaFleet) -> None:
        """Refuse a request that Billet cannot honour, and look up the request's networks."""
        spec = self._spec
        if not (spec.is_boot or spec.cell or fleet.knows_cells):
            raise Unsupported("a move to a host whose cell is not known")
        spec.item(fleet)
        self._network_conditions = list(prefilters.networks(spec, self._apis, self._settings))

    def choose(
        self,
        fleet: NovaFleet,
        agent_hosts: Mapping[str, AgentHosts],
        constraints: Document,
        select: SelectHosts,
    ) -> list[Document]:
        """Make the item, confine it to the hosts that Nova allows, and pass it to ``select``."""
        self._chosen_as = self._spec
        try:
            return self._choose(fleet, agent_hosts, constraints, select, [])
        except NoValidHost as refusal:
            fallback = self._spec.without_pcpus()
            if fallback is None or self._settings.disable_fallback_pcpu_query:
                raise
            if not any(node.pins_vcpus for node in fleet.nodes.values()):
                raise
            first_refusal = refusal
        self._chosen_as = fallback
        try:
            return self._choose(fleet, agent_hosts, constraints, select, [lambda n: n.pins_vcpus])
        except NoValidHost:
            if fleet.offers("PCPU"):
                raise first_refusal from None
            raise

    def _choose(
        self,
        fleet: NovaFleet,
        agent_hosts: Mapping[str, AgentHosts],
        constraints: Document,
        select: SelectHosts,
        required: list[scope.Condition],
    ) -> list[Document]:
        spec = self._chosen_as
        item = spec.item(fleet) | constraints
        item["traits"] = sorted({*item["traits"], *prefilters.traits(spec, self._settings)})
        if any(trait.startswith(releases.TPM) for trait in item["traits"]):
            implied = fleet.unreported_traits - spec.resource_request.traits
            item["traits"] = [trait for trait in item["traits"] if trait not in implied]
        zone = item.get("availability_zone")
        if zone and self._ignores_zone(fleet, zone):
            del item["availability_zone"]
        elif zone == self._settings.default_availability_zone and spec.enabled_filters is not None:
            # In Billet, a host that is in no zone's aggregate has the default zone too.
            required.append(scope.in_aggregates_of_zone(fleet, str(zone)))
        kind = item["kind"]
        from_agents = agent_hosts[kind]
        stats_known = kind == "compute" or from_agents.usable or fleet.has_rows
        if (
            not stats_known
            and spec.applies("ComputeCapabilitiesFilter")
            and flavors.needs_node_stats(flavors.capabilities(spec.flavor, spec.properties, kind))
        ):
            raise Unsupported(flavors.NODE_CAPABILITIES)

        # After one failure a host is read again, and may still have room for part of a batch.
        failed_twice = {host for host, failures in self._failures.items() if failures > 1}
        unusable = from_agents.unusable | failed_twice
        required += [*scope.conditions(spec, fleet), *self._network_conditions]
        required += prefilters.tenant(spec, fleet, self._settings)
        required += prefilters.isolated_aggregates(spec, fleet, self._settings)
        if from_agents.usable and "availability_zone" in item:
            # An agent does not report Nova's zones, so the zone becomes a list of hosts.
            del item["availability_zone"]
            required.append(lambda node: node.zone == zone)

        def select_within(conditions: list[scope.Condition]) -> list[Document]:
            hints = item["hints"] | scope.hints(fleet, kind, conditions, unusable)
            return select(item | {"hints": hints})

        # With nova.conf, CrossCellWeigher decides whether a server that may leave its cell does.
        if spec.cell and fleet.knows_cells and "prefer_cell" not in item.get("scheduler_hints", ()):
            try:
                return select_within([*required, lambda node: node.cell == spec.cell])
            except NoValidHost:
                if not spec.destination.get("allow_cross_cell_move"):
                    raise
        return select_within(required)

    def _ignores_zone(self, fleet: NovaFleet, zone: str) -> bool:
        """Nova confines a request only to a zone's aggregates, and not at all if it has none."""
        if zone in fleet.zones:
            return False
        if zone == self._settings.default_availability_zone:
            return True
        return self._spec.enabled_filters is not None and self.has_fresh_reading

    def destinations(
        self, fleet: NovaFleet, selections: list[Document], constraints: Document
    ) -> list[list[ServerDestination]]:
        """Each chosen node, then the alternates that Nova's conductor can take without asking."""
        if unknown := {selection["host"] for selection in selections} - fleet.nodes.keys():
            raise StaleHosts(unknown, "Nova has no such host")
        groups = [*constraints["groups"], *constraints["tenant_groups"]]
        safe = self._scheduler.safe_alternates(group_names.unchecked_by_nova(groups), selections)
        choices = []
        for selection, names in zip(selections, safe, strict=True):
            chosen = fleet.nodes[selection["host"]]
            taken = {chosen.name: selection.get("parts_taken")}
            taken |= selection.get("alternates_parts") or {}
            alternates = [fleet.nodes[name] for name in names if name in fleet.nodes]
            nodes = [chosen, *(node for node in alternates if node.cell == chosen.cell)]
            choices.append([destination(self._chosen_as, n, taken.get(n.name)) for n in nodes])
        return choices

    def may_count_twice(self, fleet: NovaFleet) -> bool:
        """Whether a host's row and a claim may both count parts such as the request needs."""
        if not (self._spec.fits_numa or self._spec.fits_pci):
            return False
        return any(node.row.servers.uncertain for node in fleet.nodes.values() if node.row)

    def count_failure(self, hosts: Iterable[str]) -> None:
        """Note that these hosts were chosen, and then could not take the servers."""
        self._failures.update(hosts)
