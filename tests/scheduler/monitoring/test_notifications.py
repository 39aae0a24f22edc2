import queue
import threading

import oslo_messaging
import pytest
from oslo_config import cfg

from scheduler.common import send_queue
from scheduler.common.conf import COMMON_OPTS
from scheduler.model.errors import BadInput, NoValidHost
from scheduler.monitoring import census, notifications, options
from scheduler.monitoring.monitor import Monitor
from scheduler.monitoring.outages import Outages
from tests.support.fleet import servers
from tests.support.processes import PATIENCE


@pytest.fixture
def configure(tmp_path):
    def configure(text=""):
        path = tmp_path / "billet.conf"
        path.write_text(f"[DEFAULT]\ntransport_url = fake:/\n[{send_queue.GROUP}]\n{text}")
        conf = cfg.ConfigOpts()
        conf.register_opts(COMMON_OPTS)
        options.register_opts(conf)
        conf([f"--config-file={path}"], default_config_dirs=[])
        return conf

    return configure


@pytest.fixture
def sent(monkeypatch):
    """What reaches oslo.messaging. tests/deploy has the broker's side."""
    sent = queue.Queue()
    monkeypatch.setattr(oslo_messaging.Notifier, "info", lambda _, __, *news: sent.put(news))
    return sent


@pytest.fixture
def notifier(cloud, configure, sent):
    notifier = notifications.Notifications(configure("driver = messagingv2"))
    cloud.manager.listen(notifier.on_event)
    yield notifier
    notifier.stop()


def test_a_repeat_tells_only_of_new_consumers_and_a_move_of_its_destination(cloud, notifier, sent):
    notifier.start()
    cloud.nodes("n1", "n2", "n3")
    for consumers in (["a"], ["a"], ["a", "b"]):
        cloud.select(servers(consumers))
    moved = cloud.call("move_claim", consumer="a")
    with pytest.raises(NoValidHost):
        cloud.select(servers(["c", "d"]))

    news = [sent.get(timeout=PATIENCE) for _ in range(4)]
    assert [(name, [each["consumer"] for each in p["consumers"]]) for name, p in news] == [
        ("billet.request.placed", ["a"]),
        ("billet.request.placed", ["b"]),
        ("billet.request.placed", ["a"]),
        ("billet.request.refused", ["c", "d"]),
    ]
    assert news[2][1]["consumers"][0]["host"] == moved["host"]


def test_an_absent_broker_costs_notifications_and_never_a_call(cloud, notifier, sent, monkeypatch):
    monkeypatch.setattr(notifier._queue, "_limit", 20)
    cloud.nodes(*"abcdef")
    for consumer in "12345":  # with no sender at work
        cloud.select(servers([consumer]))
    assert notifier.dropped == 3

    notifier.start()
    kept = [sent.get(timeout=PATIENCE) for _ in range(2)]
    cloud.select(servers(["6"]))
    kept.append(sent.get(timeout=PATIENCE))
    assert [payload["consumers"][0]["consumer"] for _, payload in kept] == ["1", "2", "6"]


def test_many_hosts_are_announced_in_parts(notifier, sent):
    notifier.start()
    notifier.announce("down", "baremetal", [f"n{n}" for n in range(1001)])
    assert [len(sent.get(timeout=PATIENCE)[1]["hosts"]) for _ in range(2)] == [1000, 1]


def test_the_first_scheduler_announces_hosts_and_its_successor_repeats_them(cloud):
    first, second = Outages("a"), Outages("b")

    def news(outages, *peers):
        return list(outages.changes(census.take(cloud.manager), list(peers)))

    cloud.nodes("n1")
    assert news(first, "b") == news(second, "a") == []
    cloud.wait(61)
    assert news(first, "b") == [("down", "baremetal", ["n1"])]
    assert news(first, "b") == news(second, "a") == []

    assert news(second) == []  # It may only have yet to hear of its peers.
    assert news(second) == [("down", "baremetal", ["n1"])]
    cloud.nodes("n1")
    assert news(second) == [("up", "baremetal", ["n1"])]


def test_a_scheduler_that_hears_no_reports_announces_nothing(cloud):
    outages = Outages("a")
    cloud.nodes("n1")
    cloud.manager.lose_reports(cloud.now)
    cloud.wait(61)
    for _ in range(3):
        assert list(outages.changes(census.take(cloud.manager), [])) == []


def test_nothing_runs_by_default(cloud, configure):
    before = set(threading.enumerate())
    monitor = Monitor(configure(), cloud.manager)
    monitor.start()
    assert set(threading.enumerate()) <= before
    monitor.stop()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("driver = mesagingv2", r"driver: .*mesagingv2.*messagingv2"),
        ("driver = log\ntransport_url = rabit://me:hunter2@127.0.0.1/", "transport_url is not"),
    ],
)
def test_bad_options_are_named(configure, text, message):
    with pytest.raises(BadInput, match=message) as refusal:
        notifications.Notifications(configure(text))
    assert "hunter2" not in str(refusal.value)
