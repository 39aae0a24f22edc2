"""The parts that a scheduler's calls and its background work share."""

import functools
from collections.abc import Iterable

from scheduler.manager import Manager
from scheduler.placement.aggregate_sync import AggregateSync
from scheduler.placement.allocator import Allocator
from scheduler.placement.candidate_cache import LENDERS, CandidateCache, Query
from scheduler.placement.dirty_consumers import DirtyConsumers
from scheduler.placement.exclusions import Exclusions
from scheduler.placement.ledger_view import LedgerView
from scheduler.placement.reconciler import Reconciler
from scheduler.rest.placement_client import Placement


class Parts:
    def __init__(self, placement: Placement, manager: Manager) -> None:
        self.placement = placement
        self.ledger_view = LedgerView(manager)
        self.offers = CandidateCache(placement, self.ledger_view)
        self.allocator = Allocator(placement, self.ledger_view, self.offers)
        self.backlog = DirtyConsumers(placement, self.offers, self.allocator)
        self.mirror = AggregateSync(placement, self.ledger_view, self.offers)
        self.reconciler = Reconciler(placement, self.ledger_view, self.offers, self.allocator)
        manager.watch(self.backlog.watch)

    def narrowing(self, queries: Iterable[Query], spare: str | None = None) -> Exclusions:
        asked = {query for query in queries if self.offers.concerns(query.subject)}
        sharing = any(query.subject == LENDERS for query in asked)
        catch_up = functools.partial(self.catch_up, sharing=sharing)
        return Exclusions(self.placement, self.offers, asked, catch_up, spare)

    def catch_up(self, *, sharing: bool) -> None:
        """Do Billet's overdue writes, and with ``sharing`` those that link hosts to providers."""
        self.backlog.flush(self.backlog.freeing)
        if sharing:
            self.offers.list_sharing()
            self.mirror.sync(self.placement.generations())
