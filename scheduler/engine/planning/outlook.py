"""What filters and weighers say of a host after a pick, worked out for all hosts at once.

Asking about one host costs as much as asking about hundreds. So once a batch has asked often enough
about hosts that took their first consumer, it asks how every host would fare with one, and later
picks look their answers up. The same goes for the second consumer, and so on.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from scheduler.engine.fleet.view import Hosts
from scheduler.engine.planning.draft import charges
from scheduler.model.request import Item

T = TypeVar("T")

HOSTS_PER_QUESTION = 500  # so many are judged together in the time that one takes alone
MOST_PICKS = 16  # each keeps a few columns in memory


class Outlook(Generic[T]):
    def __init__(self, hosts: Hosts, item: Item, judge: Callable[[Hosts], T]) -> None:
        """What ``judge`` says of one host must not depend on another's usage."""
        self._hosts = hosts
        self._item = item
        self._judge = judge
        self._picks: dict[int, int] = {}  # by row
        self._asked = Counter[int]()  # by the number of picks
        self._verdicts: dict[int, T] = {}

    def after_pick(self, row: int) -> tuple[T, int]:
        """Note a pick that changed this host alone. Returns a verdict, and its position in it."""
        picks = self._picks[row] = self._picks.get(row, 0) + 1
        if picks not in self._verdicts:
            self._asked[picks] += 1
            if picks > MOST_PICKS or self._asked[picks] * HOSTS_PER_QUESTION < len(self._hosts):
                return self._judge(self._hosts.one(row)), 0
            self._verdicts[picks] = self._judge(self._each_with(picks))
        return self._verdicts[picks], row

    def _each_with(self, picks: int) -> Hosts:
        further = np.full(len(self._hosts), float(picks))
        further[list(self._picks)] -= list(self._picks.values())
        overlay = dict(self._hosts.overlay)
        for key, amount in charges(self._item):
            overlay[key] = self._hosts.column(key) + further * amount
        return dataclasses.replace(self._hosts, overlay=overlay)
