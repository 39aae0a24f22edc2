"""Carries out one wave: holds its moves, has them made a few at a time, and follows them.

The whole wave is held first, in one call. That checks every move again, keeps its room, and lets
an affinity group change its domain although Nova and Cinder then move one member at a time.

    open, waiting for its turn --> running --> moved, gone, elsewhere or failed
"""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from scheduler.client import PAGE_SIZE, SchedulerClient
from scheduler.common.batches import batches
from scheduler.maintenance.migrations import Migrator, MoveFailed
from scheduler.model.errors import BilletError, NotFound
from scheduler.model.moves import Move
from scheduler.model.text import duration
from scheduler.rpc.results import Claim

# A hold lapses this long after the last sign of life. Cinder's driver needs as long to renew one.
HOLD_SECONDS = 1200
_RENEW_BELOW = 900
_HARD_AFFINITY = ("affinity", "aggregate-affinity")

MOVED, GONE, ELSEWHERE, FAILED = "moved", "gone", "elsewhere", "failed"


class MoveResult(NamedTuple):
    move: Move
    outcome: str
    detail: str = ""


@dataclasses.dataclass(frozen=True)
class Pace:
    parallel: int = 3  # This many of Nova's and Cinder's migrations run at once.
    move_timeout: float = 6 * 3600
    poll_interval: float = 2
    # Room that a move has freed may show only in its host's next reports.
    report_wait: float = 180
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep


def read_claims(client: SchedulerClient, moves: Iterable[Move]) -> dict[str, Claim]:
    consumers = sorted({move.consumer for move in moves})
    pages = (client.get_claims(consumers=page) for page in batches(consumers, PAGE_SIZE))
    return {claim["consumer"]: claim for page in pages for claim in page}


def result_of(move: Move, claim: Claim | None) -> MoveResult | None:
    """How a move has ended, or None if its consumer has not left."""
    if claim is None:
        return MoveResult(move, GONE, "it no longer has a claim")
    if claim["host"] == move.host:
        return MoveResult(move, MOVED)
    if claim["host"] != move.from_host:
        return MoveResult(move, ELSEWHERE, f"it has been moved to {claim['host']}")
    return None


class Wave:
    """``migrators`` are by owner. Any other owner makes its own moves, and confirms them."""

    def __init__(
        self,
        client: SchedulerClient,
        moves: Sequence[Move],
        migrators: Mapping[str | None, Migrator],
        pace: Pace,
        report: Callable[[MoveResult], None],
    ) -> None:
        self._client, self._migrators, self._pace, self._report = client, migrators, pace, report
        self.open = list(moves)
        self.failed = False
        # When each move got its turn.
        self._began: dict[Move, float] = {}
        # These are the moves that Nova or Cinder is to make, and the ones of them held by this run.
        self._to_migrate: dict[Move, Migrator] = {}
        self._held_here: set[Move] = set()
        self._outcomes: dict[Move, str] = {}
        self._affinity_groups: dict[Move, set[str]] = {}

    def hold(self) -> None:
        """Check the moves again, and hold both ends of each. Raises NoValidHost or MoveFailed."""
        claims = read_claims(self._client, self.open)
        self._read_affinity_groups(claims)
        self._drop_ended(claims)
        for move in self.open:
            claim = claims[move.consumer]
            migrator = self._migrators.get(claim["owner"])
            if claim["moving_to"] not in (None, move.host):
                raise MoveFailed(f"{move.consumer} is moving to {claim['moving_to']}")
            # A held claim would change its host at once, while its owner builds on the old one.
            if claim["state"] == "held":
                owner = migrator.service if migrator else "its owner"
                raise MoveFailed(f"{owner} is still creating {move.consumer}")
            if migrator:
                # Any other open move is a tenant's or an operator's, and is left to end by itself.
                if not claim["moving_to"] or claim.get("planned_move"):
                    self._to_migrate[move] = migrator
                if not claim["moving_to"]:
                    self._held_here.add(move)
        if self.open:
            self._client.move_claims([move._asdict() for move in self.open], ttl=HOLD_SECONDS)

    @property
    def left_to_owners(self) -> list[Move]:
        return [move for move in self.open if move not in self._to_migrate]

    @property
    def running(self) -> list[Move]:
        return [move for move in self.open if move in self._to_migrate and move in self._began]

    @property
    def split_groups(self) -> list[str]:
        """The affinity groups of which some members have moved, and others have not."""
        behind = self._groups_of([*self.open, *self._ended_as(FAILED)])
        return sorted(behind & self._groups_of(self._ended_as(MOVED)))

    def poll(self) -> bool:
        """Follow and start migrations. Returns whether there is still something to wait for.

        After a failure, only the migrations that are running go on, with the rest of their groups.
        """
        claims = read_claims(self._client, self.open)
        self._drop_ended(claims)
        self._renew(claims)
        for move in list(self.open):
            try:
                self._advance(move, claims[move.consumer])
            except MoveFailed as failure:
                self.failed = True
                self._end(MoveResult(move, FAILED, str(failure)))
        if not self.failed:
            return bool(self.open)
        return bool(self.running) or any(map(self._follows_its_group, self.open))

    def give_up_unstarted(self) -> None:
        """Free the room of migrations that never began. Other holds end or lapse by themselves."""
        with contextlib.suppress(BilletError):
            for move in self.open:
                unstarted = move in self._held_here and move not in self._began
                if unstarted and not self._follows_its_group(move):
                    self._abort(move)

    def _advance(self, move: Move, claim: Claim) -> None:
        if claim["moving_to"] != move.host:
            raise MoveFailed(self._why_not_held(move, claim))
        migrator, now = self._to_migrate.get(move), self._pace.clock()
        if move not in self._began:
            if migrator and not self._may_start(move):
                return
            self._began[move] = now
        if now - self._began[move] > self._pace.move_timeout:
            waited = duration(self._pace.move_timeout)
            raise MoveFailed(f"it has not ended after {waited}, and stays held while it runs")
        if migrator:
            try:
                migrator.advance(move)
            except MoveFailed:
                self._abort(move)
                raise

    def _may_start(self, move: Move) -> bool:
        if len(self.running) >= self._pace.parallel:
            return False
        return not self.failed or self._follows_its_group(move)

    def _follows_its_group(self, move: Move) -> bool:
        """Whether an affinity group would be left split without this migration."""
        groups = self._affinity_groups.get(move)
        if not groups or move not in self._to_migrate:
            return False
        return not groups.isdisjoint(self._groups_of([*self.running, *self._ended_as(MOVED)]))

    def _groups_of(self, moves: Iterable[Move]) -> set[str]:
        return {name for move in moves for name in self._affinity_groups.get(move, ())}

    def _ended_as(self, outcome: str) -> list[Move]:
        return [move for move, ended in self._outcomes.items() if ended == outcome]

    def _read_affinity_groups(self, claims: Mapping[str, Claim]) -> None:
        if not any(claim["groups"] for claim in claims.values()):
            return
        groups = self._client.iter_groups()
        hard = {group["name"] for group in groups if group["policy"] in _HARD_AFFINITY}
        for move in self.open:
            if claim := claims.get(move.consumer):
                self._affinity_groups[move] = hard.intersection(claim["groups"])

    def _why_not_held(self, move: Move, claim: Claim) -> str:
        if claim["moving_to"]:
            return f"it is moving to {claim['moving_to']} instead"
        return f"the move was given up, or has lapsed; see 'billet why {move.consumer}'"

    def _abort(self, move: Move) -> None:
        """End the plan's hold, unless a tenant's or an operator's move has taken its place."""
        claim = read_claims(self._client, [move]).get(move.consumer)
        if claim and claim.get("planned_move") and claim["moving_to"] == move.host:
            with contextlib.suppress(NotFound):
                self._client.abort_move(move.consumer)

    def _drop_ended(self, claims: Mapping[str, Claim]) -> None:
        for move in list(self.open):
            if result := result_of(move, claims.get(move.consumer)):
                self._end(result)

    def _renew(self, claims: Mapping[str, Claim]) -> None:
        left = {move.consumer: claims[move.consumer]["expires_in"] for move in self.open}
        expiring = [name for name, seconds in left.items() if seconds and seconds < _RENEW_BELOW]
        if expiring:
            with contextlib.suppress(NotFound):  # One was just released. The next poll renews.
                self._client.renew_claims(expiring, ttl=HOLD_SECONDS)

    def _end(self, result: MoveResult) -> None:
        self.open.remove(result.move)
        self._outcomes[result.move] = result.outcome
        self._report(result)
