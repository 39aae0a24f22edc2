"""Whether Billet could listen where nova-scheduler does, and declare its queues as Nova has."""

import contextlib
from collections.abc import Iterator
from typing import Any

import amqp
from oslo_config import cfg

from scheduler.common.conf_check import safe_message
from scheduler.nova import broker, configuration, options
from scheduler.nova.check.nova_options import FOLLOW
from scheduler.nova.check.reference import Reference
from scheduler.nova.configuration import nova_conf
from scheduler.nova.shadow.listener import TOPIC
from scheduler.rpc import transport
from scheduler.shadow.incompatibility import Incompatibility, queue_differences, queue_settings

_URL_CURE = (
    f"Give [{options.GROUP}] transport_url the value of nova-api, or leave it to config_files."
)
_MATCH = f"{FOLLOW} Leave [{options.GROUP}] transport_url unset."
_QUORUM_ARGUMENTS = {
    "x-delivery-limit": "rabbit_quorum_delivery_limit",
    "x-max-in-memory-length": "rabbit_quorum_max_memory_length",
    "x-max-in-memory-bytes": "rabbit_quorum_max_memory_bytes",
}


def differences(conf: cfg.ConfigOpts, nova: Reference) -> list[Incompatibility]:
    """Compare the settings with Nova's files. If they agree, ask the broker too."""
    settings = conf[options.GROUP]
    url = broker.with_classic_fanout(settings.transport_url)
    ours = transport.connect(configuration.messaging(conf), url)
    found: list[Incompatibility] = []
    if nova.settings.transport_url:
        messaging = nova_conf.for_messaging(nova.paths, conf.state_path)
        theirs = transport.connect(messaging, nova.settings.transport_url)
        found += queue_differences(theirs, ours, "nova.conf", _MATCH)
    if found or not queue_settings(ours):
        return found
    if not ours._driver._url.hosts:  # oslo.messaging would try this machine.
        return [Incompatibility("queue", "transport_url", "is not set", _URL_CURE)]
    try:
        with contextlib.closing(ours._driver._get_connection("listen", retry=0)) as borrowed:
            channel = borrowed.connection.channel
            return list(_ask_broker(channel, queue_settings(ours), settings.control_exchange))
    except Exception as error:  # These come from kombu, amqp and sockets.
        problem = f"leads to no broker that can be used: {safe_message(error)}"
        return [Incompatibility("queue", "transport_url", problem, _URL_CURE)]


def _ask_broker(channel: Any, ours: dict[str, Any], exchange: str) -> Iterator[Incompatibility]:
    """Declare again what exists, as Billet would. That changes nothing, and fails on a mismatch."""
    try:
        channel.exchange_declare(exchange, "topic", passive=True)
        channel.queue_declare("conductor", passive=True)
    except amqp.NotFound:
        problem = f"leads to a broker with no nova-conductor on the exchange {exchange}"
        yield Incompatibility("queue", "transport_url", problem, _URL_CURE)
        return
    arguments = {}
    if ours["rabbit_quorum_queue"]:
        limits = {key: ours[name] for key, name in _QUORUM_ARGUMENTS.items() if ours[name]}
        arguments = {"x-queue-type": "quorum", **limits}
    durable = ours["rabbit_quorum_queue"] or ours["amqp_durable_queues"]
    lasting = ours["rabbit_transient_quorum_queue"] or ours["rabbit_stream_fanout"]

    with (found := _Declarations()).trying(TOPIC):
        channel.queue_declare(TOPIC, passive=True)
        auto_delete = ours["amqp_auto_delete"]
        channel.queue_declare(TOPIC, durable=durable, auto_delete=auto_delete, arguments=arguments)
    for fanout in (f"{TOPIC}_fanout", "conductor_fanout"):
        with found.trying(fanout):
            channel.exchange_declare(fanout, "fanout", passive=True)
            channel.exchange_declare(fanout, "fanout", durable=lasting, auto_delete=True)
    yield from found.refused


class _Declarations:
    def __init__(self) -> None:
        self.refused: list[Incompatibility] = []

    @contextlib.contextmanager
    def trying(self, name: str) -> Iterator[None]:
        try:
            yield
        except amqp.NotFound:
            pass  # Billet would be the first to declare it.
        except amqp.PreconditionFailed as error:
            self.refused.append(Incompatibility("queue", name, safe_message(error), _MATCH))
        except amqp.AccessRefused as error:
            cure = "Give Billet's user on Nova's broker the permissions that Nova's own has."
            self.refused.append(Incompatibility("permission", name, safe_message(error), cure))
