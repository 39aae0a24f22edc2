"""The little that the Placement step reads from the manager, and writes through it."""

from collections.abc import Iterable, Sequence

from scheduler.manager import Manager
from scheduler.model.claim import Claim
from scheduler.model.topology import Aggregate
from scheduler.placement.claim_allocations import NOTE, SharedProviders


class LedgerView:
    """Every read is of the ledger as it is now, whichever scheduler wrote last."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager

    def ledger_id(self) -> str:
        return self._manager.position[0]

    def claim(self, consumer: str) -> Claim | None:
        return self.claims([consumer]).get(consumer)

    def claims(self, consumers: Sequence[str]) -> dict[str, Claim]:
        return self._manager.read(
            lambda state: {name: state.claims[name] for name in consumers if name in state.claims}
        )

    def all_claims(self) -> list[Claim]:
        return self._manager.read(lambda state: list(state.claims.values()))

    def claimed_hosts(self) -> set[str]:
        claims = self.all_claims()
        return {c.host for c in claims} | {c.moving_to for c in claims if c.moving_to}

    def hosts(self, kind: str) -> frozenset[str]:
        return self._manager.read(lambda state: frozenset(state.fleet.tables[kind].rows))

    def retired(self) -> frozenset[str]:
        return self._manager.read(lambda state: frozenset(state.agent_reports.retired))

    def aggregates(self) -> list[Aggregate]:
        return self._manager.read(lambda state: list(state.fleet.aggregates.values()))

    def aggregates_of_nodes(self) -> dict[str, set[str]]:
        hosts = self._manager.read(lambda state: list(state.fleet.hosts.values()))
        return {h.name: {a.name for a in h.aggregates} for h in hosts if h.kind == "baremetal"}

    def note(self, claims: Sequence[tuple[Claim, SharedProviders]]) -> bool:
        """Record that these are allocated. False, with no change, if any has changed since."""
        notes = [
            (claim, {**(claim.notes or {}), NOTE: dict(shared_providers)})
            for claim, shared_providers in claims
        ]
        return not notes or self._manager.amend(notes)

    def take_back(self, claims: Iterable[Claim]) -> None:
        """Drop claims as if never made, unless any has changed: then a caller has been told."""
        if changes := [(claim, None) for claim in claims]:
            self._manager.amend(changes)
