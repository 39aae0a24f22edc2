"""The connection to the broker, and the request context that rides on each message."""

from typing import Any

import oslo_messaging
from oslo_config import cfg
from oslo_context import context

from scheduler import conf_check
from scheduler.model import errors
from scheduler.model.text import printable

# kombu's in-process broker, for the demo and tests.
EMBEDDED_URL = "kombu+memory:////"


def connect(conf: cfg.ConfigOpts, url: str | None = None) -> Any:
    """Make an RPC transport. It opens no connection until it is used."""
    try:
        return oslo_messaging.get_rpc_transport(
            conf, url=url, allowed_remote_exmods=[errors.__name__]
        )
    except (oslo_messaging.InvalidTransportURL, oslo_messaging.DriverLoadFailure, ValueError):
        conf_check.check(conf)  # if some other option is the cause, this names it
        # Their messages repeat the URL, password included.
        raise errors.BadInput(
            "transport_url is not a usable URL; expected rabbit://USER:PASSWORD@HOST:PORT/"
        ) from None


class RequestIds(oslo_messaging.NoOpSerializer):  # type: ignore[misc]
    """Carries a caller's request ids into the server's log, and nothing else: never a token."""

    def serialize_context(self, ctxt: Any) -> dict[str, str]:
        values = ctxt if isinstance(ctxt, dict) else ctxt.to_dict()
        return _request_ids(values)

    def deserialize_context(self, ctxt: dict[str, Any]) -> context.RequestContext:
        ids = _request_ids(ctxt)
        # Making a context installs it for this thread, where oslo.log finds it.
        return context.RequestContext(
            request_id=ids.get("request_id"), global_request_id=ids.get("global_request_id")
        )


def _request_ids(values: dict[str, Any]) -> dict[str, str]:
    return {
        key: printable(values[key][:80])
        for key in ("request_id", "global_request_id")
        if isinstance(values.get(key), str)
    }
