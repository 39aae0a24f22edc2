"""What filters and weighers say of a host after a pick, worked out for all hosts at once.

Asking about one host costs as much as asking about hundreds. So once a batch has asked often enough
about hosts that took their first consumer, it asks about a draft in which every host has taken one,
and later picks look their answers up. The same goes for the second consumer, and so on.
"""

from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from scheduler.engine.fleet.view import Hosts
from scheduler.engine.planning.draft import Draft
from scheduler.model.request import Item

T = TypeVar("T")

# About this many hosts are judged together in the time that one takes alone.
HOSTS_PER_QUESTION = 500
# Answers are kept for up to this many picks on one host, since each takes a few columns of memory.
MOST_PICKS = 16


class Lookahead(Generic[T]):
    def __init__(self, draft: Draft, hosts: Hosts, item: Item, ask: Callable[[Hosts], T]) -> None:
        """What ``ask`` says of one host must not depend on another host's usage."""
        self._draft = draft
        self._hosts = hosts
        self._item = item
        self._ask = ask
        self._picks: dict[int, int] = {}  # by row
        self._times_asked = Counter[int]()  # by the number of picks on the host
        self._answers: dict[int, T] = {}  # likewise

    def after_pick(self, row: int) -> tuple[T, int]:
        """Note a pick that changed this host alone. Returns an answer, and the host's position."""
        picks = self._picks[row] = self._picks.get(row, 0) + 1
        if picks not in self._answers:
            self._times_asked[picks] += 1
            worthwhile = self._times_asked[picks] * HOSTS_PER_QUESTION >= len(self._hosts)
            if picks > MOST_PICKS or not worthwhile:
                return self._ask(self._hosts.one(row)), 0
            self._answers[picks] = self._ask(self._every_host_with(picks))
        return self._answers[picks], row

    def _every_host_with(self, picks: int) -> Hosts:
        further = np.full(len(self._hosts), float(picks))
        further[list(self._picks)] -= list(self._picks.values())
        ahead = self._draft.fork()
        ahead.add_to_every_host(self._item, further)
        hosts = ahead.hosts(self._item.kind)
        hosts.among = self._hosts.among
        return hosts
