"""A server's image properties, for isolation. Nova's request has only the standard ones."""

import logging
from collections.abc import Mapping
from typing import Any

from scheduler.model import limits
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Document
from scheduler.model.topology import KNOWN_KEYS
from scheduler.nova.apis import Apis
from scheduler.nova.request import Spec

LOG = logging.getLogger(__name__)

# All that is known of an image that cannot be found, unless Nova's request is at hand.
UNKNOWN = {KNOWN_KEYS: ""}
_STANDARD = {KNOWN_KEYS: "hw_*,img_*,os_admin_user,os_distro,os_secure_boot,os_type"}
_CACHED = 1000
_GIB = 2**30


class Images:
    def __init__(self, apis: Apis) -> None:
        self._apis = apis
        self._cache: dict[tuple[str, str], Document] = {}  # by image and time of its last edit

    def tags(self, spec: Spec, kept: Document | None, shelved: bool) -> dict[str, str]:
        """``kept`` is what the server's claim has, which outlives the image."""
        found = kept if kept and KNOWN_KEYS not in kept else self._find(spec, shelved)
        whole = None if found is None else as_tags(found, spec.properties)
        if whole is None or len(whole) > limits.MAPPING_KEYS:
            return as_tags(spec.properties, _STANDARD)
        return whole

    def _find(self, spec: Spec, shelved: bool) -> Document | None:
        image_id = spec.image.get("id")
        found = self._in_glance(image_id, spec.image.get("updated_at", "")) if image_id else None
        if found is None and spec.volume_backed:
            return self._on_root_volume(spec)
        if found is None and shelved and image_id:
            return _agreed(self._apis.glance.snapshots(spec.servers[0], image_id))
        return found

    def _in_glance(self, image_id: str, updated_at: str) -> Document | None:
        """nova-api has just read the image, so its time tells whether a copy is current."""
        if (found := self._cache.get((image_id, updated_at))) is not None:
            return found
        image = self._apis.glance.image(image_id)
        if image and image.version:
            if len(self._cache) >= _CACHED:
                self._cache.clear()
            self._cache[image_id, image.version] = image.properties
        return image.properties if image else None

    def _on_root_volume(self, spec: Spec) -> Document | None:
        """Nova does not say which volume that is, but has reserved it by now if it exists."""
        try:
            volumes = self._apis.cinder.bootable_volumes(spec.servers[0])
        except Unavailable as error:
            LOG.warning("Cannot read the image properties of %s: %s", spec.servers[0], error)
            return None
        # Later, the root volume exists for certain, and may have grown.
        size = spec.image.get("size") if spec.is_boot else None
        return _agreed([v.properties for v in volumes if size in (None, v.size * _GIB)])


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
    return candidates[0] if candidates and all(c == candidates[0] for c in candidates) else None
