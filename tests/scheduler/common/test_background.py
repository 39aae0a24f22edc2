import logging
import queue
import subprocess
import sys
import threading
import types

from scheduler.common import background
from scheduler.common.background import BackgroundLoop, FailureLog
from scheduler.model.errors import Unavailable
from tests.support.manual import ROOT
from tests.support.processes import PATIENCE

NEVER = 3600


def test_a_wake_during_a_round_gets_a_round_of_its_own():
    begun, go_on, ended = queue.Queue(), threading.Event(), []

    def work():
        begun.put(None)
        go_on.wait(PATIENCE)
        ended.append(None)

    loop = BackgroundLoop("Working", work, NEVER)
    loop.start()
    begun.get(timeout=PATIENCE)
    loop.wake()
    loop.wake()
    go_on.set()
    loop.wait(PATIENCE)
    loop.stop()
    assert len(ended) == 2


def test_a_lasting_failure_is_logged_once_and_does_not_end_the_loop(caplog):
    rounds = []

    def work():
        rounds.append(None)
        raise Unavailable("Nova is away")

    loop = BackgroundLoop("Working", work, pause=None)
    loop.start()
    for _ in range(3):
        loop.wake()
        loop.wait(PATIENCE)
    loop.stop()
    assert len(rounds) >= 3
    assert caplog.messages == ["Working failed: Nova is away"]


def test_the_pause_is_asked_for_after_each_round():
    events = []

    def pause():
        events.append("pause")
        if len(events) == 4:
            loop.stop()
        return 0

    loop = BackgroundLoop("Working", lambda: events.append("work"), pause)
    loop.run()
    assert events == ["work", "pause", "work", "pause"]


def test_a_loop_that_was_stopped_first_does_no_work():
    rounds = []
    loop = BackgroundLoop("Working", lambda: rounds.append(None), 0)
    loop.stop()
    loop.join()
    loop.start()
    loop.join()
    assert rounds == []


def test_join_waits_for_the_last_round_whose_failure_is_not_logged(caplog):
    begun, go_on, ended = threading.Event(), threading.Event(), []

    def work():
        begun.set()
        go_on.wait(PATIENCE)
        ended.append(None)
        raise Unavailable("the ledger is closed")

    loop = BackgroundLoop("Working", work, 0)
    loop.start()
    assert begun.wait(PATIENCE)
    loop.stop()
    go_on.set()
    loop.join()
    assert (len(ended), caplog.messages) == (1, [])


def test_a_failure_is_logged_when_it_begins_changes_lasts_long_or_ends(caplog, monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(background, "time", clock)
    caplog.set_level(logging.INFO)
    failures = FailureLog("Working")
    away, bug = Unavailable("rabbit://me:secret@broker/ is away"), TypeError("a bug")

    for clock.now, error in [(0, away), (1, away), (NEVER, away), (NEVER, bug), (NEVER, None)]:
        with failures.attempt():
            if error:
                raise error

    assert [(record.levelname, bool(record.exc_info)) for record in caplog.records] == [
        ("WARNING", False),
        ("WARNING", False),
        ("WARNING", True),
        ("INFO", False),
    ]
    assert caplog.messages[2:] == ["Working failed: a bug", "Working works again"]
    assert "secret" not in caplog.text


ON_EVENTLET = """
import os
os.environ["BILLET_CONCURRENCY"] = "eventlet"
from scheduler.common import concurrency
concurrency.start()
import threading
from scheduler.common.background import BackgroundLoop

rounds = []
loop = BackgroundLoop("Counting", lambda: rounds.append(concurrency.is_green()), None)
for step in (loop.start, loop.wake):
    step()
    loop.wake()
    loop.wait(120)
loop.stop()
loop.join()

begun = threading.Event()
hung = BackgroundLoop("Hanging", lambda: (begun.set(), threading.Event().wait()), 0)
hung.start()
begun.wait()
hung.stop()
hung.join(0.01)
print(len(rounds) >= 2, all(rounds))
"""


def test_it_works_on_eventlet_where_a_hung_round_does_not_hold_up_the_exit():
    command = [sys.executable, "-c", ON_EVENTLET]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert (ran.returncode, ran.stdout) == (0, "True True\n"), ran.stderr
