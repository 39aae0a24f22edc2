"""Metrics, health and notifications from real daemons, and the rules that Prometheus is given."""

import contextlib
import http.client
import json
import socket
import subprocess

import oslo_messaging
import pytest

from tests.deploy.tools import program, run
from tests.support.daemons import Deployment
from tests.support.fleet import volumes
from tests.support.processes import LOOPBACK, PATIENCE, free_port


@pytest.fixture
def promtool():
    return program("promtool", "prometheus")


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, PATIENCE)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def monitored(port):
    return {"monitoring": {"enabled": True, "bind_port": port, "census_interval": 1}}


class Listener:
    def __init__(self):
        self.heard = []

    def info(self, context, publisher, event_type, payload, metadata):
        self.heard.append({"type": event_type, "publisher": publisher, **payload})

    def of(self, name):
        return [news for news in self.heard if news["type"] == f"billet.{name}"]


@contextlib.contextmanager
def listening(conf):
    listener, transport = Listener(), oslo_messaging.get_notification_transport(conf)
    targets = [oslo_messaging.Target(topic="notifications")]
    server = oslo_messaging.get_notification_listener(transport, targets, [listener])
    server.start()
    try:
        yield listener
    finally:
        server.stop()
        server.wait()
        transport.cleanup()


def test_the_alerts_fire_when_they_should(promtool):
    run(promtool, "check", "config", "etc/prometheus/prometheus.yml")
    run(promtool, "test", "rules", "tests/deploy/alerts_test.yml")


@pytest.mark.parametrize("concurrency", ["threading", "eventlet"])
def test_health_follows_the_broker_and_the_metrics_are_sound(
    broker, promtool, tmp_path, concurrency
):
    def wait_for_health(status, problem=""):
        def answered():
            found, body = get(port, "/health")
            return found == status and problem in body and json.loads(body)

        return site.wait_until(answered, f"health {status}", ignoring=ConnectionError)

    port = free_port()
    with Deployment(tmp_path, broker.fresh_url(), concurrency=concurrency) as site:
        scheduler = site.scheduler(options=monitored(port))
        site.baremetal_agent()
        assert wait_for_health(200) == {"healthy": True, "problems": {}}
        four_up = 'billet_hosts{kind="baremetal",state="up"} 4.0'
        with socket.create_connection((LOOPBACK, port)):  # a silent client holds nobody up
            site.wait_until(lambda: four_up in get(port, "/metrics")[1], "the nodes")
        metrics = get(port, "/metrics")[1]
        assert 'billet_hosts{kind="baremetal",state="maintenance"} 1.0' in metrics
        subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
        assert get(port, "/")[0] == 404
        with socket.socket() as other:  # It would fail if the scheduler had every address.
            other.bind(("127.0.0.2", port))

        broker.process.freeze()
        try:
            wait_for_health(503, '"broker"')
        finally:
            broker.process.thaw()
        wait_for_health(200)
        assert scheduler.stop() == 0
        assert "Traceback" not in scheduler.log()


def test_a_port_in_use_ends_the_scheduler(broker, tmp_path):
    port = free_port()
    with socket.create_server((LOOPBACK, port)), Deployment(tmp_path, broker.fresh_url()) as site:
        scheduler = site.scheduler(options=monitored(port))
        assert scheduler.wait() != 0
        assert f"cannot listen on {LOOPBACK} port {port}" in scheduler.log()
        assert "Traceback" not in scheduler.log()


def test_two_schedulers_announce_each_thing_once(broker, tmp_path):
    def set_backend(state):
        pool = {"storage_protocol": "FC", "total_capacity_gb": 10, "free_capacity_gb": 10}
        (tmp_path / "draft").write_text(json.dumps({**pool, "backend_state": state}))
        (tmp_path / "draft").replace(tmp_path / "pool.json")

    def select(consumer, size, **request):
        request["items"] = [volumes([consumer], size, project_id="p")]
        context = {"request_id": "req-1", "auth_token": "hunter2"}
        return client.call(context, "select_destinations", request=request)

    def is_refused():
        with pytest.raises(oslo_messaging.RemoteError) as error:
            select("huge", 11)
        return error.value.exc_type == "NoValidHost"  # and not NotReady

    options = {
        "monitoring": {"census_interval": 1},
        "oslo_messaging_notifications": {"driver": "messagingv2"},
    }
    set_backend("up")
    with Deployment(tmp_path, broker.fresh_url(), options) as site, listening(site.conf()) as news:
        schedulers, client = [site.scheduler("a"), site.scheduler("b")], site.bare_client("b")
        site.volume_agent(options={"san": {"stats_file": tmp_path / "pool.json"}})
        for name in "ab":
            site.wait_until_ready(site.bare_client(name), hosts=1)

        [placed] = select("brief", 1, ttl=1, owner="me")
        site.wait_until(is_refused, "a refusal")
        site.wait_until(lambda: news.of("claim.lapsed"), "a lapse")
        set_backend("down")
        site.wait_until(lambda: news.of("host.down"), "the pool to go down")
        set_backend("up")
        site.wait_until(lambda: news.of("host.up"), "the pool to come back")
        assert [scheduler.stop() for scheduler in schedulers] == [0, 0]

    wanted = {"consumer": "brief", "kind": "volume", "resources": {"DISK_GB": 1}}
    wanted |= {"project_id": "p", "host": placed["host"]}
    [placement], [refusal] = news.of("request.placed"), news.of("request.refused")
    assert (placement["consumers"], placement["request_id"]) == ([wanted], "req-1")
    assert (refusal["code"], refusal["publisher"]) == ("no_capacity", "billet-scheduler.b")
    [lapse] = news.of("claim.lapsed")
    assert lapse.items() >= {**wanted, "owner": "me", "moving_to": None}.items()
    for [change] in (news.of("host.down"), news.of("host.up")):
        assert (change["publisher"], change["hosts"]) == ("billet-scheduler.a", [placed["host"]])
    assert "hunter2" not in str(news.heard)
