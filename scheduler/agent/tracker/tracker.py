"""The resource tracker keeps a provider in Placement for each host that an agent publishes."""

import logging
import math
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
        # This has the state and generation of each provider at its last sync. Every edit raises
        # the generation, so one listing shows which providers must be read again.
        self._synced: dict[str, tuple[DesiredProvider, int | None]] = {}
        self._gone_since: dict[str, float] = {}
        self._errors: dict[str, str] = {}  # This has the last error logged for each provider.

    def sync(
        self,
        wanted: Mapping[str, DesiredProvider],
        withdrawn: Collection[str] = (),
        source_is_empty: bool = False,
    ) -> None:
        """Make Placement agree with a complete listing, given by provider UUID.

        ``withdrawn`` are pools that are still there, but are no longer to be published. A source
        that lists nothing is more often broken than empty, so its providers are only reserved.
        """
        now = time.monotonic()
        own = {p.uuid: p.generation for p in self._placement.providers(member_of=self._mark)}
        generations = own
        if not wanted.keys() <= own.keys():
            generations = self._placement.generations()
        self._synced = {uuid: last for uuid, last in self._synced.items() if uuid in wanted}
        if source_is_empty:
            self._gone_since = dict.fromkeys(own, math.inf)
        else:  # The removal delay starts only when the source lists something again.
            self._gone_since = {u: at for u, at in self._gone_since.items() if at < math.inf}
        self._gone_since = {u: self._gone_since.get(u, now) for u in own.keys() - wanted.keys()}

        stale = [
            uuid
            for uuid, want in wanted.items()
            if uuid not in generations or self._synced.get(uuid) != (want, generations[uuid])
        ]
        # Providers that are known to have changed go before those that have never been read.
        stale.sort(key=lambda uuid: uuid not in self._synced)
        work = {u: partial(self._update, u, wanted[u], u in generations) for u in stale}
        work |= {u: partial(self._retire, u, u in withdrawn) for u in self._gone_since}
        self._errors = {u: text for u, text in self._errors.items() if u in work}
        # Providers that failed before go last, where they cannot use up the pass's time.
        for uuid in sorted(work, key=self._errors.__contains__):
            self._attempt(uuid, work[uuid])
            if time.monotonic() > now + PASS_SECONDS:
                break

    def _attempt(self, uuid: str, action: Callable[[], None]) -> None:
        """Retry on a generation conflict. Log any other refusal once, and carry on."""
        for _ in range(ATTEMPTS):
            try:
                action()
            except Refused as refusal:
                if refusal.lost_race:
                    continue
                if self._errors.get(uuid) != refusal.detail:
                    LOG.warning("Cannot update provider %s: %s", uuid, refusal)
                self._errors[uuid] = refusal.detail
            return

    def _update(self, uuid: str, wanted: DesiredProvider, exists: bool) -> None:
        if not exists:
            self._create(uuid, wanted.name)
        provider = ProviderEditor(self._placement, uuid, self._mark)
        if provider.is_novas:
            provider.leave()
            self._synced[uuid] = wanted, provider.generation
            return
        # Only a newly listed host is taken from other agents. If one of them still lists it, it
        # adds its mark again and leaves ours, so the two do not write in turn for ever.
        provider.apply(wanted, take_over=not provider.is_marked and uuid not in self._synced)
        # An old class stays while it is in use. Its release may raise no generation, so until then
        # no generation is stored, and each pass reads the provider again.
        done = provider.has_inventories(wanted)
        self._synced[uuid] = wanted, provider.generation if done else None

    def _create(self, uuid: str, name: str) -> None:
        try:
            self._placement.request("POST", "/resource_providers", {"uuid": uuid, "name": name})
            LOG.info("Created provider %s", printable(name))
        except Refused:
            # Another agent may have created the provider first, which is as good.
            if not self._placement.providers(uuid=uuid):
                raise

    def _retire(self, uuid: str, withdrawn: bool) -> None:
        """Reserve a provider that is no longer wanted, and delete it after the removal delay."""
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
        if not due:
            return
        deleted = provider.delete_if_unused()
        if deleted:
            LOG.info("Removed provider %s, whose host is gone", uuid)
