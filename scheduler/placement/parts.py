"""The parts that a scheduler's calls and its background work share."""

import functools
from collections.abc import Iterable

from scheduler.manager import Manager
from scheduler.placement.aggregate_sync import Mirror
from scheduler.placement.allocator import Allocator
from scheduler.placement.candidate_cache import LENDERS, Offers, Query
from scheduler.placement.dirty_consumers import Backlog
from scheduler.placement.exclusions import Narrowing
from scheduler.placement.ledger_view import Books
from scheduler.placement.reconciler import Reconciler
from scheduler.rest.placement_client import Placement


class Parts:
    def __init__(self, placement: Placement, manager: Manager) -> None:
        self.placement = placement
        self.books = Books(manager)
        self.offers = Offers(placement, self.books)
        self.allocator = Allocator(placement, self.books, self.offers)
        self.backlog = Backlog(placement, self.offers, self.allocator)
        self.mirror = Mirror(placement, self.books, self.offers)
        self.reconciler = Reconciler(placement, self.books, self.offers, self.allocator)
        manager.watch(self.backlog.watch)

    def narrowing(self, queries: Iterable[Query], spare: str | None = None) -> Narrowing:
        asked = {query for query in queries if self.offers.concerns(query.subject)}
        sharing = any(query.subject == LENDERS for query in asked)
        catch_up = functools.partial(self.catch_up, sharing=sharing)
        return Narrowing(self.placement, self.offers, asked, catch_up, spare)

    def catch_up(self, *, sharing: bool) -> None:
        """Do Billet's overdue writes, and with ``sharing`` those that link hosts to providers."""
        self.backlog.flush(self.backlog.freeing)
        if sharing:
            self.offers.list_sharing()
            self.mirror.sync(self.placement.generations())
