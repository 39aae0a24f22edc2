"""The one way down for a call: what is done on the lock, what off it, and by which worker."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.engine.planning import searches
from scheduler.model import limits
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Change
from scheduler.rules import methods
from scheduler.rules.batch import PendingCall
from scheduler.rules.call import Outcome
from scheduler.rules.registry import Rule, rpc_method
from tests.support.processes import PATIENCE
from tests.support.simulated import volume


def test_a_request_is_parsed_once_and_off_the_lock(cloud, monkeypatch):
    rule, locked = methods.RULES["select_destinations"], []

    def parse(request):
        locked.append(cloud.manager._replica.lock.locked())
        return rule.parse(request)

    cloud.pool(free=100)
    monkeypatch.setitem(methods.RULES, "select_destinations", rule._replace(parse=parse))
    cloud.select(volume(1, "small"))
    cloud.select(volume(1, " ".join(f"large{n}" for n in range(20))))
    assert locked == [False, False]


def test_a_selection_takes_one_turn(cloud, monkeypatch):
    replica, turns = cloud.manager._replica, []
    real_turn = replica.turn

    def turn():
        turns.append("turn")
        return real_turn()

    cloud.pool(free=100)
    monkeypatch.setattr(replica, "turn", turn)
    cloud.select(volume(1))
    assert turns == ["turn"]


def test_a_rule_may_write_claims_only_if_it_says_so(cloud):
    def release(state, call):
        return Outcome(changes=[Change("claims", "v", None)])

    cloud.pool(free=100)
    cloud.select(volume(1))
    with pytest.raises(RuntimeError, match="release writes claims without changes_claims"):
        cloud.manager.run(PendingCall(Rule(release), {}))
    assert cloud.claim("v")
    cloud.manager.run(PendingCall(Rule(release, changes_claims=True), {}))
    assert cloud.claim("v") is None


def test_two_rules_cannot_have_one_name():
    def audit(state, call):
        return Outcome()

    with pytest.raises(ValueError, match="two rules are named audit"):
        rpc_method()(audit)


def test_a_slow_question_holds_up_other_questions_but_no_search(cloud, monkeypatch):
    started, may_end = threading.Event(), threading.Event()

    def slow_work():
        started.set()
        return may_end.wait(PATIENCE)

    def slow_question(state, call):
        return Outcome.later(slow_work)

    def needs_a_search(state, call):
        search = call.searches.setdefault("key", searches.Search())
        if search.proposal is None:
            raise searches.SearchNeeded(search, "problem")
        return Outcome(search.proposal)

    monkeypatch.setattr(searches, "propose", lambda problem: f"answer to {problem}")
    monkeypatch.setattr(limits, "WAIT_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(cloud.manager.run, PendingCall(Rule(slow_question), {}))
        try:
            assert started.wait(PATIENCE)
            assert cloud.manager.run(PendingCall(Rule(needs_a_search), {})) == "answer to problem"
            with pytest.raises(Unavailable, match="slow questions is busy"):
                cloud.manager.run(PendingCall(Rule(slow_question), {}))
        finally:
            may_end.set()
    assert slow.result() is True
