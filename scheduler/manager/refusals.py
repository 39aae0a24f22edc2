"""Refusals that a caller in this process may yet overturn, or has made by itself."""

from collections.abc import Callable

from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.model.request import parse_request
from scheduler.rules.call import DecisionRecord


class ProvisionalRefusal(NoValidHost):
    """It is in neither the history nor the metrics nor a notification until ``record`` is run."""

    def __init__(self, refusal: NoValidHost, record: Callable[[], None]) -> None:
        super().__init__(refusal.code, refusal.detail, refusal.explanation)
        self.record = record


def without_judging_hosts(request: Document, refusal: NoValidHost) -> DecisionRecord:
    """The record of a request that was refused before any filter ran."""
    items = parse_request(request).items
    counts = [{"hosts": 0, "passed": 0, "rejected": {}} for _ in items]
    explained = NoValidHost(refusal.code, refusal.detail, {"items": counts})
    return DecisionRecord(request, items, explained)
