"""Tries one of Nova's requests with the code that would serve it."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from scheduler.model import shadow
from scheduler.model.errors import InvalidRequest, NotFound, NoValidHost
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.shadow.backlog import HeardRequest
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import wire
from scheduler.nova.translate.request import Malformed, RequestSpec


def place(placer: ServerPlacer, spec: RequestSpec, with_alternates: bool = False) -> list[str]:
    """Each server's node. Whatever would refuse the request raises ``NoValidHost``."""
    try:
        choices = placer.attempt(spec, with_alternates)
    except InvalidRequest as error:
        raise Malformed("The flavor, the image or a hint", error) from None
    return [wire.plain(selections[0])["nodename"] for selections in choices]


def confined(spec: RequestSpec, servers: Sequence[str], node: str) -> RequestSpec:
    """The request for some of its servers, on one node. Every filter still applies."""
    part = copy.copy(spec)
    part.servers, part.destination = list(servers), {**spec.destination, "node": node}
    return part


class ServerTrial:
    """Implements ``judging.Trial``. The placer's sync must not write to Placement."""

    # Placement has checked the real host's room, so a lack of it is Billet's own opinion.
    outcome_by_code: Mapping[str, str] = {"group_policy": shadow.BROKE_GROUP}

    def __init__(
        self,
        request: HeardRequest,
        placer: ServerPlacer,
        scheduler: SchedulerAPI,
        sync: NovaSync,
        read_again: Callable[[], None],
    ) -> None:
        self._request, self._spec = request, request.spec
        self._placer, self._scheduler, self._sync = placer, scheduler, sync
        self._read_again = read_again
        self._claim = scheduler.claim(request.spec.servers[0])
        sync.wait_for_round()  # This is not part of the time to decide.

    def choose(self) -> list[str]:
        if self._request.is_boot:
            # A server may have been adopted before its copy came, or by a scheduler on standby.
            self.take_back()
        return place(self._placer, self._spec, self._request.with_alternates)

    def place_on(self, hosts: Sequence[str]) -> None:
        servers_on = defaultdict(list)
        for server, host in zip(self._spec.servers, hosts, strict=True):
            servers_on[host].append(server)
        try:
            for host, servers in servers_on.items():
                if host not in self._sync.fleet.nodes:
                    raise NoValidHost("no_match", f"{host} is not among the hosts that Billet read")
                place(self._placer, confined(self._spec, servers, host))
        except NoValidHost:
            self.take_back()
            raise

    def take_back(self) -> None:
        servers = self._spec.servers
        if self._spec.is_rebuild:
            if self._claim:
                self._scheduler.amend([{"consumer": servers[0], "image": self._claim["image"]}])
        elif self._request.source:
            with contextlib.suppress(NotFound):
                self._scheduler.call("abort_move", consumer=servers[0])
        else:
            self._scheduler.release(servers)

    def read_again(self) -> None:
        self._read_again()
