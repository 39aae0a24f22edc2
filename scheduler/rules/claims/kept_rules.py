"""``keep_rules``: a claim's new item takes from the old one what its caller no longer knows.

Cinder, for one, has a volume's hints only while it creates that volume. The key came with
RPC version 1.2.
"""

from scheduler.model import fields
from scheduler.model.request import Item
from scheduler.state.state import State

KEY = "keep_rules"


def split(document: object, field: str) -> tuple[object, bool]:
    """An item's document without ``keep_rules``, and whether that was true."""
    if not isinstance(document, dict) or KEY not in document:
        return document, False
    rest = {key: value for key, value in document.items() if key != KEY}
    return rest, fields.flag(document[KEY], f"{field}.{KEY}")


def merged(state: State, new: Item, new_host: str, old: Item, old_host: str) -> Item:
    """The new rules, with the zones, hints and QoS specs of the old where they have none."""
    zones = new.availability_zone or old.availability_zone
    if zones and not new.availability_zone and new_host != old_host:
        # A consumer that is sent out of its zones belongs to the zone in which it arrives.
        host = state.fleet.hosts.get(new_host)
        if host and host.zone not in zones:
            zones = (host.zone,) if host.zone else ()
    same_type = new.volume.get("volume_type_id") == old.volume.get("volume_type_id")
    return new._replace(
        availability_zone=zones,
        hints={**old.hints, **new.hints},
        qos_specs=old.qos_specs if same_type and not new.qos_specs else new.qos_specs,
    )
