"""One run of a plan: close the drained hosts, take each wave in turn, and check the goal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from scheduler.client import SchedulerClient
from scheduler.maintenance import closing
from scheduler.maintenance.migrations import Migrator, MoveFailed
from scheduler.maintenance.plan_file import SavedPlan
from scheduler.maintenance.room import KeptRoom
from scheduler.maintenance.waves import MoveResult, Pace, Wave, read_claims
from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.model.moves import Move
from scheduler.model.text import counted, some
from scheduler.rpc.results import Claim

T = TypeVar("T")


class Observer(Protocol):
    def waiting(self, text: str) -> None:
        """Show what the run is waiting for now."""

    def happened(self, text: str) -> None:
        """Tell the operator something that should stay on the screen."""


class PlanApplication:
    def __init__(
        self, client: SchedulerClient, plan: SavedPlan, pace: Pace, reserve_for: float
    ) -> None:
        """This reads the ledger to find where to go on from, and changes nothing."""
        self._client, self._plan, self._pace = client, plan, pace
        self._room = KeptRoom(client, plan, reserve_for) if plan.request else None
        self.claims = read_claims(client, (move for wave in plan.waves for move in wave))
        self.waves_done = waves_done(plan.waves, self.claims)
        self._results: list[Document] = []

    def moves_left(self) -> list[tuple[int, Move]]:
        """The moves that have yet to be made, each with the number of its wave."""
        hosts = {consumer: claim["host"] for consumer, claim in self.claims.items()}
        left = []
        for number, wave in enumerate(self._plan.waves[self.waves_done :], self.waves_done + 1):
            for move in wave:
                if hosts.get(move.consumer) == move.from_host:
                    hosts[move.consumer] = move.host
                    left.append((number, move))
        return left

    def run(self, migrators: Mapping[str | None, Migrator], observer: Observer) -> Document:
        """Returns whether the goal is reached, a message, the moves' results, and how to reopen."""
        self._observer = observer
        reopen = closing.close(self._client, self._plan.drained) if self._plan.drained else []
        try:
            if self._room:
                self._room.reserve_after(self.waves_done)
            for number in range(self.waves_done + 1, len(self._plan.waves) + 1):
                self._carry_out(number, migrators)
            complete, message = self._outcome()
        except (MoveFailed, NoValidHost) as error:
            complete, message = False, str(error)
            if self._room and self._room.is_reserved():
                message += f"; the reservation {self._room.name} stays until it is deleted or ends"
        return {"complete": complete, "message": message, "moves": self._results, "reopen": reopen}

    def _carry_out(self, number: int, migrators: Mapping[str | None, Migrator]) -> None:
        title = f"wave {number} of {len(self._plan.waves)}"
        moves = self._plan.waves[number - 1]
        wave = Wave(self._client, moves, migrators, self._pace, lambda r: self._note(number, r))
        try:
            self._hold(wave, title, after_other_moves=number > 1)
            if self._room:
                self._room.reserve_after(number)
            if others := [move.consumer for move in wave.left_to_owners]:
                self._observer.happened(f"{title}: holding {some(others)}, for owners to confirm")
            while wave.poll():
                self._observer.waiting(
                    f"{title}: {len(moves) - len(wave.open)} of {counted(len(moves), 'move')} "
                    f"done, {len(wave.running)} migrating"
                )
                self._pace.sleep(self._pace.poll_interval)
        finally:
            wave.give_up_unstarted()
        if wave.failed:
            message = f"a move of {title} failed; mend its cause, and run this again"
            if split := wave.split_groups:
                message += f"; until then, the members of {some(split)} are apart"
            raise MoveFailed(message)

    def _hold(self, wave: Wave, title: str, after_other_moves: bool) -> None:
        try:
            if after_other_moves:
                self._once_room_shows(wave.hold)
            else:
                wave.hold()
        except NoValidHost as refusal:
            raise MoveFailed(f"{title} no longer fits, so plan again: {refusal}") from None
        except MoveFailed as failure:
            raise MoveFailed(f"{title} must wait, because {failure}") from None

    def _once_room_shows(self, attempt: Callable[[], T]) -> T:
        """Until a host reports again, what has left it may still take its room."""
        deadline = self._pace.clock() + self._pace.report_wait
        while True:
            try:
                return attempt()
            except NoValidHost as refusal:
                if refusal.code != "no_capacity" or self._pace.clock() >= deadline:
                    raise
            self._observer.waiting("Waiting for hosts to report the room that was freed")
            self._pace.sleep(self._pace.poll_interval)

    def _note(self, number: int, result: MoveResult) -> None:
        move, outcome, detail = result
        self._results.append(
            {"wave": number, **move._asdict(), "outcome": outcome, "detail": detail or None}
        )
        line = f"{move.consumer}: {move.from_host} -> {move.host}: {outcome}"
        self._observer.happened(f"{line}, {detail}" if detail else line)

    def _outcome(self) -> tuple[bool, str]:
        if self._room:
            return True, self._once_room_shows(self._room.hand_over)
        if not self._plan.drained:
            return True, "Every move of the plan has ended."
        # With no moves allowed, every claim that is still there is listed as stuck.
        stuck = self._client.plan_moves(self._plan.goal, max_moves=0)["stuck"]
        if left := [each["consumer"] for each in stuck]:
            return False, f"{counted(len(left), 'claim')} left ({some(left)}); plan again"
        return True, f"No claim is left on {some(self._plan.drained)}."


def waves_done(waves: Sequence[Sequence[Move]], claims: Mapping[str, Claim]) -> int:
    """How many waves have ended, going by where the claims are.

    A consumer may come back to a host that it has left, so its own host does not always tell. The
    answer is the latest point in the plan that agrees with every claim.
    """
    routes: dict[str, set[str | None]] = {}
    for move in (move for wave in waves for move in wave):
        routes.setdefault(move.consumer, set()).update((move.from_host, move.host))
    # A consumer that is gone, or that someone has moved elsewhere, says nothing of the plan.
    hosts = {c: claims[c]["host"] for c in routes if c in claims and claims[c]["host"] in routes[c]}
    last_hosts = {move.consumer: move.host for wave in waves for move in wave}
    # Going back a wave at a time, these consumers are not where that point of the plan has them.
    misplaced = {consumer for consumer, host in hosts.items() if host != last_hosts[consumer]}
    if not misplaced:
        return len(waves)
    for done in reversed(range(len(waves))):
        moves = [move for move in waves[done] if move.consumer in hosts]
        misplaced.difference_update(move.consumer for move in moves)
        if not misplaced and all(hosts[m.consumer] in (m.from_host, m.host) for m in moves):
            return done
        misplaced.update(move.consumer for move in moves if hosts[move.consumer] != move.from_host)
    return 0
