"""Whether a host can run an image: its architecture, hypervisor, mode and address size."""

from functools import partial
from typing import Any, NamedTuple

from oslo_utils import versionutils

from scheduler.engine import attributes
from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.text import printable, quoted

_GUESTS = ("supported_instances",)
_VERSION = ("hypervisor_version",)
_BITS = ("cpu_info", "maxphysaddr", "bits")
_PATHS: tuple[attributes.Path, ...] = (_GUESTS, _VERSION, _BITS)
_OLD_SPELLINGS = {
    "hw_architecture": {
        "amd64": "x86_64",
        **dict.fromkeys(("i386", "i486", "i586", "x86_32", "x86_32p"), "i686"),
    },
    "img_hv_type": {"xapi": "xen"},
    "hw_vm_mode": {"pv": "xen", "hv": "hvm", "baremetal": "hvm"},
}


class _Guest(NamedTuple):
    kind: tuple[str, ...]  # These are those of the three properties above that are set.
    hypervisor_version: str | None
    address_bits: float


class ImagePropertiesFilter(Filter):
    run_on_rebuild = True

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        guest = self._guest(item)
        # As in Nova, the version and the address size count only beside one of the three.
        if not guest.kind:
            return None
        return attributes.where(hosts, _PATHS, guest, partial(_runs, guest))

    def why(self, host: Hosts, item: Item) -> str:
        values = {path: attributes.at(host.first, path) for path in _PATHS}
        return _refusal(self._guest(item), values) or super().why(host, item)

    def _guest(self, item: Item) -> _Guest:
        default = {"hw_architecture": self.options["image_properties_default_architecture"]}
        kind = []
        for key, spellings in _OLD_SPELLINGS.items():
            if value := item.image.get(key) or default.get(key):
                kind.append(spellings.get(value.lower(), value.lower()))
        bits = attributes.number(item.image.get("hw_maxphysaddr_bits"))
        return _Guest(tuple(kind), item.image.get("img_hv_requested_version"), bits)


def _runs(guest: _Guest, values: dict[attributes.Path, Any]) -> bool:
    return _refusal(guest, values) is None


def _refusal(guest: _Guest, values: dict[attributes.Path, Any]) -> str | None:
    # A host that does not say what it runs is not refused. One that lists nothing is.
    supported = values[_GUESTS]
    if isinstance(supported, list) and not any(
        isinstance(entry, list) and all(word in entry for word in guest.kind) for entry in supported
    ):
        return f"cannot run {printable(' '.join(guest.kind))} guests"
    version = int(attributes.number(values[_VERSION]))
    if version > 0 and guest.hypervisor_version:
        dotted = versionutils.convert_version_to_str(version)
        if not _satisfies(dotted, guest.hypervisor_version):
            return f"has hypervisor version {dotted}, not {quoted(guest.hypervisor_version)}"
    bits = attributes.number(values[_BITS])
    if 0 < bits < guest.address_bits:
        return f"has {bits:.0f} physical address bits, not {guest.address_bits:.0f}"
    return None


def _satisfies(version: str, predicate: str) -> bool:
    try:
        return bool(versionutils.VersionPredicate(predicate).satisfied_by(version))
    except ValueError:
        return False
