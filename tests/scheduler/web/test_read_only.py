"""Visitors can change nothing, and can take only their share of a scheduler's time."""

import threading

import pytest

from scheduler.client import Unreachable
from scheduler.web import budget
from scheduler.web.budget import Busy, TimeBudget
from scheduler.web.reader import ReadOnlyClient
from scheduler.web.reading import FleetReading
from tests.support.processes import PATIENCE
from tests.support.simulated import Simulated
from tests.support.web import RecordingClient, examples, serving

QUESTIONS = ("get_", "find_", "explain", "plan_moves")


def test_the_views_client_has_only_questions(cloud):
    client = RecordingClient(cloud)
    FleetReading(client)
    methods = [*vars(ReadOnlyClient(client, 1)), *client.methods]
    assert "plan_moves" in methods
    assert [name for name in methods if not name.startswith(QUESTIONS)] == []


def test_no_page_writes_to_the_ledger_or_the_history(cloud, site):
    before = cloud.manager.position, cloud.get_history()
    for path, query in examples(cloud):
        site.page(path, **query)
    assert (cloud.manager.position, cloud.get_history()) == before


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_only_get_and_head_are_served(site, method):
    answer = site.get("api/v1/claim?consumer=mail", method)
    assert (answer.status, answer.headers["Allow"]) == (405, "GET, HEAD")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def spend(self, seconds, error=None):
        self.now += seconds
        if error:
            raise error


def test_visitors_who_never_pause_get_their_share_and_no_more():
    clock, spent = Clock(), 0
    ask = TimeBudget("plans", 0.05, places=1, clock=clock).limit(clock.spend)
    clock.now = 86400.0  # A quiet day saves up no more than a quiet minute or two.
    while clock.now < 86400 + 3600:
        try:
            ask(2)
            spent += 2
        except Busy:
            clock.spend(1)
    assert spent == pytest.approx(3600 * 0.05 + budget.SAVED_SECONDS, abs=2)


def test_a_refusal_says_when_to_come_back():
    clock = Clock()
    ask = TimeBudget("plans", 0.25, places=1, clock=clock).limit(clock.spend)
    ask(12)  # This earns 3 seconds while it runs, and so leaves 4 owed.
    with pytest.raises(Busy, match=r"plans are rationed.* try again in 16 s"):
        ask(1)
    clock.spend(16)
    ask(1)


def test_an_outage_leaves_no_debt():
    clock = Clock()
    ask = TimeBudget("lookups", 0.05, places=1, clock=clock).limit(clock.spend)
    for _ in range(3):
        with pytest.raises(Unreachable):
            ask(35, Unreachable("no answer"))
    ask(0.01)


def test_calls_past_the_places_are_refused_at_once():
    entered, leave = threading.Event(), threading.Event()
    limit = TimeBudget("plans", 1, places=1).limit
    slow = threading.Thread(target=limit(lambda: (entered.set(), leave.wait(PATIENCE))))
    slow.start()
    entered.wait(PATIENCE)
    with pytest.raises(Busy):
        limit(list)()
    leave.set()
    slow.join()
    assert limit(list)() == []


def test_costly_questions_run_out_before_any_other_page_does(monkeypatch):
    cloud, clock = Simulated(), Clock()
    cloud.hypervisors(hv={})
    plan = RecordingClient.plan_moves
    monkeypatch.setattr(
        RecordingClient, "plan_moves", lambda *given: clock.spend(10) or plan(*given)
    )
    monkeypatch.setattr(TimeBudget.__init__, "__defaults__", (clock,))
    with serving(cloud, scheduler_share=0.05) as site:
        assert site.api("drain", name="hv").status == 200
        for answer in (site.api("drain", name="hv"), site.page("fit", vcpus=1)):
            assert (answer.status, answer.headers["Retry-After"]) == (429, "90")
        assert site.page("host", name="hv").status == 200


def test_pages_of_the_whole_fleet_ask_the_scheduler_nothing(cloud, monkeypatch):
    with serving(cloud, refresh_interval=3600) as site:
        site.page("fleet")
        monkeypatch.setattr(RecordingClient, "_call", None)
        assert [site.page(path).status for path in ("fleet", "map", "hosts")] == [200] * 3
