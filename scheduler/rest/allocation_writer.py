"""Writes consumers' allocations to Placement without overwriting a change that it has not seen.

Every write carries the generation at which its consumer was read, and Placement refuses the write
if the consumer has changed since. What to write, and whose allocations may be touched, is for the
caller to decide.

A write that raises ``PlacementDown`` is never repeated here. Placement may have carried it out, or
may do so later, and the caller must allow for that.
"""

from collections.abc import Callable, Collection, Mapping

from scheduler.model.errors import Unavailable
from scheduler.rest.placement_client import VERSION, ConsumerState, Placement, Refused

ATTEMPTS = 10

# Given a consumer's UUID and what it holds, this returns what it should hold, or raises.
StateChange = Callable[[str, ConsumerState], ConsumerState]


class AllocationWriter:
    """Each method writes for all of its consumers or for none.

    Each raises ``Refused`` if a provider lacks the room or does not exist.
    """

    def __init__(self, placement: Placement, version: str = VERSION) -> None:
        self._placement = placement
        self._version = version

    def update(
        self, consumers: Collection[str], change: StateChange, *, expect_new: bool = False
    ) -> None:
        """Read, change and write the consumers, and start again if someone else wrote first.

        With ``expect_new``, the first attempt saves the reads by assuming that they hold nothing.
        """
        if expect_new and self.try_write(
            _changed(dict.fromkeys(consumers, ConsumerState({})), change)
        ):
            return
        for attempt in range(ATTEMPTS):
            wanted = _changed(
                {uuid: self._placement.read_consumer(uuid) for uuid in consumers}, change
            )
            if expect_new and attempt == 0:
                # Placement has just refused to treat these consumers as new.
                wanted = _at_generation_zero(wanted)
            if self.replace(wanted):
                return
        raise kept_changing()

    def replace(self, states: Mapping[str, ConsumerState]) -> bool:
        """Write consumers that have just been read. Returns False if one has changed since."""
        if self.try_write(states):
            return True
        second_try = _at_generation_zero(states)
        return second_try != states and self.try_write(second_try)

    def delete(self, consumer: str, held: ConsumerState) -> bool:
        """Delete all that a consumer holds. Returns False if it has changed since it was read."""
        return self.try_write({consumer: held._replace(allocations={})})

    def try_write(self, states: Mapping[str, ConsumerState]) -> bool:
        """Write at exactly these generations. Returns False if a consumer is at another."""
        try:
            self.write(states)
        except Refused as refusal:
            if refusal.consumer_changed:
                return False
            raise
        return True

    def write(self, states: Mapping[str, ConsumerState]) -> None:
        """Write at exactly these generations. Raises ``Refused`` if a consumer is at another."""
        for _ in range(ATTEMPTS):
            try:
                self._placement.allocate(states, self._version)
                return
            except Refused as refusal:
                # A race for a provider leaves the request as good as it was, so it is sent again.
                if refusal.consumer_changed or not refusal.lost_race:
                    raise
        raise kept_changing()


def kept_changing() -> Unavailable:
    return Unavailable("Placement kept changing while an allocation was being written")


def _changed(current: Mapping[str, ConsumerState], change: StateChange) -> dict[str, ConsumerState]:
    return {
        uuid: change(uuid, held)._replace(generation=held.generation)
        for uuid, held in current.items()
    }


def _at_generation_zero(states: Mapping[str, ConsumerState]) -> dict[str, ConsumerState]:
    """The same write, for consumers that seem not to exist but do.

    A write that named a missing provider leaves its consumers at generation 0, and no read shows
    them. A consumer that holds anything is past generation 0, so this write cannot harm it.
    """
    return {
        uuid: state._replace(generation=state.generation or 0) for uuid, state in states.items()
    }
