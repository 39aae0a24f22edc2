"""Wraps the manager, and sends each call that concerns Placement to the code for it."""

import contextlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oslo_config import cfg

from scheduler.common.background import BackgroundLoop
from scheduler.manager import Manager
from scheduler.model.claim import Claim
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.moves import parse_moves
from scheduler.model.request import Request, parse_request
from scheduler.placement import adopting, claim_allocations, moving, planning, selecting
from scheduler.placement.aggregate_sync import placement_uuid
from scheduler.placement.calls import ManagerCall
from scheduler.placement.components import Components
from scheduler.placement.exclusions import no_exclusions, request_queries
from scheduler.placement.reconciler import finding
from scheduler.rest import placement_client
from scheduler.rest.placement_client import PlacementDown, Refused

LOG = logging.getLogger(__name__)

# A Placement that is down is tried this often. It is also how long another scheduler gets to write
# the allocation for its own change, before this one does.
TICK_SECONDS = 1.0
_CURE = "Check Placement and its address. Calls that need an allocation fail meanwhile."


class PlacementStep:
    def __init__(self, conf: cfg.ConfigOpts, manager: Manager) -> None:
        self._manager = manager
        self._components = Components(placement_client.connect(conf), manager)
        self._check = manager.faults.check("placement")
        interval = conf.placement.sync_interval
        self._loops = [
            BackgroundLoop("Writing to Placement", self.write_overdue, min(TICK_SECONDS, interval)),
            BackgroundLoop("Reading Placement's candidates", self.refresh_candidates, interval),
            BackgroundLoop("Comparing Placement with the ledger", self.compare, interval),
        ]
        self.compared = threading.Event()  # It is set once ``compare`` has finished a pass.
        # Any other method goes straight to the manager.
        self._handlers: dict[str, Callable[[ManagerCall], Any]] = {
            "select_destinations": self._select,
            "move_claim": lambda call: self._change_claim(call, moving.move),
            "move_claims": self._move_several,
            "resize_claim": lambda call: self._change_claim(call, moving.resize),
            "plan_moves": lambda call: planning.plan(
                self._components, call, self._allocated_claims
            ),
            "audit": self._audit,
            **dict.fromkeys(("adopt_claims", "amend_claims"), self._adopt),
            **dict.fromkeys(("explain", "explain_host", "get_capacity"), self._question),
            "set_reservation": self._reserve,
            **dict.fromkeys(("confirm_claims", "release_claims", "abort_move"), self._free),
            **dict.fromkeys(("set_aggregate", "update_aggregate"), self._change_aggregate),
            "get_aggregates": lambda call: [_with_uuid(one) for one in call.run(no_exclusions)],
        }

    def start(self) -> None:
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        """A pass that is under way gets a moment to end. Cutting one short is safe."""
        for loop in self._loops:
            loop.stop()
        for loop in self._loops:
            loop.join(TICK_SECONDS)

    def call(
        self, method: str, arguments: Mapping[str, Any], *, request_id: str | None = None
    ) -> Any:
        handler = self._handlers.get(method)
        if handler is None:
            return self._manager.call(method, arguments, request_id=request_id)
        try:
            return handler(ManagerCall(self._manager, method, arguments, request_id))
        except (PlacementDown, Refused) as error:
            # Only the errors of scheduler.model.errors go over the wire, not their subclasses.
            raise Unavailable(str(error)) from None

    def _select(self, call: ManagerCall) -> Any:
        request = self._request(call, question=False)
        if request is None:
            return call.run(no_exclusions)
        return selecting.select(self._components, call, request)

    def _question(self, call: ManagerCall) -> Any:
        request = self._request(call, question=True)
        if request is None or request.ignore_capacity:
            return call.run(no_exclusions)
        if call.method == "explain":
            return selecting.explain(self._components, call, request)
        is_count = call.method == "get_capacity"
        if is_count and any(item.shared_resources for item in request.items):
            raise NoValidHost("unsupported", "get_capacity cannot count shared_resources")
        exclusions = self._components.exclusions(request_queries(request))
        exclusions.renew()
        if is_count and exclusions.outage and exclusions.excludes_any:
            raise exclusions.outage  # A count without the tracked hosts would mislead.
        return call.run(exclusions)

    def _reserve(self, call: ManagerCall) -> Any:
        """Slots go only where Placement has room. It is told of nothing until a claim uses one."""
        request = self._request(call, question=False)
        if request is None or any(item.shared_resources for item in request.items):
            return call.run(no_exclusions)
        exclusions = self._components.exclusions(request_queries(request))
        exclusions.renew()
        try:
            return call.run(exclusions)
        except NoValidHost:
            if exclusions.outage and exclusions.excludes_any:
                raise exclusions.outage from None
            raise

    def _request(self, call: ManagerCall, *, question: bool) -> Request | None:
        """The call's request, or None if Placement has no say in it."""
        if "request" not in call.arguments:
            return None
        request = parse_request(call.arguments["request"], question=question)
        for item in request.items:
            if item.shared_resources:
                claim_allocations.check_may_share(item.kind, request.owner)
        if request.owner == claim_allocations.NOVA_OWNER:
            return None
        # Every kind is checked, because the check for volumes also lists the published pools.
        applies = [self._applies_to(kind) for kind in {item.kind for item in request.items}]
        return request if any(applies) else None

    def _change_claim(self, call: ManagerCall, change: Callable[..., Any]) -> Any:
        consumer = call.arguments.get("consumer")
        claim = self._components.ledger_view.claim(consumer) if isinstance(consumer, str) else None
        if claim is None:
            # The claim may appear meanwhile. With no ``exclude``, the manager then refuses to give
            # it shared resources, which nothing would allocate.
            return self._manager.call(call.method, call.arguments, request_id=call.request_id)
        item = call.arguments.get("item")
        if isinstance(item, Mapping) and item.get("shared_resources"):
            claim_allocations.check_may_share(claim.item.kind, claim.owner)
        if self._allocates_for(claim):
            return change(self._components, call, claim)
        return call.run(no_exclusions)

    def _move_several(self, call: ManagerCall) -> Any:
        if "moves" not in call.arguments:
            return call.run(no_exclusions)
        consumers = [move.consumer for move in parse_moves(call.arguments["moves"])]
        claims = self._allocated_claims(consumers)
        if not claims:
            return call.run(no_exclusions)
        return moving.move_several(self._components, call, claims)

    def _allocated_claims(self, consumers: Sequence[str]) -> list[Claim]:
        """The claims of these consumers that Placement has a say in."""
        claims = self._components.ledger_view.claims(consumers)
        return [claim for claim in claims.values() if self._allocates_for(claim)]

    def _allocates_for(self, claim: Claim) -> bool:
        return claim.owner != claim_allocations.NOVA_OWNER and self._applies_to(claim.item.kind)

    def _applies_to(self, kind: str) -> bool:
        candidate_cache = self._components.candidate_cache
        if kind == "volume" and not candidate_cache.knows_sharing:
            with contextlib.suppress(PlacementDown, Refused):
                candidate_cache.list_sharing()
        return candidate_cache.applies_to(kind)

    def _adopt(self, call: ManagerCall) -> None:
        adopting.adopt(self._components, call)
        consumers = [entry["consumer"] for entry in call.arguments["claims"]]
        self._components.dirty_consumers.flush(consumers)

    def _free(self, call: ManagerCall) -> None:
        """Serve a call that can only free resources. It succeeds even if Placement is down."""
        call.run(no_exclusions)
        consumers = call.arguments.get("consumers", [call.arguments.get("consumer")])
        with contextlib.suppress(Unavailable):
            self._components.dirty_consumers.flush(consumers)

    def _change_aggregate(self, call: ManagerCall) -> dict[str, Any]:
        return _with_uuid(call.run(no_exclusions))

    def _audit(self, call: ManagerCall) -> list[dict[str, Any]]:
        findings: list[dict[str, Any]] = call.run(no_exclusions)
        try:
            self._components.placement.fail_if_down()
            return findings + self._components.reconciler.audit()
        except (PlacementDown, Refused) as error:
            return [*findings, finding(f"allocations were not checked. {error}")]

    def write_overdue(self) -> None:
        """Sync the dirty consumers. In an outage, this is what finds that Placement is back."""
        components = self._components
        if components.placement.last_failure or not components.candidate_cache.knows_sharing:
            with self._check.attempt("answering", _CURE):
                components.candidate_cache.list_sharing()
            LOG.info("Placement is answering")
        self._check.clear("answering")  # Another thread may have been the one to find it back.
        components.dirty_consumers.flush(older_than=TICK_SECONDS)

    def refresh_candidates(self) -> None:
        """Repeat the queries that recent calls have used."""
        self._components.candidate_cache.refresh()

    def compare(self) -> None:
        """Compare Placement's aggregates and allocations with the ledger, and repair them."""
        components = self._components
        components.placement.fail_if_down()
        components.candidate_cache.list_sharing()
        generations = components.placement.generations()
        components.aggregate_sync.sync(generations)
        components.reconciler.repair(generations)
        self.compared.set()


def _with_uuid(aggregate: Mapping[str, Any]) -> dict[str, Any]:
    return {**aggregate, "placement_uuid": placement_uuid(aggregate["name"])}
