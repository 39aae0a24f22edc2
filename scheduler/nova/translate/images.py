"""A server's image properties, for isolation. Nova's request has only the standard ones."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import cachetools

from scheduler.model import limits
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.image_properties import IN_EVERY_RELEASE, STANDARD
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.model.topology import KNOWN_KEYS
from scheduler.nova.apis import Apis
from scheduler.nova.records import BootableVolume
from scheduler.nova.translate.properties import could_give
from scheduler.nova.translate.request import RequestSpec

LOG = logging.getLogger(__name__)

# The tag KNOWN_KEYS says which properties are known. Without that tag, all of them are.
# Nothing is known of an image that cannot be found, unless Nova's request is at hand.
UNKNOWN = {KNOWN_KEYS: ""}
_ONLY_STANDARD = {KNOWN_KEYS: ",".join(sorted(IN_EVERY_RELEASE))}
# Guessed properties all count as known, but are looked up again for the next move.
_GUESSED = {KNOWN_KEYS: "*"}
# This is much shorter than the list above, which matters since every claim would have it.
_NOT_LOOKED_UP = {KNOWN_KEYS: "hw_*,img_*,os_*"}
_CACHED = 1000
_GIB = 2**30


class ImageLookup:
    def __init__(self, apis: Apis) -> None:
        self._apis = apis
        self._lock = threading.Lock()
        # The key is an image's id and the time of its last edit.
        self._cache: cachetools.LRUCache[tuple[str, str], Document] = cachetools.LRUCache(_CACHED)

    @contextlib.contextmanager
    def tags(
        self, spec: RequestSpec, kept: Document | None, shelved: bool, custom: bool = True
    ) -> Iterator[dict[str, str]]:
        """Yield the image properties, as tags, with which to try a request.

        ``kept`` is the properties in the server's claim, which outlive the image. If an outage hid
        some properties and the request is then refused, the outage is raised to cause a retry.
        Without ``custom``, no filter would read more than the request has, so nothing is looked up.
        """
        if not custom and not _is_whole(kept, spec):
            yield _as_nova_reads(spec) | _NOT_LOOKED_UP
            return
        found, outage = None, None
        try:
            found = kept if _is_whole(kept, spec) else self._find(spec, shelved)
        except Unavailable as error:
            if not spec.volume_backed or (kept is None and spec.image.get("id")):
                raise
            LOG.warning(
                "Cannot read the image properties of %s", printable(f"{spec.servers[0]}: {error}")
            )
            outage = error
        try:
            tags = _combined(spec, found, kept)
            yield tags if spec.enabled_filters is None else _with_novas_values(tags, spec)
        except NoValidHost as refusal:
            if outage and refusal.code != "unsupported":
                raise outage from None
            raise

    def _find(self, spec: RequestSpec, shelved: bool) -> Document | None:
        image_id = spec.image.get("id")
        found = self._in_glance(image_id, spec.image.get("updated_at", "")) if image_id else None
        if found is None and spec.volume_backed:
            return self._on_root_volume(spec)
        if found is None and shelved and image_id:
            return _agreed(self._apis.glance.snapshots(spec.servers[0], image_id))
        return found

    def _in_glance(self, image_id: str, updated_at: str) -> Document | None:
        """nova-api has just read the image, so its time tells whether a copy is current."""
        with self._lock:
            found = self._cache.get((image_id, updated_at))
        if found is not None:
            return found
        image = self._apis.glance.image(image_id)
        if image and image.version:
            with self._lock:
                self._cache[image_id, image.version] = image.properties
        return image.properties if image else None

    def _on_root_volume(self, spec: RequestSpec) -> Document | None:
        """Nova does not say which volume that is, but has reserved it by now if it exists."""
        volumes = self._apis.cinder.bootable_volumes(spec.servers[0])
        if not spec.is_boot:  # The root exists for certain, but may have grown or been edited.
            return _agreed([volume.properties for volume in volumes])
        # The root may be yet to be made from a snapshot, and another volume may look just like it.
        found = _agreed([volume.properties for volume in volumes if _looks_like_root(volume, spec)])
        return None if found is None else found | _GUESSED


def _looks_like_root(volume: BootableVolume, spec: RequestSpec) -> bool:
    figures = [spec.image.get(name) or 0 for name in ("size", "min_disk", "min_ram")]
    alike = figures == [volume.size * _GIB, volume.min_disk, volume.min_ram]
    return alike and could_give(volume.properties, spec.properties)


def _is_whole(kept: Document | None, spec: RequestSpec) -> bool:
    if not kept or KNOWN_KEYS in kept:
        return False
    # Older ledgers have only the standard properties of a root volume, and no mark of that.
    return not spec.volume_backed or bool(kept.keys() - IN_EVERY_RELEASE - spec.properties.keys())


def _combined(spec: RequestSpec, found: Document | None, kept: Document | None) -> dict[str, str]:
    whole = None if found is None else as_tags(found, spec.properties)
    if whole is not None and len(whole) <= limits.MAPPING_KEYS:
        return whole
    standard = {key: value for key, value in (kept or {}).items() if key in IN_EVERY_RELEASE}
    return as_tags(standard, spec.properties, _ONLY_STANDARD)


def _as_nova_reads(spec: RequestSpec) -> dict[str, str]:
    """The standard properties, spelled as Nova's filters compare them: ``True``, not ``yes``."""
    scalars = ((key, v) for key, v in spec.properties.items() if isinstance(v, str | int))
    return {key: str(value)[: limits.VALUE_LENGTH] for key, value in scalars}


def _with_novas_values(tags: dict[str, str], spec: RequestSpec) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key not in STANDARD} | _as_nova_reads(spec)


def as_tags(*sources: Mapping[str, Any]) -> dict[str, str]:
    """Image properties as text. Later sources win, but never with a value that Nova parsed.

    Nova turns ``true`` into a boolean, which would no longer equal an aggregate's text.
    """
    tags: dict[str, str] = {}
    for source in sources:
        for key, value in source.items():
            if isinstance(value, str):
                tags[key] = value[: limits.VALUE_LENGTH]
            elif isinstance(value, int):
                tags.setdefault(key, str(value).lower())
    return {key: value for key, value in tags.items() if 0 < len(key) <= limits.NAME_LENGTH}


def _agreed(candidates: list[Document]) -> Document | None:
    """The properties that all the candidates have, or None if any two differ."""
    return candidates[0] if candidates and all(c == candidates[0] for c in candidates) else None
