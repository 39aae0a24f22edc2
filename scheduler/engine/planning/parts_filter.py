"""Which hosts have the parts that one item needs.

Columns rule out most of the hosts that lack them. Each of the others is *judged* by a search, whose
answer holds for every host in the same state and is kept for later requests. A selection need judge
only the hosts that it ranks first, and takes the rest to pass until it comes to them.
"""

import dataclasses
import math
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from scheduler.engine.arrays import Floats, Mask, only, with_room_for
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.parts import free as free_parts
from scheduler.engine.parts import index
from scheduler.engine.parts.fit import best_fit, shape_of
from scheduler.engine.parts.free import Fit, FreeParts, FreeProvider
from scheduler.engine.parts.holds import takes_parts
from scheduler.engine.parts.shortfall import Shortfall, Stage, Steps
from scheduler.engine.parts.together import count_fits
from scheduler.engine.planning.draft import Draft
from scheduler.model import limits
from scheduler.model.host import HostState, Offer
from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item

# The names of the limits that count room in parts begin with this.
PARTS = "\0parts"
# If no more states than this are left to judge, even a selection judges them all. Weights are then
# scaled over exactly the hosts that fit.
FEW_STATES = 64
_REMEMBERED_STATES = 10_000
_REMEMBERED_FITS = 256
_FITS = math.inf

_plain_host = attrgetter("offers", "traits")


@dataclasses.dataclass
class _Answers:
    """What is known of one shape of item.

    Each array has a row for every host, and is good for a row while the host is in the same state.
    """

    closeness_by_state: dict[float, float] = dataclasses.field(default_factory=dict)
    # The fits of the states that were judged last. Those are likely to be picked next.
    fits: dict[float, Fit] = dataclasses.field(default_factory=dict)
    judged_in: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    closeness: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    counted_in: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    # So many consumers fit, at least. They were counted up to ``counted_to``.
    count: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    counted_to: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    # This is 1 where the search gave up, so that the count may be wrong.
    in_doubt: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))

    def prepare(self, hosts: int) -> None:
        if len(self.closeness_by_state) > _REMEMBERED_STATES:
            self.closeness_by_state.clear()
        if len(self.judged_in) >= hosts:
            return
        for name in ("judged_in", "closeness", "counted_in", "count", "counted_to", "in_doubt"):
            setattr(self, name, with_room_for(getattr(self, name), hosts))


def concerns_parts(draft: Draft, item: Item) -> bool:
    """Whether an item could take parts of any host. Most do not, and cost no more than this."""
    nested = draft.context.fleet.parts.nested_classes
    if not item.parts and not (nested and item.kind == "compute"):
        return False
    wanted = bool(item.parts) or not nested.keys().isdisjoint(item.resources)
    return wanted and not draft.context.ignore_capacity


class PartsFilter:
    """It answers as a filter does, but belongs to one item and one draft, as a policy does."""

    name = "PartsFilter"
    code = "no_capacity"

    def __init__(self, draft: Draft, hosts: Hosts, item: Item) -> None:
        self._draft = draft
        self._hosts = hosts
        self._item = item
        self._shape = shape_of(item)
        self.limit_name = f"{PARTS} {id(self._shape)}"
        # The hosts that are not known to lack parts. It only ever loses hosts, and in place.
        self.mask = self._passing_columns()
        # Whether ``room`` has given any count that may be wrong.
        self.in_doubt = False
        self._follow_sharing()

    @property
    def is_short_of_shared_room(self) -> bool:
        return bool(self._scarce)

    def judge_all(self, among: Mask, *, only_if_few: bool = False) -> None:
        """Make the mask exact for these hosts."""
        answers, size, states = self._answers, len(among), self._states
        wanted = among & self.mask & (states > 0)
        known = answers.judged_in[:size] == states
        self.mask &= ~(wanted & known & (answers.closeness[:size] < _FITS))
        rows = np.flatnonzero(wanted & ~known)
        if only_if_few and len(set(states[rows[: 4 * FEW_STATES]].tolist())) > FEW_STATES:
            return
        distinct, first, positions = np.unique(states[rows], return_index=True, return_inverse=True)
        if len(rows) and (len(distinct) <= FEW_STATES or not only_if_few):
            closeness = np.array([self._judge(row) for row in rows[first].tolist()])[positions]
            answers.judged_in[rows], answers.closeness[rows] = states[rows], closeness
            self.mask[rows] = closeness == _FITS

    def judge(self, rows: list[int]) -> list[int]:
        """Make the mask exact for a few hosts. Returns those that fail."""
        answers, states, failing = self._answers, self._states, []
        for row in rows:
            state = states.item(row)
            if state and answers.judged_in.item(row) != state:
                answers.judged_in[row], answers.closeness[row] = state, self._judge(row)
            if state and answers.closeness.item(row) < _FITS:
                self.mask[row] = False
                failing.append(row)
        return failing

    def taken(self, row: int) -> PartsTaken | None:
        """The parts that one more consumer would take from a host that passes."""
        host = self._hosts.table.states[row]
        if not takes_parts(self._item, host):
            return None
        fit = self._answers.fits.get(self._states.item(row))
        # Among sharing providers the roomiest is taken, and a host's state does not say which.
        if fit and host.parts and not host.parts.sharing:
            return free_parts.named(fit, host)
        found = self._draft.parts.fit(host.name, self._item)
        return found if isinstance(found, PartsTaken) else None

    def follow_pick(self, host: str) -> bool:
        """Note a pick. Returns whether other hosts may have lost room by it."""
        names = self._draft.parts.use(host).free.sharing
        if not names or self._draft.parts.scarce(self._shape.resources, names) <= self._scarce:
            return False
        self._follow_sharing()
        return True

    def room(self, most: Floats) -> Floats:
        """How many consumers fit on each host, or infinity if ``most`` do or that is 0.

        Sharing providers count only as having room for one, or not.
        """
        context = self._draft.context
        self.judge_all(most > 0)
        room = np.where(self.mask, np.inf, 0.0)
        enough = limits.COUNTED_FITS if context.counting else len(context.batch)
        most = np.minimum(most, min(enough, limits.COUNTED_FITS))
        answers, size, states = self._answers, len(most), self._states
        wanted = self.mask & (most > 1) & (states > 0)
        count, counted_to = answers.count[:size], answers.counted_to[:size]
        known = (answers.counted_in[:size] == states) & ((count < counted_to) | (count >= most))
        counts: dict[tuple[float, float], tuple[int, bool]] = {}
        steps = Steps()  # All the hosts share these.
        for row in np.flatnonzero(wanted & ~known).tolist():
            key = states.item(row), most.item(row)
            if key not in counts:
                free = self._free(row)
                counts[key] = count_fits(self._shape, free, self._reached(free), int(key[1]), steps)
            answers.counted_in[row], counted_to[row] = key
            count[row], answers.in_doubt[row] = counts[key][0], not counts[key][1]
        self.in_doubt |= bool(answers.in_doubt[:size][wanted].any())
        np.copyto(room, count, where=wanted & (count < most))
        return room

    def why(self, host: Hosts, item: Item) -> str:
        shortfall = self._shortfall(host.rows.start)
        return shortfall.reason if shortfall else "is not in the tree that a request group names"

    def nearest_miss(self, among: Mask) -> str:
        """What none of these hosts has, and which came closest, in words that follow "needs"."""
        closeness = self._closeness_by_columns()
        np.copyto(closeness, self._answers.closeness[: len(among)], where=closeness == _FITS)
        row = int(np.where(among, closeness, -1).argmax())
        label, shortfall = self._hosts.table.states[row].label, self._shortfall(row)
        if shortfall is None:
            return f"the tree that a request group names; the nearest host, {label}, is not in it"
        if shortfall.has is None:
            return f"{shortfall.needs}; no matching host has that, and {label} comes nearest"
        if shortfall.closeness == closeness[row]:
            return f"{shortfall.needs}; {label} has the most, {shortfall.has}"
        return f"{shortfall.needs}; the nearest host, {label}, has {shortfall.has}"

    @property
    def _states(self) -> Floats:
        return self._hosts.column(index.STATE)

    def _follow_sharing(self) -> None:
        """Sharing providers bear on an answer only while they have too little for one consumer."""
        parts = self._draft.context.fleet.parts
        self._scarce = self._draft.parts.scarce(self._shape.resources, parts.sharing)
        self._sharing: dict[str, FreeProvider] = {}
        key = self._shape, parts.sharing_version, self._scarce
        if key not in parts.answers:
            parts.answers[key] = _Answers()
        self._answers: _Answers = parts.answers[key]
        self._answers.prepare(len(self._hosts))

    def _passing_columns(self) -> Mask:
        if self._shape.request.request_groups:
            mask: Mask = self._closeness_by_columns() == _FITS
            return mask
        mask = np.ones(len(self._hosts), bool)
        for _, key, amount in self._column_checks():
            mask &= self._hosts.column(key) >= amount
        return mask

    def _closeness_by_columns(self) -> Floats:
        """How near each host came, which is _FITS for one that only a search can rule out."""
        hosts, request = self._hosts, self._shape.request
        closeness = np.full(len(hosts), _FITS)
        if request.request_groups and not self._states.all():
            plain = hosts.table.category("offers and traits", _plain_host, static=True)
            found = plain.numbers(self._shape, self._judge_plain_host)
            np.copyto(closeness, found, where=self._states == 0)
        # The earliest check that a host fails is written last.
        for stage, key, amount in reversed(list(self._column_checks())):
            column = hosts.column(key)
            rows = np.flatnonzero(column < amount)
            closeness[rows] = stage.closeness + column[rows]
        for name in {group.in_tree for group in request.request_groups if group.in_tree}:
            closeness[~self._in_tree(name)] = 0
        return closeness

    def _column_checks(self) -> Iterator[tuple[Stage, str, int]]:
        cells, pci = self._shape.cells, self._shape.request.pci
        if pci:
            yield Stage.PCI_POOLS, index.FREE_PCI, sum(request.devices for request in pci)
        if cells:
            yield Stage.CELLS, index.CELLS, len(cells)
        if cpus := max((rules.dedicated_cpus for rules in cells), default=0):
            yield Stage.DEDICATED_CPUS, index.MOST_DEDICATED_CPUS, cpus
        for size, memory in {(each.guest.page_size, each.guest.memory_mb) for each in cells}:
            if size and size not in ("small", "any"):
                yield Stage.MEMORY, index.most_pages(size), memory

    def _in_tree(self, name: str) -> Mask:
        parts, table = self._draft.context.fleet.parts, self._hosts.table
        if name in parts.sharing:
            reached = table.category("sharing providers", _sharing_providers, static=True)
            mask = reached.where(name, lambda names: name in names)
            return np.ones(len(table), bool) if mask is None else mask
        row = table.rows.get(parts.owners.get(name, name))
        return only(len(table), [] if row is None else [row])

    def _judge(self, row: int) -> float:
        known, state = self._answers.closeness_by_state, self._states.item(row)
        if state not in known:
            found, fits = self._fit(self._free(row)), self._answers.fits
            known[state] = _closeness(found)
            if isinstance(found, Fit):
                fits[state] = found
                if len(fits) > _REMEMBERED_FITS:
                    del fits[next(iter(fits))]
        return known[state]

    def _judge_plain_host(self, host: tuple[tuple[Offer, ...], frozenset[str]]) -> float:
        return _closeness(self._fit(free_parts.without_parts(*host)))

    def _shortfall(self, row: int) -> Shortfall | None:
        found = self._fit(self._free(row))
        return found if isinstance(found, Shortfall) else None

    def _free(self, row: int) -> FreeParts:
        return self._draft.parts.use(self._hosts.table.states[row].name).free

    def _fit(self, free: FreeParts) -> Fit | Shortfall:
        return best_fit(self._shape, free, self._reached(free))

    def _reached(self, free: FreeParts) -> list[FreeProvider]:
        return list(map(self._sharing_provider, free.sharing))

    def _sharing_provider(self, name: str) -> FreeProvider:
        """A sharing provider as the answers' key has it: with plenty of whatever is not scarce."""
        if name not in self._sharing:
            provider = self._draft.context.fleet.parts.sharing[name]
            scarce = {each: left for owner, each, left in self._scarce if owner == name}
            rooms = (
                free_parts.room_in(each, scarce.get(each.resource_class, free_parts.PLENTY))
                for each in provider.inventories
            )
            self._sharing[name] = free_parts.sharing_provider(provider, rooms)
        return self._sharing[name]


def _closeness(found: Fit | Shortfall) -> float:
    return found.closeness if isinstance(found, Shortfall) else _FITS


def _sharing_providers(host: HostState) -> tuple[str, ...]:
    return tuple(provider.name for provider in host.parts.sharing) if host.parts else ()
