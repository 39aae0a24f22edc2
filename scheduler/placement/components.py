"""The objects that a scheduler's calls and its background work share."""

import functools
from collections.abc import Iterable

from scheduler.manager import Manager
from scheduler.placement.aggregate_sync import AggregateSync
from scheduler.placement.allocator import Allocator
from scheduler.placement.candidate_cache import SHARING, CandidateCache, CandidateQuery
from scheduler.placement.dirty_consumers import DirtyConsumers
from scheduler.placement.exclusions import Exclusions
from scheduler.placement.ledger_view import LedgerView
from scheduler.placement.reconciler import Reconciler
from scheduler.rest.placement_client import Placement


class Components:
    def __init__(self, placement: Placement, manager: Manager) -> None:
        self.placement = placement
        self.ledger_view = LedgerView(manager)
        self.candidate_cache = CandidateCache(placement, self.ledger_view)
        self.allocator = Allocator(placement, self.ledger_view, self.candidate_cache)
        self.dirty_consumers = DirtyConsumers(placement, self.candidate_cache, self.allocator)
        self.aggregate_sync = AggregateSync(placement, self.ledger_view, self.candidate_cache)
        self.reconciler = Reconciler(
            placement, self.ledger_view, self.candidate_cache, self.allocator
        )
        manager.watch(self.dirty_consumers.watch)

    def exclusions(
        self, queries: Iterable[CandidateQuery], current_host: str | None = None
    ) -> Exclusions:
        """The exclusions for one call. Queries that Placement has no say in are dropped."""
        relevant = {query for query in queries if self.candidate_cache.applies_to(query.subject)}
        sharing = any(query.subject == SHARING for query in relevant)
        catch_up = functools.partial(self.catch_up, sharing=sharing)
        return Exclusions(self.placement, self.candidate_cache, relevant, catch_up, current_host)

    def catch_up(self, *, sharing: bool) -> None:
        """Do the overdue writes that could make a usable host look unusable.

        They free allocations and, with ``sharing``, put nodes in their providers' aggregates.
        """
        self.dirty_consumers.flush(self.dirty_consumers.freeing)
        if sharing:
            self.candidate_cache.list_sharing()
            self.aggregate_sync.sync(self.placement.generations())
