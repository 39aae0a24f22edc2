"""One attempt at one of Nova's requests, from its ``RequestSpec`` to its ``Selection`` objects."""

import logging
from typing import Any

from scheduler.model import limits
from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import Node, ServerDestination, StaleHosts
from scheduler.nova.options import MOST_ALTERNATES
from scheduler.nova.placing import rebuild
from scheduler.nova.placing.committing import Committer
from scheduler.nova.placing.deciding import Decider
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import destinations, wire
from scheduler.nova.translate.images import ImageLookup
from scheduler.nova.translate.request import RequestSpec

LOG = logging.getLogger(__name__)

_TRIES = 10
# A refusal stands after this many fresh readings, even if a host is still claiming a server.
_MOST_REFRESHES = 4
# Nova finds a new server's cell from the chosen host, so in a cloud of one cell any UUID will do.
_THE_ONLY_CELL = "ce11ce11-0000-4000-8000-000000000001"


class ServerPlacer:
    """It keeps nothing of a request, so one placer serves every thread."""

    def __init__(self, settings: Any, scheduler: SchedulerAPI, apis: Apis, sync: NovaSync) -> None:
        self._settings = settings
        self._scheduler = scheduler
        self._apis = apis
        self._sync = sync
        self._images = ImageLookup(apis)

    def attempt(self, spec: RequestSpec, with_alternates: bool) -> list[list[Document]]:
        """For each server, the ``Selection`` of its host and then those of its alternates."""
        self._sync.wait_for_round()
        if profile := self._scheduler.profile:
            spec = spec.under(profile.options["compute_filters"])
        if spec.is_rebuild:
            choices = [[destinations.destination(spec, self._rebuild(spec), None)]]
        else:
            choices = self._place(spec, self._settings.max_attempts - 1 if with_alternates else 0)
        return [[_selection(spec, each) for each in listed] for listed in choices]

    def _rebuild(self, spec: RequestSpec) -> Node:
        node = rebuild.node_of(spec, self._sync.fleet)
        custom = self._scheduler.reads_custom_image_properties()
        with self._images.tags(spec, kept=None, shelved=False, custom=custom) as image:
            rebuild.check_image(spec, self._scheduler, node, image)
        self._scheduler.amend([{"consumer": spec.servers[0], "image": image, **spec.image_id}])
        return node

    def _place(self, spec: RequestSpec, alternates: int) -> list[list[ServerDestination]]:
        decider = Decider(spec, self._settings, self._scheduler, self._apis)
        decider.prepare(self._sync.fleet)  # This refuses a request before anything is changed.

        # Some alternates are of no use to Nova, so Billet is asked for more than Nova wants.
        most = limits.ALTERNATES_PER_REQUEST // len(spec.servers)
        asked_for = min(max(MOST_ALTERNATES, alternates), most) if alternates else 0
        committer = Committer(spec, self._scheduler, self._sync, asked_for)
        if not spec.is_boot:
            committer.prepare_move(self._apis.nova.server(spec.servers[0]))
        groups = committer.prepare_groups()
        try:
            custom = self._scheduler.reads_custom_image_properties()
            with self._images.tags(
                spec, committer.claimed_image, committer.shelved, custom
            ) as image:
                choices = self._decide_and_commit(
                    decider, committer, {"image": image, **groups}, is_move=not spec.is_boot
                )
        finally:
            committer.close()
        return [listed[: 1 + alternates] for listed in choices]

    def _decide_and_commit(
        self, decider: Decider, committer: Committer, constraints: Document, is_move: bool
    ) -> list[list[ServerDestination]]:
        """For each server, the node that it now holds and then its alternates."""
        sync = self._sync
        refreshes = 0
        for _ in range(_TRIES):
            read_before = sync.fleet
            try:
                selections = decider.choose(
                    sync.fleet, sync.agent_hosts, constraints, select=committer.claim
                )
                with committer.taking_back_on_failure(selections):
                    choices = decider.destinations(sync.fleet, selections, constraints)
                    return committer.allocate(choices)
            except NoValidHost as refusal:
                in_doubt = any(map(decider.may_count_twice, (read_before, sync.fleet)))
                if (
                    refreshes >= (_MOST_REFRESHES if in_doubt else 1)
                    or refusal.code == "search_limit"
                ):
                    raise
                # Since Nova was last read, a server may have gone, or a host or an agent come.
                sync.refresh(with_unmapped=is_move)
                decider.has_fresh_reading = True
                refreshes += 1
            except StaleHosts as stale:
                LOG.info("Choosing again after %s: %s", sorted(stale.hosts), printable(stale))
                decider.count_failure(stale.hosts)
                sync.mark_stale(stale.hosts)
                sync.request_round()
                sync.wait_for_round()
        raise NoValidHost("no_capacity", f"Placement refused the chosen hosts {_TRIES} times")


def _selection(spec: RequestSpec, destination: ServerDestination) -> Document:
    node = destination.node
    numa_limits = None if spec.is_rebuild else destinations.numa_limits(spec, node)
    return wire.selection(destination, node.cell or spec.cell or _THE_ONLY_CELL, numa_limits)
