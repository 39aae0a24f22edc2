"""Threads that are waiting for the same thing, served together by the first of them."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Ask = TypeVar("Ask")
Answer = TypeVar("Answer")

# Given a function that closes the party and returns its asks, gives an answer to each.
Serve = Callable[[Callable[[], Sequence[Ask]]], Sequence[Answer | None]]


@dataclasses.dataclass(slots=True)
class _Party(Generic[Ask, Answer]):
    asks: list[Ask]
    gates: list[threading.Lock]  # one for each follower, held until the party has been served
    answers: Sequence[Answer | None] = ()


class GroupCommit(Generic[Ask, Answer]):
    """Nobody waits for company: a party is whoever came while its leader waited for its turn."""

    def __init__(self, serve: Serve[Ask, Answer]) -> None:
        self._serve = serve
        self._open: _Party[Ask, Answer] | None = None
        self._joining = threading.Lock()

    def join(self, ask: Ask) -> Answer | None:
        """None means that this ask was not served, as when its leader fails: try it alone."""
        gate = None
        with self._joining:
            party = self._open = self._open or _Party([], [])
            position = len(party.asks)
            party.asks.append(ask)
            if position:
                gate = threading.Lock()
                gate.acquire()
                party.gates.append(gate)
        if gate is None:
            self._lead(party)
        else:
            gate.acquire()  # the leader's own waits are bounded
        return party.answers[position] if party.answers else None

    def _lead(self, party: _Party[Ask, Answer]) -> None:
        try:
            party.answers = self._serve(lambda: self._close(party))
        finally:
            self._close(party)
            for gate in party.gates:
                gate.release()

    def _close(self, party: _Party[Ask, Answer]) -> Sequence[Ask]:
        with self._joining:
            if self._open is party:
                self._open = None
        return party.asks
