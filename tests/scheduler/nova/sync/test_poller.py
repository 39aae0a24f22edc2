import queue
import threading

from scheduler.model.errors import Unavailable
from scheduler.nova.sync.poller import Poller

PATIENCE = 120


def test_a_wake_during_a_round_gets_a_round_of_its_own():
    begun, go_on, ended = queue.Queue(), threading.Event(), []

    def work():
        begun.put(None)
        go_on.wait(PATIENCE)
        ended.append(None)

    poller = Poller("Working", work, interval=3600)
    poller.start()
    begun.get(timeout=PATIENCE)
    poller.wake()
    poller.wake()
    go_on.set()
    poller.wait(PATIENCE)
    poller.stop()
    assert len(ended) == 2


def test_a_lasting_failure_is_logged_once_and_does_not_end_the_loop(caplog):
    rounds = []

    def work():
        rounds.append(None)
        raise Unavailable("Nova is away")

    poller = Poller("Working", work, interval=3600)
    poller.start()
    for _ in range(3):
        poller.wake()
        poller.wait(PATIENCE)
    poller.stop()
    assert len(rounds) >= 3
    assert caplog.messages == ["Working failed: Nova is away"]
