"""Cinder's request specs and scheduler hints, as items of a Billet request."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from scheduler.cinder.records import Backend, Volume, backend_of
from scheduler.model.errors import InvalidRequest, NoValidHost

Item = dict[str, Any]
Document = Mapping[str, Any]

GROUP_HINT = "billet_group"
# Cinder assumes online_extend_support of a pool that does not mention it, but an extra spec cannot
# match a missing capability. So every forwarded pool states it under this name.
EXTENDS_ATTACHED = "extends_attached_volumes"
# Cinder ignores a hint unless its filter is in scheduler_default_filters, and so does the driver.
VOLUME_HINTS = {"same_host": "SameBackendFilter", "different_host": "DifferentBackendFilter"}
UNSUPPORTED_HINTS = {"local_to_instance": "InstanceLocalityFilter", "query": "JsonFilter"}
# These fields are always sent, for filter and goodness functions. Claims store them, so any other
# field, which may be a tenant's free text, is sent only if some pool's function reads it.
VOLUME_FIELDS = (
    "size",
    "availability_zone",
    "bootable",
    "multiattach",
    "project_id",
    "user_id",
    "volume_type_id",
)


def from_spec(spec: Document, consumer: str, size: int, more_fields: Iterable[str] = ()) -> Item:
    """What a request spec asks for. A size of 0 becomes 1, so use it with ``ignore_capacity``.

    ``more_fields`` are those of the volume's fields that pools' functions read.
    """
    volume = dict(spec.get("volume_properties") or {})
    volume_type = spec.get("volume_type") or {}
    if volume_type.get("id"):
        volume["volume_type_id"] = volume_type["id"]  # In a retype, the new one.
    # Only creates and groups have resource_properties: a migration may change the zone.
    zone = (spec.get("resource_properties") or {}).get("availability_zone")
    return _without_blanks(
        consumers=[consumer],
        kind="volume",
        resources={"DISK_GB": max(size, 1)},
        extra_specs=_texts(volume_type.get("extra_specs")),
        availability_zone=spec.get("availability_zones") or zone,
        project_id=volume.get("project_id"),
        qos_specs=_texts(volume.get("qos_specs")),
        volume={
            key: volume[key]
            for key in (*VOLUME_FIELDS, *more_fields)
            if isinstance(volume.get(key), str | int | float)
        },
    )


def extension(spec: Document, size: int, more_fields: Iterable[str] = ()) -> Item:
    """What a volume needs of its pool in order to grow to ``size``."""
    item = from_spec(spec, spec["volume_id"], size, more_fields)
    if spec["volume_properties"].get("attach_status") != "detached":
        item.setdefault("extra_specs", {})[f"capabilities:{EXTENDS_ATTACHED}"] = "<is> True"
    return item


def adoption(
    volume: Volume, extra_specs: Mapping[str, str], owner: str, reported: datetime
) -> Item:
    """An entry of ``adopt_claims``. The specs say whether later growth is thin or thick.

    A volume made after ``reported`` may not be in its pool's figures yet, and is subtracted.
    """
    made = volume.launched_at or volume.created_at
    return _without_blanks(
        consumer=volume.id,
        host=volume.pool,
        kind="volume",
        resources={"DISK_GB": volume.size},
        extra_specs=dict(extra_specs),
        availability_zone=volume.zone,
        project_id=volume.project_id,
        volume=_without_blanks(volume_type_id=volume.volume_type_id),
        owner=owner,
        unreported=made is not None and made > reported,
    )


def confined(
    item: Item,
    backends: Mapping[str, Backend],
    within: str | None = None,
    avoiding: Iterable[str] = (),
) -> Item:
    """Keep an item to Cinder's back ends that are in service, or to one of them or its pools.

    Billet may have pools that are not this Cinder's, and learns of a disabled one a little later.
    """
    usable = sorted(name for name, backend in backends.items() if backend.in_service)
    if within is not None:
        if backend_of(within) not in usable:
            raise NoValidHost("hosts_down", f"{within} is down, disabled or unknown in Cinder")
        usable = [within]
    if not usable:
        raise NoValidHost("hosts_down", "Cinder has no back end that is up and enabled")
    hints = _without_blanks(force_hosts=usable, ignore_hosts=sorted(set(avoiding)))
    return {**item, "hints": {**item.get("hints", {}), **hints}}


def hinted(
    item: Item,
    hints: Document,
    filters: Collection[str],
    look_up: Callable[[Sequence[str]], Iterable[Volume]],
) -> Item:
    """Apply a tenant's scheduler hints. Other projects' volumes are as if they did not exist."""
    for hint, needed in UNSUPPORTED_HINTS.items():
        if hints.get(hint) and needed in filters:
            raise NoValidHost("unsupported", f"Billet does not support the hint {hint}")
    volume_hints = {}
    for hint, needed in VOLUME_HINTS.items():
        if hints.get(hint) and needed in filters:
            found = (v for v in look_up(_names(hints, hint)) if not v.is_snapshot)
            volume_hints[hint] = sorted(
                v.id for v in found if v.project_id == item.get("project_id")
            )
    if volume_hints.get("same_host") == []:
        raise NoValidHost("no_match", "the hint same_host names no volume of this project")
    groups = _names(hints, GROUP_HINT) if GROUP_HINT in hints else []
    return _without_blanks(**item, tenant_groups=groups, hints=_without_blanks(**volume_hints))


def _names(hints: Document, hint: str) -> list[str]:
    names = hints[hint] if isinstance(hints[hint], list) else [hints[hint]]
    if not all(isinstance(name, str) and name for name in names):
        raise InvalidRequest(f"the hint {hint} must be a name or a list of names")
    return list(dict.fromkeys(names))


def _texts(values: Document | None) -> dict[str, str]:
    return {key: "" if value is None else str(value) for key, value in (values or {}).items()}


def _without_blanks(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
