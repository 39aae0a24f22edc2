"""Puts a plan's steps into waves, each of which ``move_claims`` accepts as one call."""

from collections.abc import Sequence

from scheduler.engine.planning.joint_moves import affinity_groups
from scheduler.model import limits
from scheduler.model.moves import Move
from scheduler.model.request import CONSUMER_HINTS
from scheduler.rules.plans.layout import Layout, Step

# Something that two steps may both concern: a "host", a "group" or a "consumer", and its name.
_Subject = tuple[str, str]


def into_waves(start: Layout, steps: Sequence[Step]) -> tuple[list[list[Move]], Layout]:
    """The waves, and the layout after them. Steps that no wave can take are left out.

    Each wave takes every step that is accepted while the wave's other moves are open, unless that
    would overtake an earlier step which concerns the same host, group or consumer.
    """
    layout, waves = start.fork(), []
    waiting = [(step, _subjects(start, step)) for step in steps]
    while waiting:
        draft, taken, later = layout.draft, Step(), []
        blocked: set[_Subject] = set()
        for step, subjects in waiting:
            opened = None
            if blocked.isdisjoint(subjects) and len(taken) + len(step) <= limits.MOVES_PER_CALL:
                if all(layout.state.claims[consumer].moving_to for consumer in step):
                    opened = draft  # These moves are open already, so the call repeats them.
                else:
                    opened = layout.opened(draft, step)
            if opened is None:
                later.append((step, subjects))
                blocked |= subjects
                continue
            draft = opened
            taken.update(step)
            blocked |= _once_in_a_wave(layout, step)
        if not taken:
            break
        waves.append([Move(c, layout.host_of(c), host) for c, host in taken.items()])
        layout.take(taken)
        waiting = later
    return waves, layout


def _subjects(layout: Layout, step: Step) -> set[_Subject]:
    subjects: set[_Subject] = set()
    for consumer, host in step.items():
        item = layout.item(consumer)
        hinted = (other for hint in CONSUMER_HINTS for other in item.hints.get(hint, ()))
        subjects.update(("consumer", name) for name in (consumer, *hinted))
        subjects.update(("host", name) for name in (host, *layout.fleet.siblings(host)))
        subjects.update(("group", g) for g in item.groups if not layout.fleet.groups[g].soft)
    return subjects


def _once_in_a_wave(layout: Layout, step: Step) -> set[_Subject]:
    """A call moves a consumer once, and would judge two steps of an affinity group as one."""
    groups = (name for c in step for name in affinity_groups(layout.fleet, layout.item(c)))
    return {*(("consumer", name) for name in step), *(("group", name) for name in groups)}
