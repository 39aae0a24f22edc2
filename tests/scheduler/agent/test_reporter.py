import itertools
import queue
import threading
import types

import pytest

from scheduler.agent import Feed, reporter, sampler
from scheduler.agent.reporter import Reporter
from scheduler.agent.sampler import NoReading, Sampler
from scheduler.model import limits
from scheduler.model.errors import BilletError, Unavailable
from tests.support.processes import PATIENCE, wait_until

NEVER = 3600


@pytest.fixture
def start():
    """Starts a reporter, and returns it with the queue of what it sends."""
    started = []

    def start(read, interval=0.01, before_cast=lambda: None, **feed):
        sent = queue.Queue()

        def cast(arguments):
            before_cast()
            sent.put(arguments)

        started.append(Reporter(Feed("baremetal", "a", read, **feed), cast, lambda: interval))
        started[-1].start()
        return started[-1], lambda: sent.get(timeout=PATIENCE)

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(reporter, "time", clock)
    monkeypatch.setattr(sampler, "time", clock)
    return clock


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def numbered():
    numbers = itertools.count(1)
    return lambda: {"number": next(numbers)}


def test_an_unchanged_reading_is_sent_every_interval(start):
    _, sent = start(lambda: {"nodes": []}, cluster_name="c", availability_zone="z")
    first, second = sent(), sent()
    assert first.pop("timestamp") != second.pop("timestamp")
    capabilities = {"nodes": [], "report_interval": 0.01, "availability_zone": "z"}
    expected = {"service_name": "baremetal", "host": "a", "cluster_name": "c"}
    assert first == second == {**expected, "capabilities": capabilities}


def test_a_request_brings_a_new_reading_at_once(start):
    loop, sent = start(numbered(), NEVER)
    assert sent()["capabilities"]["number"] == 1
    loop.report_now()
    assert sent()["capabilities"]["number"] == 2


@pytest.mark.parametrize(
    "error", [BilletError("no disk"), KeyError("no disk"), SystemExit("no disk")]
)
def test_a_failing_source_sends_nothing_and_is_logged_once(start, caplog, error):
    count = numbered()

    def read():
        if 2 <= (reading := count())["number"] <= 4:
            raise error
        return reading

    _, sent = start(read)
    assert [sent()["capabilities"]["number"] for _ in range(2)] == [1, 5]
    assert sum("no disk" in record.getMessage() for record in caplog.records) == 1


def test_a_slow_reading_is_not_sent(start, clock):
    count = numbered()

    def read():
        if (reading := count())["number"] == 1:
            clock.now += 2 * NEVER + 1
        return reading

    _, sent = start(read, NEVER)
    assert sent()["capabilities"]["number"] == 2


def test_a_reading_does_not_wait_for_the_broker(start, clock):
    def broker():
        if not clock.now:
            clock.now += 2 * NEVER + 1
            raise Unavailable("away")

    _, sent = start(numbered(), NEVER, broker)
    assert sent()["capabilities"]["number"] == 2


def test_a_dead_pooled_connection_costs_no_report(start):
    failures = [Unavailable("reset")]

    def broker():
        if failures:
            raise failures.pop()

    _, sent = start(numbered(), NEVER, broker)
    assert sent()["capabilities"]["number"] == 1


def test_parts_share_a_timestamp_and_observers_see_the_whole(start, monkeypatch):
    monkeypatch.setattr(limits, "HOSTS_PER_PART", 10)
    nodes = [{"name": f"n{number}"} for number in range(11)]
    seen = queue.Queue()
    _, sent = start(lambda: {"nodes": nodes}, NEVER, observers=[seen.put])
    first, second, reading = sent(), sent(), seen.get(timeout=PATIENCE)
    assert [report["capabilities"]["part"] for report in (first, second)] == [[0, 2], [1, 2]]
    assert first["timestamp"] == second["timestamp"] == reading.timestamp
    assert reading.capabilities == {"nodes": nodes}


def test_a_stuck_observer_delays_nothing_and_then_gets_the_newest(start, gate):
    seen = queue.Queue()

    def observe(reading):
        seen.put(reading.capabilities["number"])
        gate.wait()
        raise RuntimeError("and it fails, too")

    loop, sent = start(numbered(), NEVER, observers=[observe])
    assert seen.get(timeout=PATIENCE) == 1
    for number in (1, 2, 3):
        assert sent()["capabilities"]["number"] == number
        if number < 3:
            loop.report_now()
    gate.set()
    assert seen.get(timeout=PATIENCE) == 3


def test_a_hung_source_holds_few_threads_and_comes_back(clock, gate):
    def readers():
        return sum(thread.name == "read hung" for thread in threading.enumerate())

    recovered = threading.Event()
    source = Sampler(Feed("volume", "hung", lambda: {"up": gate.wait()}), recovered.set)
    counts = []
    for clock.now in (0, 0, 1e3, 1e3, 2e3, 3e3, 4e3, 5e3):
        with pytest.raises(NoReading, match="no answer within"):
            source.take(0.001)
        counts.append(readers())
    assert counts == [1, 1, 2, 2, 3, 4, 4, 4]

    gate.set()
    assert recovered.wait(PATIENCE)
    wait_until(lambda: not readers(), "the reads to end", interval=0.01)
    assert source.take(PATIENCE).capabilities == {"up": True}


def test_a_read_that_never_ends_is_replaced(clock, gate):
    source = Sampler(Feed("volume", "a", lambda: {"up": clock.now > 0 or hang()}), lambda: None)
    hung = threading.Event()

    def hang():
        hung.set()
        gate.wait()

    with pytest.raises(NoReading):
        source.take(0.001)
    assert hung.wait(PATIENCE)
    clock.now = 10 * PATIENCE
    assert source.take(PATIENCE).capabilities == {"up": True}
