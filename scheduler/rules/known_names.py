"""Refuses a filter that names nothing known. An empty answer to a typo would reassure."""

from collections.abc import Collection, Iterable

from scheduler.model import fields
from scheduler.model.errors import NotFound
from scheduler.model.text import quoted
from scheduler.state.state import State

_PROBLEMS = {
    "host": "no host {} has been reported",
    "consumer": "{} has no claim",
    "owner": "no claim has the owner {}",
    "project": "no claim has the project {}",
}


class KnownNames:
    """Copies of what has names. Make it under the lock; the search for a near name needs none."""

    def __init__(self, state: State) -> None:
        fleet = state.fleet
        self._claims = state.claims.copy()
        self._hosts = {*fleet.hosts, *fleet.node_uuids, *fleet.disabled}
        self._aggregates = fleet.aggregates.copy()
        self._groups = fleet.groups.copy()

    def of(self, noun: str) -> Collection[str]:
        claims = self._claims.values()
        if noun == "host":
            return {*self._hosts, *(c.host for c in claims), *_given(c.moving_to for c in claims)}
        if noun == "owner":
            return _given(claim.owner for claim in claims)
        if noun == "project":
            return _given(claim.item.project_id for claim in claims)
        named: dict[str, Collection[str]] = {
            "consumer": self._claims,
            "aggregate": self._aggregates,
            "group": self._groups,
        }
        return named[noun]

    def require(self, noun: str, name: str, also: Collection[str] = (), problem: str = "") -> None:
        """Raise NotFound, with the nearest name, unless there is such a host, group and so on."""
        known = {*self.of(noun), *also} if also else self.of(noun)
        if name in known:
            return
        if noun == "host" and name in self._aggregates:
            raise NotFound(f"{quoted(name)} is an aggregate, not a host; filter by aggregate")
        if noun == "aggregate" and name in self._hosts:
            raise NotFound(f"{quoted(name)} is a host, not an aggregate; filter by host")
        if not problem:
            problem = _PROBLEMS.get(noun, f"{noun} {{}} does not exist").format(quoted(name))
        # A back end's name stands for its pools in an aggregate, so it is an easy slip here.
        pools = (each for each in known if each.startswith((f"{name}@", f"{name}#")))
        pool = min(pools, default=None) if noun == "host" else None
        raise NotFound(
            problem + (f"; did you mean {pool!r}?" if pool else fields.guess(name, known))
        )


def _given(names: Iterable[str | None]) -> set[str]:
    return {name for name in names if name}
