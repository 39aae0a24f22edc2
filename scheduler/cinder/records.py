"""What the driver knows of Cinder's volumes and back ends, as plain values."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

_BEING_CREATED = {"creating", "downloading", "restoring-backup"}
NEVER_MADE = {"error", "error_managing", "deleting", "error_deleting", "error_managing_deleting"}
_MIGRATING = {"starting", "migrating", "completing"}


def backend_of(pool: str) -> str:
    """``host@backend`` from ``host@backend#pool``."""
    return pool.partition("#")[0]


class Volume(NamedTuple):
    """A volume, or a snapshot. ``pool`` is named after the cluster, if there is one."""

    id: str
    pool: str | None
    size: int
    status: str
    migration_status: str | None = None
    created_at: datetime | None = None
    scheduled_at: datetime | None = None
    launched_at: datetime | None = None  # For a snapshot, this is when it last changed.
    project_id: str | None = None
    volume_type_id: str | None = None
    is_snapshot: bool = False
    zone: str | None = None

    @property
    def failed(self) -> bool:
        """It never came to exist. One that broke later still takes up room."""
        return self.launched_at is None and self.status in NEVER_MADE

    @property
    def on_its_way(self) -> bool:
        """It is waiting for a pool, or being made on the one that a scheduler chose."""
        if self.pool is None:
            return True
        chosen = self.scheduled_at is not None
        return chosen and self.launched_at is None and self.status in _BEING_CREATED

    @property
    def moving(self) -> bool:
        return self.status == "retyping" or self.migration_status in _MIGRATING

    @property
    def copy_of(self) -> str | None:
        """The volume whose migration fills this one."""
        role, _, source = (self.migration_status or "").partition(":")
        return source if role == "target" else None

    @property
    def takes_room(self) -> bool:
        """Its size belongs in its pool's figures.

        The copy that a migration fills does not: the moving claim holds that room.
        """
        return self.size > 0 and not (self.failed or self.on_its_way or self.copy_of)

    @property
    def is_consumer(self) -> bool:
        """It should have a claim. What a migration leaves behind is only waiting to be deleted."""
        return self.takes_room and self.migration_status != "deleting"


class Backend(NamedTuple):
    """One cinder-volume service, or a whole cluster of them with one member as ``host``."""

    host: str
    cluster_name: str | None
    zone: str
    up: bool = True
    disabled_reason: str | None = None

    @property
    def name(self) -> str:
        return self.cluster_name or self.host

    @property
    def in_service(self) -> bool:
        return self.up and self.disabled_reason is None


class Records(Protocol):
    """Reads of Cinder's database. Only ``changed_since`` sees what is deleted.

    Volumes include snapshots, and a placeholder for each group that is being made.
    """

    def backends(self) -> Mapping[str, Backend]: ...

    def volumes(self, ids: Sequence[str] | None = None) -> list[Volume]: ...

    def volumes_on(self, backend: str) -> list[Volume]: ...

    def members(self, group_ids: Sequence[str]) -> list[str]: ...

    def changed_since(self, seconds_ago: float) -> list[str]: ...

    def extra_specs(self, volume_type_id: str | None) -> Mapping[str, str]: ...

    def set_pools(self, backend: str, pools: Sequence[str]) -> None: ...
