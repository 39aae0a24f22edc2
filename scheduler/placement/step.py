"""Placement as a step around the manager: the same ``call``, with allocations kept in line."""

import contextlib
import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any

from oslo_config import cfg

from scheduler.common import concurrency, periodic
from scheduler.manager import Manager
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.request import Request, parse_request
from scheduler.placement import adopting, holdings, moving, selecting
from scheduler.placement.aggregate_sync import mirror_uuid
from scheduler.placement.calls import Call
from scheduler.placement.exclusions import nothing, queries
from scheduler.placement.parts import Parts
from scheduler.placement.reconciler import finding
from scheduler.rest import placement_client
from scheduler.rest.placement_client import PlacementDown, Refused

LOG = logging.getLogger(__name__)

# How often to try a Placement that is down, and how long another scheduler gets to write the
# allocation for its own change.
TICK_SECONDS = 1.0


class PlacementStep:
    def __init__(self, conf: cfg.ConfigOpts, manager: Manager) -> None:
        self._manager = manager
        self._parts = Parts(placement_client.connect(conf), manager)
        self._interval: float = conf.placement.sync_interval
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self.compared = threading.Event()  # set once a whole pass has been made
        self._handlers: dict[str, Callable[[Call], Any]] = {
            "select_destinations": self._select,
            "move_claim": lambda call: self._change(call, moving.move),
            "resize_claim": lambda call: self._change(call, moving.resize),
            "audit": self._audit,
            **dict.fromkeys(("adopt_claims", "amend_claims"), self._adopt),
            **dict.fromkeys(("explain", "explain_host", "get_capacity"), self._question),
            **dict.fromkeys(("confirm_claims", "release_claims", "abort_move"), self._let_go),
            **dict.fromkeys(("set_aggregate", "update_aggregate"), self._aggregate),
            "get_aggregates": lambda call: [_with_uuid(one) for one in call.make(nothing)],
        }

    def start(self) -> None:
        loops = {
            "placement-backlog": (self._follow, min(TICK_SECONDS, self._interval)),
            "placement-offers": (self._parts.offers.refresh, self._interval),
            "placement-compare": (self._compare, self._interval),
        }
        for name, (work, seconds) in loops.items():
            args = (work, seconds, self._stopping, "Cannot keep Placement up to date")
            thread = threading.Thread(target=periodic.repeat, args=args, name=name, daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self) -> None:
        """A pass that is under way gets a moment to end. Cutting one short is safe."""
        self._stopping.set()
        for thread in self._threads:
            concurrency.join(thread, TICK_SECONDS)

    def call(
        self, method: str, arguments: Mapping[str, Any], *, request_id: str | None = None
    ) -> Any:
        handler = self._handlers.get(method)
        if handler is None:
            return self._manager.call(method, arguments, request_id=request_id)
        try:
            return handler(Call(self._manager, method, arguments, request_id))
        except (PlacementDown, Refused) as error:
            # Callers know the errors of scheduler.model.errors, and no subclass.
            raise Unavailable(str(error)) from None

    def _select(self, call: Call) -> Any:
        request = self._request(call, question=False)
        return selecting.select(self._parts, call, request) if request else call.make(nothing)

    def _question(self, call: Call) -> Any:
        request = self._request(call, question=True)
        if request is None or request.ignore_capacity:
            return call.make(nothing)
        if call.method == "explain":
            return selecting.explain(self._parts, call, request)
        counts = call.method == "get_capacity"
        if counts and any(item.shared_resources for item in request.items):
            raise NoValidHost("unsupported", "get_capacity cannot count shared_resources")
        narrowing = self._parts.narrowing(q for item in request.items for q in queries(item))
        narrowing.ask_again()
        if counts and narrowing.outage and narrowing.excludes_any:
            raise narrowing.outage
        return call.make(narrowing)

    def _request(self, call: Call, *, question: bool) -> Request | None:
        """The call's request, if Placement has a say in it."""
        if "request" not in call.arguments:
            return None
        request = parse_request(call.arguments["request"], question=question)
        for item in request.items:
            if item.shared_resources:
                holdings.check_may_share(item.kind, request.owner)
        if request.owner == holdings.NOVA_OWNER:
            return None
        concerned = [self._concerns(kind) for kind in {item.kind for item in request.items}]
        return request if any(concerned) else None

    def _change(self, call: Call, change: Callable[..., Any]) -> Any:
        consumer = call.arguments.get("consumer")
        claim = self._parts.ledger_view.claim(consumer) if isinstance(consumer, str) else None
        if claim is None:
            # Should the claim appear meanwhile, the manager by itself refuses shared resources.
            return self._manager.call(call.method, call.arguments, request_id=call.request_id)
        item = call.arguments.get("item")
        if isinstance(item, Mapping) and item.get("shared_resources"):
            holdings.check_may_share(claim.item.kind, claim.owner)
        if claim.owner != holdings.NOVA_OWNER and self._concerns(claim.item.kind):
            return change(self._parts, call, claim)
        return call.make(nothing)

    def _concerns(self, kind: str) -> bool:
        offers = self._parts.offers
        if kind == "volume" and not offers.knows_sharing:
            with contextlib.suppress(PlacementDown, Refused):
                offers.list_sharing()
        return offers.concerns(kind)

    def _adopt(self, call: Call) -> None:
        adopting.adopt(self._parts, call)
        self._parts.backlog.flush([entry["consumer"] for entry in call.arguments["claims"]])

    def _let_go(self, call: Call) -> None:
        """These only ever free things, so they need not wait for Placement to come back."""
        call.make(nothing)
        given = call.arguments
        with contextlib.suppress(Unavailable):
            self._parts.backlog.flush(given.get("consumers", [given.get("consumer")]))

    def _aggregate(self, call: Call) -> dict[str, Any]:
        return _with_uuid(call.make(nothing))

    def _audit(self, call: Call) -> list[dict[str, Any]]:
        findings: list[dict[str, Any]] = call.make(nothing)
        try:
            self._parts.placement.fail_if_down()
            return findings + self._parts.reconciler.audit()
        except (PlacementDown, Refused) as error:
            return [*findings, finding(f"allocations were not checked. {error}")]

    def _follow(self) -> None:
        parts = self._parts
        if parts.placement.trouble or not parts.offers.knows_sharing:
            parts.offers.list_sharing()
            LOG.info("Placement is answering")
        parts.backlog.flush(older_than=TICK_SECONDS)

    def _compare(self) -> None:
        parts = self._parts
        parts.placement.fail_if_down()
        parts.offers.list_sharing()
        generations = parts.placement.generations()
        parts.mirror.sync(generations)
        parts.reconciler.heal(generations)
        self.compared.set()


def _with_uuid(aggregate: Mapping[str, Any]) -> dict[str, Any]:
    return {**aggregate, "placement_uuid": mirror_uuid(aggregate["name"])}
