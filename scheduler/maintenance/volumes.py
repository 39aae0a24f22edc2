"""Migrates Cinder's volumes."""

import functools

from scheduler.cinder.records import backend_of
from scheduler.maintenance.migrations import Migrator, MoveFailed
from scheduler.model.errors import Unavailable
from scheduler.model.moves import Move

# With any other status, a migration is under way.
_NOT_MIGRATING = (None, "success", "error", "deleted")
# Something else is being done to a volume with one of these, and will soon end.
_BUSY = ("attaching", "backing-up", "deleting", "detaching", "extending", "retyping", "uploading")


class VolumeMigrator(Migrator):
    service = "Cinder"
    version = "volume 3.61"  # This is the first version that shows a volume's cluster.

    def check_access(self) -> None:
        _ = self._clusters

    def advance(self, move: Move) -> None:
        found = self._read(f"/volumes/{move.consumer}")
        if found is None:
            if self._read(f"/snapshots/{move.consumer}"):
                raise MoveFailed("it is a snapshot, which Cinder cannot migrate")
            return  # It has been deleted, and its claim is about to go.
        volume = found["volume"]
        pool = volume.get("cluster_name") or volume["os-vol-host-attr:host"]
        busy = volume["migration_status"] not in _NOT_MIGRATING or volume["status"] in _BUSY
        if busy or pool != move.from_host:
            return
        if move in self._asked:
            raise MoveFailed("Cinder gave up; see the logs of cinder-scheduler and cinder-volume")
        key = "cluster" if backend_of(move.host) in self._clusters else "host"
        self._asked.add(move)
        self._act(f"/volumes/{move.consumer}/action", {"os-migrate_volume": {key: move.host}})

    @functools.cached_property
    def _clusters(self) -> set[str]:
        found = self._read("/clusters")
        if found is None:
            raise Unavailable("Cinder's endpoint does not answer as Cinder")
        return {cluster["name"] for cluster in found["clusters"]}
