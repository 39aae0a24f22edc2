"""All that differs between releases of oslo.messaging."""

import sys

import oslo_messaging  # noqa: F401 (it loads the modules that are named below)
from oslo_config import cfg

# Each module holds a list of options that is named as its group is. Older releases do not have
# tracing, and leave the metrics options out of their public listing.
_MODULES = {
    "oslo_messaging_metrics": "oslo_messaging._metrics.client",
    "oslo_messaging_tracing": "oslo_messaging._tracing.client",
}


def register(conf: cfg.ConfigOpts) -> None:
    """Register the options that every call reads from its transport's configuration.

    Before 18.4, oslo.messaging registers them only on the global ``cfg.CONF``.
    """
    for group, module in _MODULES.items():
        conf.register_opts(getattr(sys.modules.get(module), group, []), group)
