"""The requests that Cinder makes of its scheduler, each with the operations that answer it.

A request copies what it needs from Cinder's arguments, so a shadow can place it later.
"""

import abc
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from scheduler.cinder import items
from scheduler.cinder.items import Document, Item
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Records, Volume, backend_of


class CinderSetup(NamedTuple):
    """What it takes, besides a request spec, to make an item."""

    records: Records
    filters: Collection[str]  # These are cinder.conf's, which decide what hints mean.
    volume_fields: Collection[str]  # Some pool's function reads these fields of a volume.


class VolumeRequest(abc.ABC):
    """``action`` and ``subject`` name a request, as in "create volume" and the volume's id."""

    action: str
    subject: str
    setup: CinderSetup
    # At most one of these is true. Otherwise the request claims nothing.
    makes_claim = moves_claim = False

    @abc.abstractmethod
    def place(self, billet: Operations, pool: str | None = None) -> str:
        """Answer the request with a pool, which must be ``pool`` if that is given."""

    def undone(self, volume: Volume) -> Volume:
        """The subject as it was while Cinder's scheduler was still deciding."""
        if self.makes_claim:
            return volume._replace(pool=None, status="creating", launched_at=None)
        return volume

    def _item(self, spec: Document, size: int) -> Item:
        return items.from_spec(spec, self.subject, size, self.setup.volume_fields)


class CreateRequest(VolumeRequest):
    """A create, or a retry of one."""

    action = "create volume"
    makes_claim = True

    def __init__(self, setup: CinderSetup, spec: Document, properties: Document) -> None:
        self.setup, self._spec, self.subject = setup, spec, spec["volume_id"]
        self._hints = dict(properties.get("scheduler_hints") or {})
        self._tried = list(properties.get("retry", {}).get("backends", []))

    def place(self, billet: Operations, pool: str | None = None) -> str:
        plain = self._item(self._spec, self._spec["volume_properties"]["size"])
        item = items.hinted(plain, self._hints, self.setup.filters, self.setup.records.volumes)
        return billet.create(item, pool or self._spec.get("resource_backend"), self._tried)


class AdditionRequest(VolumeRequest):
    """A snapshot or a group's copy is claimed. A managed volume already has its room."""

    def __init__(
        self, setup: CinderSetup, spec: Document, backend: str, project_id: str | None
    ) -> None:
        self.setup, self._spec, self._backend, self._project_id = setup, spec, backend, project_id
        self.action = (spec.get("operation") or "place").replace("_", " ")
        self.subject = spec.get("volume_id") or spec.get("snapshot_id") or spec["group_id"]
        self._size = spec["volume_properties"]["size"]
        self.makes_claim = bool(self._size) and not self.action.startswith("manage existing")

    def place(self, billet: Operations, pool: str | None = None) -> str:
        item = self._item(self._spec, self._size)
        item.setdefault("project_id", self._project())
        place = billet.create if self.makes_claim else billet.check
        return place(item, pool or self._backend)

    def _project(self) -> str | None:
        """The project of a snapshot or a group's copy, which its spec lacks and isolation needs."""
        snapshot_id = self._spec.get("snapshot_id")
        found = self.setup.records.volumes([snapshot_id]) if snapshot_id else []
        return found[0].project_id if found else self._project_id


class _ChangeRequest(VolumeRequest):
    """A change to a volume that exists."""

    moves_claim = True

    def __init__(self, setup: CinderSetup, spec: Document) -> None:
        self.setup, self._spec, self.subject = setup, spec, spec["volume_id"]
        self._volume = spec["volume_properties"]

    @property
    def _here(self) -> str:
        return str(self._volume.get("cluster_name") or self._volume["host"])

    def undone(self, volume: Volume) -> Volume:
        return volume._replace(
            pool=volume.pool if volume.pool and self._is_here(volume.pool) else self._here,
            size=self._volume["size"],
            volume_type_id=self._volume.get("volume_type_id", volume.volume_type_id),
            migration_status="starting",  # Its claim is then left moving.
        )

    def _is_here(self, pool: str) -> bool:
        """A volume that is older than pools names only its back end."""
        return self._here in (pool, backend_of(pool))


class ExtendRequest(_ChangeRequest):
    action = "extend volume"

    def __init__(self, setup: CinderSetup, spec: Document, pool: str, new_size: int) -> None:
        super().__init__(setup, spec)
        self._pool, self._new_size = pool, new_size

    def place(self, billet: Operations, pool: str | None = None) -> str:
        grown = items.extension(self._spec, self._new_size, self.setup.volume_fields)
        return billet.extend(grown, pool or self._pool)


class MigrateRequest(_ChangeRequest):
    action = "migrate volume"

    def __init__(self, setup: CinderSetup, spec: Document, backend: str) -> None:
        super().__init__(setup, spec)
        self._backend = backend

    def place(self, billet: Operations, pool: str | None = None) -> str:
        return billet.migrate(self._item(self._spec, self._volume["size"]), pool or self._backend)


class RetypeRequest(_ChangeRequest):
    action = "retype volume"

    def __init__(self, setup: CinderSetup, spec: Document, migration_policy: str) -> None:
        super().__init__(setup, spec)
        self._may_migrate = migration_policy != "never"

    def place(self, billet: Operations, pool: str | None = None) -> str:
        item = self._item(self._spec, self._volume["size"])
        if pool and not self._is_here(pool):
            return billet.migrate(item, pool)
        return billet.retype(item, self._here, self._may_migrate and not pool)


class GroupRequest(VolumeRequest):
    action = "create group"

    def __init__(self, setup: CinderSetup, group_id: str, specs: Sequence[Document]) -> None:
        self.setup, self.subject = setup, group_id
        zoned = ({**spec, "resource_properties": spec["volume_properties"]} for spec in specs)
        self._items = [self._item(spec, 0) for spec in zoned]

    def place(self, billet: Operations, pool: str | None = None) -> str:
        if pool is None:
            return billet.group(*self._items)
        for item in self._items:  # Each volume type may have its own pool of the back end.
            billet.check(item, backend_of(pool))
        return pool


def for_backend(
    setup: CinderSetup, spec: Document, backend: str, properties: Any, project_id: str | None
) -> VolumeRequest:
    """The request of any operation whose back end or pool Cinder has already chosen."""
    match spec.get("operation"):
        case "migrate_volume":
            return MigrateRequest(setup, spec, backend)
        case "extend_volume":
            return ExtendRequest(setup, spec, backend, int(properties["new_size"]))
    return AdditionRequest(setup, spec, backend, project_id)
