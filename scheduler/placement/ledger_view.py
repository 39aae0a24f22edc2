"""What the Placement step reads from the manager, and writes through it."""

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
        """Note on each claim that it is allocated, and from which sharing providers.

        If any claim has changed since it was read, this changes nothing and returns False.
        """
        if not claims:
            return True
        notes = [
            (claim, {**(claim.notes or {}), NOTE: dict(providers)}) for claim, providers in claims
        ]
        return self._manager.amend(notes)

    def take_back(self, claims: Iterable[Claim]) -> None:
        """Drop claims as if they had never been made.

        If any has changed since it was read, a caller may have been told of them, so all stay.
        """
        changes = [(claim, None) for claim in claims]
        if changes:
            self._manager.amend(changes)
