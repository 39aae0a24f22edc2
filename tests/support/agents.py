"""An agent's configuration, and a listener that stands where a scheduler would."""

import contextlib
import queue
import uuid

import oslo_messaging
from oslo_config import cfg

from scheduler.common.conf import COMMON_OPTS
from scheduler.rpc import transport
from tests.support.processes import PATIENCE


def configured(directory, register_opts, text):
    path = directory / "agent.conf"
    path.write_text(text)
    conf = cfg.ConfigOpts()
    conf.register_opts(COMMON_OPTS)
    register_opts(conf)
    conf([f"--config-file={path}"], default_config_dirs=[])
    return conf


class Reports(queue.Queue):
    target = oslo_messaging.Target(version="1.0")

    def update_service_capabilities(self, context, **report):
        self.put(report)

    def next(self, wanted=lambda report: True):
        while not wanted(report := self.get(timeout=PATIENCE)):
            pass
        return report


@contextlib.contextmanager
def listening(conf, url=None):
    """Yields the reports that arrive, and a function that asks agents for more."""
    connection = transport.connect(conf, url)
    reports = Reports()
    target = oslo_messaging.Target("billet", "billet-scheduler", server=uuid.uuid4().hex)
    server = oslo_messaging.get_rpc_server(connection, target, [reports])
    agents = oslo_messaging.get_rpc_client(
        connection, oslo_messaging.Target("billet", "billet-agent", version="1.2", fanout=True)
    )
    server.start()
    try:
        yield reports, lambda: agents.cast({}, "publish_service_capabilities")
    finally:
        server.stop()
        server.wait()
        connection.cleanup()
