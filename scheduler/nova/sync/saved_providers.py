"""Keeps what was read of Placement in a file, so that a restart reads only what has changed.

A provider whose generation is still the saved one has the same inventories and traits, and no new
allocation. It may have lost some, which the servers that Nova has changed since then point to.
The file is only a cache: without it, every provider is read.
"""

import datetime
import json
import logging
import os
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from scheduler.common.background import BackgroundLoop, FailureLog
from scheduler.model.text import counted
from scheduler.rest.provider_cache import CachedProvider

LOG = logging.getLogger(__name__)

FILE_NAME = "nova-providers.jsonl"
_VERSION = 1
_SAVE_INTERVAL = 60
# After a longer stop, Nova may have archived the deleted servers, and no longer lists them.
_OLDEST = datetime.timedelta(days=1)
_JOB = "Saving Placement's providers for a quick restart"


class ProviderSnapshot(NamedTuple):
    providers: Mapping[str, CachedProvider]
    since: datetime.datetime  # They show what Nova had deleted by this time on its own clock.


class SavedProviders:
    """The file has a heading, and then a line for each provider."""

    def __init__(self, directory: str | Path) -> None:
        self._path = Path(directory, FILE_NAME)
        self._latest: ProviderSnapshot | None = None
        self._saved: ProviderSnapshot | None = None
        self._saving = threading.Lock()
        self._failures = FailureLog(_JOB)
        self._loop = BackgroundLoop(_JOB, self._save, _SAVE_INTERVAL)

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()
        self._save()

    def note(self, snapshot: ProviderSnapshot) -> None:
        """Have this saved in due course, or at once if it is the first. It must not change."""
        first, self._latest = self._latest is None, snapshot
        if first:
            self._loop.wake()

    def load(self) -> ProviderSnapshot | None:
        try:
            snapshot = _read(self._path)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            LOG.warning("Reading every provider, since %s cannot be used: %s", self._path, error)
            return None
        LOG.info("Took %s from %s", counted(len(snapshot.providers), "provider"), self._path)
        return snapshot

    def _save(self) -> None:
        with self._saving, self._failures.attempt():
            if (snapshot := self._latest) and snapshot is not self._saved:
                _write(self._path, snapshot)
                self._saved = snapshot


def _read(path: Path) -> ProviderSnapshot:
    with path.open(encoding="utf-8") as lines:
        heading = json.loads(lines.readline())
        if heading["version"] != _VERSION:
            raise ValueError("another release wrote it")
        since = datetime.datetime.fromisoformat(heading["since"])
        if abs(datetime.datetime.now(datetime.timezone.utc) - since) > _OLDEST:
            raise ValueError("it is over a day old")
        providers = {uuid: CachedProvider(*fields) for uuid, *fields in map(json.loads, lines)}
    return ProviderSnapshot(providers, since)


def _write(path: Path, snapshot: ProviderSnapshot) -> None:
    """Schedulers may share the folder. Writing a line at a time lets other threads run."""
    descriptor, temporary = tempfile.mkstemp(prefix=f".{path.name}-", dir=path.parent)
    try:
        with open(descriptor, "w", encoding="utf-8") as out:
            print(json.dumps({"version": _VERSION, "since": snapshot.since.isoformat()}), file=out)
            for uuid, provider in snapshot.providers.items():
                print(json.dumps([uuid, *provider]), file=out)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
