"""The driver against a scheduler, or a version cap, that does not allow ``keep_rules``."""

import contextlib
import threading
from datetime import datetime
from unittest import mock

import oslo_messaging
import pytest
from oslo_config import cfg

from scheduler.cinder.claims import ClaimKeeper
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Backend, Records, Volume
from scheduler.client import SchedulerClient
from scheduler.rpc import api, transport
from tests.support.simulated import Simulated, volume

THEN = datetime(2000, 1, 1)


class Endpoint:
    """Serves a simulated scheduler at one RPC version, and records the calls that reach it."""

    def __init__(self, billet, version):
        self.target = oslo_messaging.Target(version=version)
        self.calls = []
        self._billet = billet
        for method in api.METHOD_VERSIONS:
            setattr(self, method, lambda ctxt, _name=method, **given: self._serve(_name, given))

    def _serve(self, method, arguments):
        self.calls.append((method, arguments))
        return self._billet.manager.call(method, arguments)


@contextlib.contextmanager
def client_of(endpoint, cap):
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[], default_config_dirs=[], use_env=False)
    target = oslo_messaging.Target(api.EXCHANGE, api.SCHEDULER_TOPIC, server="endpoint")
    connection = transport.connect(conf, transport.EMBEDDED_URL)
    server = oslo_messaging.get_rpc_server(connection, target, [endpoint])
    server.start()
    try:
        with SchedulerClient(conf, transport.EMBEDDED_URL, version_cap=cap) as client:
            yield client
    finally:
        server.stop()
        threading.Thread(target=server.wait).start()


@pytest.mark.parametrize(
    ("version", "cap", "kept"), [("1.1", None, False), ("1.2", "1.1", False), ("1.2", None, True)]
)
def test_keep_rules_is_left_out_where_it_is_not_allowed(monkeypatch, caplog, version, cap, kept):
    monkeypatch.setattr(api, "SCHEDULER_TOPIC", f"billet-kept-rules-{version}-{cap}")
    billet = Simulated()
    billet.pool("a@x")
    billet.pool("b@x")
    records = mock.create_autospec(Records)
    records.extra_specs.return_value = {}
    records.volumes.return_value = [Volume("v", "a@x#p", 10, "available", None, THEN, THEN, THEN)]
    backends = {name: Backend(name, None, "nova") for name in ("a@x", "b@x")}
    endpoint = Endpoint(billet, version)

    with client_of(endpoint, cap) as client:
        keeper = ClaimKeeper(client, records, "cinder", 60)
        operations = Operations(client, keeper, "cinder", backends)
        assert operations.extend(volume(20), "a@x#p") == "a@x#p"
        assert operations.migrate(volume(10), None) == "b@x#p"

    adopted = [given["claims"][0] for method, given in endpoint.calls if method == "adopt_claims"]
    moved = [given["item"] for method, given in endpoint.calls if method == "move_claim"]
    assert ["keep_rules" in item for item in adopted + moved] == [kept] * 3
    assert billet.claim("v")["moving_to"] == "b@x#p"
    assert ("may lose its zone" in caplog.text) is not kept
