"""Makes a claim keep its zones, hints and QoS specs, which Cinder states only for a create."""

import logging
from collections.abc import Callable
from typing import TypeVar

from scheduler.cinder.items import Item
from scheduler.client import UnsupportedVersion

LOG = logging.getLogger(__name__)

Answer = TypeVar("Answer")


def keeping_rules(send: Callable[[Item], Answer]) -> Answer:
    """Call ``send`` with the keys to add to its items: ``keep_rules``, if Billet can take it.

    That key needs RPC version 1.2. The refusal is not remembered, so the key is sent again as soon
    as the schedulers have been upgraded.
    """
    try:
        return send({"keep_rules": True})
    except UnsupportedVersion as error:
        LOG.warning("A claim that changes may lose its zone, hints and QoS specs: %s", error)
    return send({})
