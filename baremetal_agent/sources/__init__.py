"""Where nodes come from. Sources are plug-ins in the ``billet.node_sources`` namespace."""

import abc
from typing import Any

from oslo_config import cfg


class NodeSource(abc.ABC):
    """Lists nodes. The constructor may raise ``BadInput``, and must not wait on anything."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self.conf = conf

    @classmethod  # noqa: B027
    def register_opts(cls, conf: cfg.ConfigOpts) -> None:
        """Register the source's own options. Called before the constructor."""

    @abc.abstractmethod
    def get_nodes(self) -> list[dict[str, Any]]:
        """Return every node, read afresh, as docs/reports.md describes them.

        Raise if that cannot be done: a short list retires the nodes that it leaves out. A
        ``BilletError`` or ``OSError`` is logged as one line, anything else with its traceback.
        """
