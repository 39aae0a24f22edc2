"""The resource tracker: keeps a provider in Placement for each host that an agent publishes."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial

from scheduler.agent.tracker.provider import DesiredProvider, ProviderEditor
from scheduler.model.text import printable
from scheduler.rest import names
from scheduler.rest.placement_client import Placement, Refused

LOG = logging.getLogger(__name__)

ATTEMPTS = 5
# Publishing a large fleet takes minutes. Stopping early lets a newer listing take over.
PASS_SECONDS = 20


class ResourceTracker:
    def __init__(self, placement: Placement, agent: str, removal_delay: float) -> None:
        self._placement = placement
        self._mark = names.aggregate(names.AGENT_MARK, agent)
        self._removal_delay = removal_delay
        # What each listed provider was last brought to, and its generation then. Every edit
        # raises the generation, so one listing shows which providers need another look.
        self._settled: dict[str, tuple[DesiredProvider, int | None]] = {}
        self._gone_since: dict[str, float] = {}
        self._complaints: dict[str, str] = {}

    def sync(self, wanted: Mapping[str, DesiredProvider], withdrawn: Collection[str] = ()) -> None:
        """Make Placement agree with a complete listing, given by provider UUID.

        ``withdrawn`` are pools that are still there, but are no longer to be published.
        """
        now = time.monotonic()
        own = {p.uuid: p.generation for p in self._placement.providers(member_of=self._mark)}
        generations = own
        if not wanted.keys() <= own.keys():
            generations = self._placement.generations()
        self._settled = {uuid: was for uuid, was in self._settled.items() if uuid in wanted}
        self._gone_since = {u: self._gone_since.get(u, now) for u in own.keys() - wanted.keys()}

        stale = [
            uuid
            for uuid, want in wanted.items()
            if uuid not in generations or self._settled.get(uuid) != (want, generations[uuid])
        ]
        stale.sort(key=lambda uuid: uuid not in self._settled)  # changes before first looks
        work = {u: partial(self._keep, u, wanted[u], u in generations) for u in stale}
        work |= {u: partial(self._retire, u, u in withdrawn) for u in self._gone_since}
        self._complaints = {u: text for u, text in self._complaints.items() if u in work}
        # Those that failed before go last, where they cannot use up the pass.
        for uuid in sorted(work, key=self._complaints.__contains__):
            self._attempt(uuid, work[uuid])
            if time.monotonic() > now + PASS_SECONDS:
                break

    def _attempt(self, uuid: str, action: Callable[[], None]) -> None:
        """One provider's trouble is logged once, and does not hold up the others."""
        for _ in range(ATTEMPTS):
            try:
                action()
            except Refused as refusal:
                if refusal.lost_race:
                    continue
                if self._complaints.get(uuid) != refusal.detail:
                    LOG.warning("Cannot update provider %s: %s", uuid, refusal)
                self._complaints[uuid] = refusal.detail
            return

    def _keep(self, uuid: str, wanted: DesiredProvider, listed: bool) -> None:
        if not listed:
            self._create(uuid, wanted.name)
        provider = ProviderEditor(self._placement, uuid, self._mark)
        if provider.is_novas:
            provider.leave()
            self._settled[uuid] = wanted, provider.generation
            return
        # Only a newly listed host is taken from other agents. If one of them still lists it, it
        # adds its mark again and leaves ours, so the two do not write in turn for ever.
        provider.apply(wanted, take_over=not provider.is_marked and uuid not in self._settled)
        # An old class stays while it is in use, and its release raises no generation.
        done = provider.has_inventories(wanted)
        self._settled[uuid] = wanted, provider.generation if done else None

    def _create(self, uuid: str, name: str) -> None:
        try:
            self._placement.request("POST", "/resource_providers", {"uuid": uuid, "name": name})
            LOG.info("Created provider %s", printable(name))
        except Refused:
            if not self._placement.providers(uuid=uuid):
                raise

    def _retire(self, uuid: str, withdrawn: bool) -> None:
        provider = ProviderEditor(self._placement, uuid, self._mark)
        if not provider.is_marked:
            return
        if provider.other_agents or provider.is_novas:
            provider.leave()
            return
        provider.reserve()
        if withdrawn:
            # Schedulers then place volumes there by the ledger alone, and drop their allocations.
            provider.stop_sharing()
        due = time.monotonic() >= self._gone_since[uuid] + self._removal_delay
        if due and provider.delete_if_unused():
            LOG.info("Removed provider %s, whose host is gone", uuid)
