"""The connection to the broker, and the request context that each message carries."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import oslo_messaging
from oslo_config import cfg
from oslo_context import context

from scheduler.common import conf_check
from scheduler.model import errors, limits
from scheduler.model.history import Actor
from scheduler.model.text import printable
from scheduler.rpc import messaging_options

LOG = logging.getLogger(__name__)

# The demo and the tests use kombu's in-process broker.
EMBEDDED_URL = "kombu+memory:////"
# The keys of a context that hold an Actor, and the lengths to which they are cut.
_ACTOR_KEYS = {"billet_actor": limits.NAME_LENGTH, "billet_reason": limits.VALUE_LENGTH}


def connect(conf: cfg.ConfigOpts, url: str | None = None) -> Any:
    """Make an RPC transport. It opens no connection until it is used."""
    messaging_options.register(conf)
    try:
        return oslo_messaging.get_rpc_transport(
            conf, url=url, allowed_remote_exmods=[errors.__name__]
        )
    except (oslo_messaging.InvalidTransportURL, oslo_messaging.DriverLoadFailure, ValueError):
        conf_check.check(conf)  # If some other option is the cause, this names it.
        # These errors' messages repeat the URL, password included.
        raise errors.BadInput(
            "transport_url is not a usable URL; expected rabbit://USER:PASSWORD@HOST:PORT/"
        ) from None


def listen(
    new_server: Callable[[], Any], where: str, stopping: threading.Event, retry_seconds: float = 10
) -> Any:
    """Start an RPC server, however many tries it takes. Returns it, or None once ``stopping``."""
    while not stopping.is_set():
        server = new_server()  # A server that has failed ignores a second start.
        try:
            server.start()  # This waits for an absent broker, but raises if one refuses.
        except Exception as error:
            LOG.error("Cannot listen on %s: %s", where, conf_check.safe_message(error))
            stopping.wait(retry_seconds)
        else:
            return server
    return None


class RequestIds(oslo_messaging.NoOpSerializer):  # type: ignore[misc]
    """Carries a caller's request ids, and any actor that it names. Nothing else: never a token."""

    def serialize_context(self, ctxt: Any) -> dict[str, str]:
        values = _values(ctxt)
        return {**_request_ids(values), **_actor_keys(values)}

    def deserialize_context(self, ctxt: dict[str, Any]) -> context.RequestContext:
        ids = _request_ids(ctxt)
        # Making a context installs it for this thread, where oslo.log finds it.
        made = _CallerContext(
            request_id=ids.get("request_id"), global_request_id=ids.get("global_request_id")
        )
        made.actor = Actor(*map(_actor_keys(ctxt).get, _ACTOR_KEYS))
        return made


class _CallerContext(context.RequestContext):
    actor: Actor


def with_actor(ctxt: Any, actor: Actor) -> dict[str, Any]:
    """A context to send, which also says who is calling. An earlier release ignores that."""
    return {**_values(ctxt), **dict(zip(_ACTOR_KEYS, actor, strict=True))}


def actor_of(ctxt: object) -> Actor:
    return ctxt.actor if isinstance(ctxt, _CallerContext) else Actor()


def _values(ctxt: Any) -> dict[str, Any]:
    return ctxt if isinstance(ctxt, dict) else dict(ctxt.to_dict())


def _actor_keys(values: dict[str, Any]) -> dict[str, str]:
    given = ((key, values.get(key), most) for key, most in _ACTOR_KEYS.items())
    return {key: text[:most] for key, text, most in given if text and isinstance(text, str)}


def _request_ids(values: dict[str, Any]) -> dict[str, str]:
    return {
        key: printable(values[key][:80])
        for key in ("request_id", "global_request_id")
        if isinstance(values.get(key), str)
    }
