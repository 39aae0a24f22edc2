"""Calls on two schedulers, with their threads interleaved at every lock and ledger access.

Whatever the interleaving, the answers must be linearizable: those that one scheduler would give to
the calls in some order, in which a call that ended before another began comes first.
"""

import contextlib
import functools
import itertools
import random
from collections import Counter
from typing import Any, NamedTuple

from scheduler.ledger.opening import open_url
from scheduler.model import events
from scheduler.model.errors import NoValidHost
from tests.property.examples import seeds
from tests.property.interleaving import Lock, Threads
from tests.support.simulated import Simulated, server

HOSTS = ("h1", "h2")  # each has room for one server
CONSUMERS = ("x", "y", "z")
CALLERS = 4
STEPS = 100


class Operation(NamedTuple):
    method: str
    consumer: str
    scheduler: int
    began: int
    ended: int
    host: Any


def test_every_answer_is_that_of_some_serial_order(tmp_path):
    threads, seen = Threads(), Counter()
    with threads.owning_locks("scheduler"), two_schedulers(threads, tmp_path, seen) as schedulers:
        for seed in seeds(600):
            chance = random.Random(seed)
            before = fill(schedulers, chance)
            history, clock = [], itertools.count()
            callers = [
                functools.partial(make_calls, schedulers, script(chance), clock, history)
                for _ in range(CALLERS)
            ]
            threads.run(callers, chance, STEPS)
            after = claims(schedulers[0])
            assert claims(schedulers[1]) == after
            story = "\n".join(map(str, [f"BILLET_SEED={seed}", before, *history, after]))
            assert linearizable(before, history, after), story
            seen.update(call.method if call.host else "no host" for call in history)
    assert {"select", "look", "no host", events.LostRace} <= seen.keys()
    assert {"shared commit", "shared with a release"} <= seen.keys()


def test_the_checker_rejects_a_grant_from_before_a_release():
    release = Operation("release", "x", 1, began=0, ended=2, host=None)
    overlapping = Operation("select", "x", 0, began=1, ended=3, host="h1")
    assert linearizable({"x": "h1"}, [release, overlapping], {})
    assert not linearizable({"x": "h1"}, [release, overlapping._replace(began=3, ended=4)], {})


@contextlib.contextmanager
def two_schedulers(threads, folder, seen):
    # SQLite's own write lock would block a thread out of sight, so this one stands before it.
    writing = Lock(threads)
    with contextlib.ExitStack() as stack:
        schedulers = []
        for _ in range(2):
            ledger = stack.enter_context(contextlib.closing(open_url(f"sqlite:///{folder}/ledger")))
            take_turns_to_write(ledger, writing, seen)
            scheduler = Simulated(ledger)
            scheduler.hypervisors(**{host: {} for host in HOSTS})
            scheduler.manager.listen(lambda event: seen.update([type(event)]))
            schedulers.append(scheduler)
        yield schedulers


def take_turns_to_write(ledger, writing, seen):
    real_commit, real_locked = ledger.commit, ledger.locked

    def commit(entry):
        if sum(change.value is not None for change in entry.changes) > 1:
            seen["shared commit"] += 1
        if len({change.value is None for change in entry.changes}) == 2:
            seen["shared with a release"] += 1
        with writing:
            return real_commit(entry)

    @contextlib.contextmanager
    def locked():
        with writing, real_locked() as head:
            yield head

    ledger.commit, ledger.locked = commit, locked


def fill(schedulers, chance):
    """Start afresh, so that a seed plays the same way alone."""
    for scheduler in schedulers:
        scheduler.wait(100)
        scheduler.hypervisors(**{host: {} for host in HOSTS})
    chance.choice(schedulers).release_claims(consumers=list(CONSUMERS))
    for consumer in chance.sample(CONSUMERS, chance.choice([0, 1, 2, 2, 2])):
        chance.choice(schedulers).select(server(4, consumer))
    return claims(chance.choice(schedulers))


def script(chance):
    """One caller's calls. Half of them release on one scheduler and go on at the other."""
    first, consumer = chance.randrange(2), chance.choice(CONSUMERS)
    if chance.random() < 0.5:
        return [("select", consumer, first)]
    then = chance.choice(["select", "select", "look"])
    return [("release", consumer, first), (then, chance.choice([consumer, *CONSUMERS]), 1 - first)]


def make_calls(schedulers, calls, clock, history):
    for method, consumer, index in calls:
        began = next(clock)
        host = call(schedulers[index], method, consumer)
        history.append(Operation(method, consumer, index, began, next(clock), host))


def call(scheduler, method, consumer):
    if method == "release":
        return scheduler.release_claims(consumers=[consumer])
    if method == "look":
        return claims(scheduler).get(consumer)
    try:
        return scheduler.select(server(4, consumer))[0]
    except NoValidHost:
        return None


def claims(scheduler):
    return {claim["consumer"]: claim["host"] for claim in scheduler.get_claims()}


def linearizable(state, calls, final):
    if not calls:
        return state == final
    first_end = min(call.ended for call in calls)
    for call in calls:
        after = serial_effect(state, call) if call.began < first_end else None
        if after is not None and linearizable(after, [c for c in calls if c is not call], final):
            return True
    return False


def serial_effect(state, call):
    """The claims after a call, or None if a lone scheduler could not have given its answer."""
    if call.method == "release":
        return {consumer: host for consumer, host in state.items() if consumer != call.consumer}
    if call.method == "look" or call.consumer in state:
        return state if call.host == state.get(call.consumer) else None
    free = set(HOSTS) - set(state.values())
    if call.host is None:
        return None if free else state
    return {**state, call.consumer: call.host} if call.host in free else None
