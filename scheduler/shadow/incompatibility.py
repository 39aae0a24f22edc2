"""What ``billet nova check`` and ``billet cinder check`` list, and the checks that they share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from scheduler.model.errors import BilletError
from scheduler.rest.auth import POLICY_CURE

T = TypeVar("T")

# These are a configuration's options as text, by section in lower case and then by name.
WrittenOptions = Mapping[str, Mapping[str, str]]

# RabbitMQ refuses to declare a queue or an exchange that exists, if one of these differs.
QUEUE_OPTIONS = (
    "rabbit_quorum_queue",
    "rabbit_transient_quorum_queue",
    "rabbit_stream_fanout",
    "rabbit_quorum_delivery_limit",
    "rabbit_quorum_max_memory_length",
    "rabbit_quorum_max_memory_bytes",
    "amqp_durable_queues",
    "amqp_auto_delete",
)


class Incompatibility(NamedTuple):
    type: str  # It says what ``name`` is the name of, such as "flavor" or "option".
    name: str
    problem: str
    cure: str  # One or more whole sentences.


class Permissions:
    """Makes requests, and keeps a finding for each that policy forbids."""

    def __init__(self, cure: str = POLICY_CURE) -> None:
        self.missing: list[Incompatibility] = []
        self._cure = cure

    def attempt(self, name: str, request: Callable[[], T]) -> T | None:
        """The answer, or None if it is forbidden. Any other failure is raised."""
        try:
            return request()
        except BilletError as error:
            if getattr(error, "cure", None) != POLICY_CURE:
                raise
            self.lack(name, str(error))
            return None

    def lack(self, name: str, problem: str) -> None:
        self.missing.append(Incompatibility("permission", name, problem, self._cure))


def queue_settings(transport: Any) -> dict[str, Any]:
    """The settings with which a transport declares queues, those in its URL included."""
    if transport._driver._url.transport != "rabbit":
        return {}
    options = transport._driver.conf.oslo_messaging_rabbit
    return {name: options[name] for name in QUEUE_OPTIONS}


def queue_differences(theirs: Any, ours: Any, whose: str, cure: str) -> Iterator[Incompatibility]:
    """How two transports that must meet on one queue would fail to. ``whose`` is the first's."""
    # One broker may have several addresses, so only the virtual hosts are compared.
    their_vhost, our_vhost = _virtual_host(theirs), _virtual_host(ours)
    if their_vhost != our_vhost:
        problem = f"has the virtual host {their_vhost} in {whose}, but {our_vhost} in Billet"
        yield Incompatibility("queue", "transport_url", problem, cure)
    wanted, found = queue_settings(theirs), queue_settings(ours)
    for name in sorted(wanted.keys() & found.keys()):
        if wanted[name] != found[name]:
            problem = f"is {wanted[name]} in {whose}, but {found[name]} in Billet"
            yield Incompatibility("queue", name, problem, cure)


def _virtual_host(transport: Any) -> str:
    return str(transport._driver._url.virtual_host or "/")
