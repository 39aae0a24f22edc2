"""Mounted shares and plain directories, each a pool named by its path."""

import contextlib
import logging
import os
import stat
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from oslo_config import cfg

from scheduler.agent.options import located
from scheduler.common import concurrency
from scheduler.model.errors import BadInput, BilletError
from scheduler.model.text import printable
from volume_agent.drivers import VOLUME_NAME_PREFIX, VolumeDriver, gib_down, gib_up

LOG = logging.getLogger(__name__)

# How long a first reading waits to learn which filesystems the other back ends are on.
_OTHER_BACKENDS_SECONDS = 2


class _DirectoryUsage(NamedTuple):
    device: int
    total: int
    free: int
    written: int  # The bytes that the directory's own files take.
    unwritten: int  # The bytes that its sparse files may still take.
    consumers: list[str]


class _SharedUsages:
    """The latest usage of every directory of one agent's back ends.

    Each back end records its own, since reading another's dead mount would hang it too.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._usages: dict[tuple[str, str], _DirectoryUsage] = {}
        self._awaited: set[str] = set()

    def expect(self, backend: str) -> None:
        self._awaited.add(backend)

    def record(self, backend: str, usages: dict[str, _DirectoryUsage]) -> list[_DirectoryUsage]:
        """Record a back end's directories, by path, and return those of every back end."""
        with self._changed:
            self._usages.update({(backend, path): usage for path, usage in usages.items()})
            self._awaited.discard(backend)
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: not self._awaited, _OTHER_BACKENDS_SECONDS):
                self._awaited.clear()
            return list(self._usages.values())


# The key is the id of an agent's ConfigOpts, which cannot be hashed. Its drivers keep both alive.
_SHARED_USAGES: WeakValueDictionary[int, _SharedUsages] = WeakValueDictionary()


class FilesystemDriver(VolumeDriver):
    OPTS = (
        cfg.ListOpt(
            "shares",
            default=[],
            help="For the filesystem driver: mount points. One with nothing mounted is down.",
        ),
        cfg.ListOpt(
            "directories",
            default=[],
            help="For the filesystem driver: directories that need not be mount points. Those on "
            "one filesystem get equal parts of it.",
        ),
        cfg.StrOpt(
            "storage_protocol",
            default="NFS",
            help="For the filesystem driver: the protocol that extra specs match.",
        ),
        VOLUME_NAME_PREFIX,
    )

    def __init__(self, conf: cfg.ConfigOpts, backend: str) -> None:
        super().__init__(conf, backend)
        self._must_be_mounted = {
            located(conf, backend, option, path): option == "shares"
            for option in ("directories", "shares")
            for path in filter(None, self.options[option])
        }
        if not self._must_be_mounted:
            raise BadInput(f"[{backend}] shares or directories must be set")
        self._shared_usages = _SHARED_USAGES.setdefault(id(conf), _SharedUsages())
        self._shared_usages.expect(backend)
        self._faults: dict[str, str] = {}

    def get_volume_stats(self) -> dict[str, Any]:
        prefix = self.options.volume_name_prefix
        usages, faults = concurrency.run_native(lambda: self._measure_all(prefix))
        all_usages = self._shared_usages.record(self.backend, usages)
        if not usages:
            raise BilletError("; ".join(f"{path}: {why}" for path, why in faults.items()))
        for path, why in faults.items() - self._faults.items():
            LOG.error("%s", printable(f"The pool {path} is down: {why}"))
        self._faults = faults

        stats = self.common_stats()
        pools = [
            {
                "pool_name": path,
                "reserved_percentage": stats["reserved_percentage"],
                "thin_provisioning_support": False,
                "thick_provisioning_support": True,
                "QoS_support": False,
                **(_figures(usages[path], all_usages) if path in usages else _DOWN),
            }
            for path in self._must_be_mounted
        ]
        return {**stats, "storage_protocol": self.options.storage_protocol, "pools": pools}

    def _measure_all(self, prefix: str) -> tuple[dict[str, _DirectoryUsage], dict[str, str]]:
        usages, faults = {}, {}
        for path, must_be_mounted in self._must_be_mounted.items():
            try:
                usages[path] = _measure(path, must_be_mounted, prefix)
            except OSError as error:
                faults[path] = error.strerror or str(error)
        return usages, faults


# A pool that is down has no consumers key: an empty list would say that the volumes are gone.
_DOWN = {"backend_state": "down", "total_capacity_gb": 0, "free_capacity_gb": 0}


def _figures(usage: _DirectoryUsage, all_usages: list[_DirectoryUsage]) -> dict[str, Any]:
    sharers = [other for other in all_usages if other.device == usage.device]
    total = usage.total // len(sharers)
    # A directory's own files count against its part. Sharing out the free space instead would let a
    # full directory take room that the scheduler has already promised on another.
    part = (usage.free + sum(other.written for other in sharers)) // len(sharers)
    left_in_all = usage.free - sum(other.unwritten for other in sharers)
    free = max(0, min(part - usage.written - usage.unwritten, left_in_all, total))
    return {
        "backend_state": "up",
        "total_capacity_gb": gib_down(total),
        "free_capacity_gb": gib_down(free),
        "provisioned_capacity_gb": gib_up(total - free),
        "consumers": usage.consumers,
    }


def _measure(path: str, must_be_mounted: bool, prefix: str) -> _DirectoryUsage:
    # All is read through one descriptor, so that an unmount midway cannot show the disk underneath.
    directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        here = os.stat(directory)
        if must_be_mounted:
            parent = os.stat("..", dir_fd=directory)
            if here.st_dev == parent.st_dev and here.st_ino != parent.st_ino:
                raise OSError("nothing is mounted there")
        # Volumes are read first, so that the figures include every consumer that is listed.
        files = _files(directory)
        space = os.statvfs(directory)
    finally:
        os.close(directory)
    if space.f_flag & os.ST_RDONLY:
        raise OSError("it is mounted read-only")
    return _DirectoryUsage(
        device=here.st_dev,
        total=space.f_blocks * space.f_frsize,
        free=space.f_bavail * space.f_frsize,
        written=sum(file.st_blocks * 512 for file in files.values()),
        unwritten=sum(max(0, file.st_size - file.st_blocks * 512) for file in files.values()),
        consumers=_consumers(files, prefix),
    )


def _files(directory: int) -> dict[str, os.stat_result]:
    found = {}
    for name in os.listdir(directory):
        with contextlib.suppress(FileNotFoundError):  # Deleted since the listing.
            found[name] = os.stat(name, dir_fd=directory, follow_symlinks=False)
    return {name: file for name, file in found.items() if stat.S_ISREG(file.st_mode)}


def _consumers(names: Iterable[str], prefix: str) -> list[str]:
    ids = {printable(name.removeprefix(prefix)) for name in names if name.startswith(prefix)} - {""}
    # Cinder keeps a volume's snapshots beside it, as volume-ID.SNAPSHOT and volume-ID.info.
    return sorted(id_ for id_ in ids if id_.rpartition(".")[0] not in ids)
