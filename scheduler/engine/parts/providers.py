"""Gives request groups to a host's providers, by the rules of Placement's allocation candidates."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.parts.free import FreeParts, FreeProvider, Share
from scheduler.engine.parts.shortfall import Shortfall, Stage, Steps
from scheduler.model.parts.request import UNNAMED, PartsRequest, RequestGroup


class Piece(NamedTuple):
    """What one provider must serve: a named group, or one class of the unnamed group."""

    group: RequestGroup
    resources: tuple[tuple[str, int], ...]
    # Whether it can swap providers with the piece before it, and nothing would change.
    repeats: bool = False


def pieces_of(request: PartsRequest, resources: Mapping[str, int]) -> list[Piece]:
    grouped, pieces = request.grouped_amounts(), list[Piece]()
    tied = {name for names in request.same_subtree for name in names}
    devices = {name: at for at, each in enumerate(request.pci) for name in each.groups}

    def likeness(group: RequestGroup) -> object:
        return group[1:], devices.get(group.name), group.name if group.name in tied else None

    unnamed = RequestGroup(UNNAMED)
    for group in request.request_groups:
        if group.name == UNNAMED:
            unnamed = group
        else:
            repeats = bool(pieces) and likeness(pieces[-1].group) == likeness(group)
            pieces.append(Piece(group, group.resources, repeats))
    for name, amount in sorted(resources.items()):
        if amount > grouped[name]:
            pieces.append(Piece(unnamed, ((name, amount - grouped[name]),)))
    return pieces


class ProviderSearch:
    """One request's pieces against one host's providers, and then its sharing providers."""

    def __init__(
        self,
        request: PartsRequest,
        pieces: Sequence[Piece],
        free: FreeParts,
        sharing: Sequence[FreeProvider],
    ) -> None:
        self._request = request
        self._pieces = pieces
        self._free = free
        self._providers = providers = [*free.providers, *sharing]
        self._rooms = [{room.resource_class: room for room in p.rooms} for p in providers]
        self._options = [self._options_for(piece) for piece in pieces]

    def shortfall(self) -> Shortfall | None:
        """The first piece that no provider could serve, even if it were the only piece."""
        for piece, options in zip(self._pieces, self._options, strict=True):
            if not options:
                return self._lacking(piece)
        return None

    def together(self) -> Shortfall:
        """What to say if each piece has a provider, but they do not all fit at once."""
        request = self._request
        unnamed = [piece.group for piece in self._pieces if piece.group.name == UNNAMED]
        rules = [
            *(["each of its own"] if request.group_policy == "isolate" else []),
            *(["in the same subtrees"] if request.same_subtree else []),
            *(f"with {', '.join(group.traits)}" for group in unnamed[:1] if group.traits),
        ]
        needs = ", ".join(["providers for all its request groups at once", *rules])
        return Shortfall(Stage.PROVIDERS_TOGETHER, needs)

    def assignments(
        self, steps: Steps, devices_of: Callable[[int], Hashable]
    ) -> Iterator[tuple[Share, ...]]:
        """Each way to serve the pieces, but for ways that only swap like providers or pieces.

        Providers are alike only if ``devices_of`` gives the same for them.
        """
        chosen: list[int] = []
        taken: list[dict[str, int]] = [{} for _ in self._providers]
        parents = {provider.parent for provider in self._providers}
        own = len(self._free.providers)

        def extend(start: int) -> Iterator[tuple[Share, ...]]:
            depth = len(chosen)
            if depth == len(self._pieces):
                if self._rules_hold(chosen):
                    yield self._shares(chosen)
                return
            piece, options, tried = self._pieces[depth], self._options[depth], set()
            next_repeats = depth + 1 < len(self._pieces) and self._pieces[depth + 1].repeats
            for position in range(start, len(options)):
                steps.take()
                at = options[position]
                if not self._has_room(at, piece, taken[at]) or self._is_kept(at, piece, chosen):
                    continue
                if len(options) > 1 and at < own and at not in parents and at not in chosen:
                    likeness = self._providers[at], devices_of(at)
                    if likeness in tried:
                        continue
                    tried.add(likeness)
                before = taken[at]
                taken[at] = before | {n: before.get(n, 0) + more for n, more in piece.resources}
                chosen.append(at)
                yield from extend(position if next_repeats else 0)
                chosen.pop()
                taken[at] = before

        return extend(0)

    def _options_for(self, piece: Piece) -> list[int]:
        """The providers that could serve a piece: the host's own first, and the roomiest."""
        found = [
            at
            for at in range(len(self._providers))
            if self._has_room(at, piece, {}) and self._suits(at, piece.group)
        ]
        if len(found) > 1 and piece.resources:
            own, name = len(self._free.providers), piece.resources[0][0]
            found.sort(key=lambda at: (at >= own, -self._rooms[at][name].free))
        return found

    def _has_room(self, at: int, piece: Piece, taken: Mapping[str, int]) -> bool:
        rooms = self._rooms[at]
        for name, amount in piece.resources:
            room = rooms.get(name)
            if room is None or amount < room.min_unit or amount % room.step_size:
                return False
            if amount + taken.get(name, 0) > min(room.free, room.max_unit):
                return False
        return True

    def _suits(self, at: int, group: RequestGroup) -> bool:
        provider, own = self._providers[at], len(self._free.providers)
        aggregates, unnamed = provider.member_of, group.name == UNNAMED
        for trait in group.traits:
            if trait.startswith("!"):
                if trait[1:] in provider.traits:
                    return False
            elif not unnamed and trait not in provider.traits:
                return False
        if group.in_tree:
            # That the host's own tree is the one named is checked before the search.
            tree = self._free.sharing[at - own] if at >= own else None
            if tree != (group.in_tree if group.in_tree in self._free.sharing else None):
                return False
        if not group.member_of and not group.not_member_of:
            return True
        # For the unnamed group, the root's aggregates stand for its whole tree too.
        either = [aggregates, self._providers[0].member_of] if unnamed else [aggregates]
        if any(not each.isdisjoint(group.not_member_of) for each in either):
            return False
        return any(all(not each.isdisjoint(one) for one in group.member_of) for each in either)

    def _is_kept(self, at: int, piece: Piece, chosen: Sequence[int]) -> bool:
        """Whether a provider is kept for another named group. Those come before the unnamed."""
        isolated = self._request.group_policy == "isolate"
        return isolated and piece.group.name != UNNAMED and at in chosen

    def _rules_hold(self, chosen: Sequence[int]) -> bool:
        """The rules that concern several pieces' providers at once."""
        if not self._request.request_groups:
            return True
        served = [(piece.group, at) for piece, at in zip(self._pieces, chosen, strict=True)]
        unnamed = [self._providers[at].traits for group, at in served if group.name == UNNAMED]
        for trait in served[-1][0].traits if unnamed else ():
            if not trait.startswith("!") and not any(trait in traits for traits in unnamed):
                return False
        by_name = {group.name: at for group, at in served}
        for names in self._request.same_subtree:
            providers = {by_name[name] for name in names}
            if not providers.intersection(*map(self._lineage, providers)):
                return False
        return True

    def _lineage(self, at: int | None) -> Iterator[int]:
        while at is not None:
            yield at
            at = self._providers[at].parent

    def _shares(self, chosen: Sequence[int]) -> tuple[Share, ...]:
        merged: dict[tuple[str, int], tuple[tuple[str, int], ...]] = {}
        for piece, at in zip(self._pieces, chosen, strict=True):
            merged[piece.group.name, at] = merged.get((piece.group.name, at), ()) + piece.resources
        return tuple(Share(group, at, resources) for (group, at), resources in merged.items())

    def _lacking(self, piece: Piece) -> Shortfall:
        group = piece.group
        traits = [t for t in group.traits if group.name != UNNAMED or t.startswith("!")]
        provider = "one provider" + (f" with {', '.join(traits[:5])}" if traits else "")
        if group.member_of or group.not_member_of or group.in_tree:
            provider += " in the aggregates and tree asked for"
        amounts = ", ".join(f"{amount} {name}" for name, amount in piece.resources)
        needs = f"{amounts} from {provider}" if amounts else provider
        most = None
        if len(piece.resources) == 1:
            ((name, amount),) = piece.resources
            suited = (
                r[name] for at, r in enumerate(self._rooms) if name in r and self._suits(at, group)
            )
            most = max([0, *(min(room.free, room.max_unit) for room in suited)])
            if most >= amount:  # The amount is not one that the provider hands out.
                most = None
        return Shortfall(Stage.PROVIDERS, needs, most)
