"""Serves PCI requests from a host's pools, in order and greedily, as nova-compute does."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

from scheduler.engine.parts.free import FreeParts
from scheduler.engine.parts.shortfall import Shortfall, Stage
from scheduler.model.parts.host import Tags
from scheduler.model.parts.request import PciRequest
from scheduler.model.text import counted
from scheduler.model.topology import is_true

# Devices of these types are scarce, or need the guest's help, so they go only to those who ask.
_ONLY_BY_NAME = ("type-pf", "vdpa")
_NEAR = {
    "legacy": "near its NUMA cells",
    "required": "in its NUMA cells",
    "socket": "on its sockets",
}


class DeviceRules:
    """What one PCI request accepts of a host's pools."""

    def __init__(self, request: PciRequest, free: FreeParts) -> None:
        self.request = request
        self._free = free
        pools = [(at, pool.tags) for at, pool in enumerate(free.pools)]
        self.matching = [at for at, tags in pools if _matches(request, tags)]
        self.usable = {at for at in self.matching if _is_offered(request, pools[at][1])}

    def shortfall(self) -> Shortfall | None:
        """Whether the host has too few such devices, wherever they are."""
        most = sum(max(self._free.pools[at].free, 0) for at in self.usable)
        if most >= self.request.devices:
            return None
        return Shortfall(Stage.DEVICES, describe(self.request), most)

    def take(self, left: list[int], cells: Collection[int], providers: Mapping[str, int]) -> bool:
        """Take the devices out of ``left``, which has a count for each pool, if there are any."""
        pools = self._free.pools
        near = self._near(left, cells) if cells else self.matching
        # By provider, the devices that are still wanted from it. None stands for any provider.
        wanted: Counter[int | None] = Counter(providers[group] for group in self.request.groups)
        if not wanted:
            wanted[None] = self.request.devices
        for at in near:
            source = pools[at].provider if self.request.groups else None
            if at in self.usable and left[at] > 0:
                count = min(left[at], wanted[source])
                left[at] -= count
                wanted[source] -= count
        return not any(wanted.values())

    def _near(self, left: list[int], cells: Collection[int]) -> list[int]:
        """The pools that the NUMA policy allows. It reaches no further than it has to."""
        free, policy = self._free, self.request.numa_policy

        def within(ids: Collection[int | None]) -> list[int]:
            return [at for at in self.matching if free.pools[at].numa_cell in ids]

        def enough(found: list[int]) -> bool:
            return sum(max(left[at], 0) for at in found) >= self.request.devices

        local = within(cells)
        if policy == "required" or enough(local):
            return local
        if policy == "socket":
            if any(cell.socket is None for cell in free.cells):
                return []
            sockets = {cell.socket for cell in free.cells if cell.id in cells}
            return within({cell.id for cell in free.cells if cell.socket in sockets})
        local = within({*cells, None})
        if policy == "legacy" or enough(local):
            return local
        return local + [at for at in self.matching if at not in local]


def serve(
    rules: Sequence[DeviceRules],
    free: FreeParts,
    cells: Collection[int],
    providers: Mapping[str, int],
) -> tuple[tuple[int, int], ...] | Shortfall:
    """How many devices come from each pool. ``providers`` has the provider of each named group."""
    left = [pool.free for pool in free.pools]
    for each in rules:
        if not each.take(left, cells, providers):
            near = _NEAR.get(each.request.numa_policy) if cells else None
            where = near or ("from its providers" if each.request.groups else "beside its others")
            return Shortfall(Stage.DEVICES_TOGETHER, f"{describe(each.request)} {where}")
    return tuple((at, p.free - left[at]) for at, p in enumerate(free.pools) if p.free != left[at])


def of_provider(rules: Sequence[DeviceRules], free: FreeParts, provider: int) -> Hashable:
    """All that these requests can tell of one provider's devices."""
    return tuple(
        (pool.free, pool.numa_cell, tuple((at in r.matching, at in r.usable) for r in rules))
        for at, pool in enumerate(free.pools if rules else ())
        if pool.provider == provider
    )


def describe(request: PciRequest) -> str:
    specs = [", ".join(f"{k}={v}" for k, v in spec if v is not None) for spec in request.specs[:2]]
    which = f" with {' or '.join(specs)}" if all(specs) else ""
    return counted(request.devices, "PCI device") + which


def _matches(request: PciRequest, tags: Tags) -> bool:
    has = dict(tags).get
    return any(all(has(key) == value for key, value in spec) for spec in request.specs)


def _is_offered(request: PciRequest, tags: Tags) -> bool:
    has, specs = dict(tags).get, [dict(spec) for spec in request.specs]
    if has("dev_type") in _ONLY_BY_NAME and all(
        s.get("dev_type") != has("dev_type") for s in specs
    ):
        return False
    remote = is_true(has("remote_managed"))
    return not remote or any(is_true(spec.get("remote_managed")) for spec in specs)
