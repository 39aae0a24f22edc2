"""An agent as a service: its reporters, and their connection to the broker."""

import threading
from collections.abc import Sequence
from typing import Any

import oslo_messaging
from oslo_config import cfg

from scheduler.agent.feed import Feed
from scheduler.agent.reporter import Reporter
from scheduler.common import concurrency, service_backend
from scheduler.common.conf_check import safe_message
from scheduler.model.errors import Unavailable
from scheduler.rpc import api, messaging_options
from scheduler.rpc import transport as rpc_transport

# How long start() and stop() wait for a broker that may be away.
_BROKER_SECONDS = 3


class Agent(service_backend.service_base()):  # type: ignore[misc]
    """Reports each feed every ``report_interval``, and whenever a scheduler asks."""

    def __init__(self, conf: cfg.ConfigOpts, feeds: Sequence[Feed], transport: Any = None) -> None:
        self._conf = conf
        self._owns_transport = transport is None
        self._transport = transport or rpc_transport.connect(conf)
        messaging_options.register(self._transport.conf)  # The caller may have made the transport.
        self._client = oslo_messaging.get_rpc_client(
            self._transport,
            oslo_messaging.Target(api.EXCHANGE, api.SCHEDULER_TOPIC, version="1.0", fanout=True),
            # A report that waited for the broker would be taken for fresh when it arrived.
            retry=0,
        )
        self._make_server()  # Making one registers its options, so they are checked at start.
        self._reporters = [
            Reporter(feed, self._cast, lambda: conf.report_interval) for feed in feeds
        ]
        self._listener = threading.Thread(target=self._listen, name="listen", daemon=True)
        self._listening = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        # Listen first, or a scheduler that starts just now would miss the first report,
        # and its request for another would be lost.
        self._listener.start()
        self._listening.wait(_BROKER_SECONDS)
        for reporter in self._reporters:
            reporter.start()

    def stop(self) -> None:
        self._stopped.set()
        for reporter in self._reporters:
            reporter.stop()
        if self._listening.is_set():
            concurrency.join(self._listener, _BROKER_SECONDS)

    def wait(self) -> None:
        self._stopped.wait()

    def reset(self) -> None:
        """Report at once, which also puts a new ``report_interval`` into effect."""
        self.report_now()

    def report_now(self) -> None:
        for reporter in self._reporters:
            reporter.report_now()

    def _cast(self, arguments: dict[str, Any]) -> None:
        try:
            self._client.cast({}, "update_service_capabilities", **arguments)
        except Exception as error:  # Connecting raises kombu's and amqp's own classes.
            raise Unavailable(f"the broker did not take it: {safe_message(error)}") from None

    def _make_server(self) -> Any:
        target = oslo_messaging.Target(api.EXCHANGE, api.AGENT_TOPIC, server=self._conf.host)
        return oslo_messaging.get_rpc_server(
            self._transport, target, [_AgentEndpoint(self)], serializer=rpc_transport.RequestIds()
        )

    def _listen(self) -> None:
        server = rpc_transport.listen(
            self._make_server, "the broker", self._stopped, self._conf.report_interval
        )
        if server is not None:
            self._listening.set()
            self._stopped.wait()
            server.stop()
            server.wait()
        if self._owns_transport:
            self._transport.cleanup()


class _AgentEndpoint:
    target = oslo_messaging.Target(version=api.AGENT_VERSION)

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def publish_service_capabilities(self, context: Any) -> None:
        self._agent.report_now()
