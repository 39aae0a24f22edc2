"""Writing Billet's allocations, and never anyone else's."""

import contextlib
import copy
from collections.abc import Mapping, Sequence

from scheduler.model.claim import CONFIRMED, Claim
from scheduler.model.errors import Conflict, Unavailable
from scheduler.model.text import quoted
from scheduler.placement import claim_allocations
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.placement.ledger_view import LedgerView
from scheduler.placement.sharing_allocator import SharingAllocator
from scheduler.rest import names
from scheduler.rest.placement_client import (
    Allocations,
    Holding,
    Placement,
    Refused,
    allocation_body,
)

CONSUMER_TYPE = "BILLET"
NO_PROJECT = "billet"
ATTEMPTS = 8
BATCH = 100  # consumers in one request, which Placement takes over a second to write


class Allocator:
    """Methods raise ``Refused`` if a provider lacks the room, or is not there."""

    def __init__(
        self, placement: Placement, ledger_view: LedgerView, candidate_cache: CandidateCache
    ) -> None:
        self._placement = placement
        self._ledger_view = ledger_view
        self._candidate_cache = candidate_cache
        # With the ledger's id, so that a new or second ledger takes nothing for its own orphan.
        self._user = f"billet:{ledger_view.ledger_id()}"

    def is_foreign(self, held: Holding) -> bool:
        mark = (held.consumer_type, held.user_id)
        return bool(held.allocations) and mark != (CONSUMER_TYPE, self._user)

    def sharing_allocator(self, since: float | None = None) -> SharingAllocator:
        """With ``since``, it relies on no answer that Placement gave before that moment."""
        return SharingAllocator(
            lambda query: self._candidate_cache.get(query, since).shares_with, self._placement.room
        )

    def shared_providers(self, claim: Claim) -> dict[str, str]:
        """The sharing providers that a claim already borrows from."""
        if not claim.item.shared_resources or claim_allocations.noted_providers(claim) is not None:
            return claim_allocations.known_shared_providers(claim, {})
        self._placement.fail_if_down()
        return claim_allocations.known_shared_providers(claim, self._own_holding(claim).allocations)

    def _own_holding(self, claim: Claim) -> Holding:
        """What a claim's consumer holds, which must be Billet's to change."""
        held = self._placement.holding(names.consumer(claim.consumer))
        if self.is_foreign(held):
            raise Conflict(
                f"another service holds an allocation in Placement for {quoted(claim.consumer)}"
            )
        return held

    def create(self, batch: Sequence[tuple[Claim, Allocations]]) -> None:
        """Write the allocations of new claims. Some may be written even if this raises."""
        for start in range(0, len(batch), BATCH):
            part = batch[start : start + BATCH]
            fresh = {names.consumer(c.consumer): self._stamped(c, want, None) for c, want in part}
            if not self._try(fresh):
                for claim, want in part:
                    self.replace(claim, want)

    def replace(self, claim: Claim, want: Allocations, *, keep: bool = False) -> None:
        """Write ``want``, with ``keep`` on top of what is held.

        It writes even what is already there. That raises the consumer's generation, and so stops
        a scheduler that was about to delete the allocation of an earlier claim.
        """
        for _ in range(ATTEMPTS):
            held = self._own_holding(claim)
            whole = claim_allocations.union([held.allocations, want]) if keep else want
            if self._write(names.consumer(claim.consumer), claim, whole, held):
                return
        raise _busy()

    def sync(self, consumer: str) -> None:
        """Make one consumer's allocation what the ledger says, whichever scheduler changed it.

        A claim is committed before its allocation is written, so Placement is read first. The
        ledger is read again after a write, in case its next change found nothing yet to undo.
        """
        uuid = names.consumer(consumer)
        for _ in range(ATTEMPTS):
            held = self._placement.holding(uuid)
            claim = self._ledger_view.claim(consumer)
            if self.is_foreign(held):
                return
            want = self._wanted(claim, held)
            if want == held.allocations:
                return
            written = self._write_or_adopt(uuid, claim, want, held)
            if written and self._ledger_view.claim(consumer) == claim:
                return
        raise _busy()

    def delete(self, uuid: str, held: Holding) -> bool:
        """Delete an allocation of Billet's, unless it has changed since it was read."""
        return self._try({uuid: held._replace(allocations={})})

    def _wanted(self, claim: Claim | None, held: Holding) -> Allocations:
        if claim is None or claim.owner == claim_allocations.NOVA_OWNER:
            return {}
        locations = claim_allocations.locations(claim)
        kept = claim_allocations.known_shared_providers(claim, held.allocations)
        shared_providers = self.sharing_allocator().choose(*locations[-1], kept)
        return claim_allocations.wanted(locations, shared_providers, self._candidate_cache.sharing)

    def _write_or_adopt(
        self, uuid: str, claim: Claim | None, want: Allocations, held: Holding
    ) -> bool:
        try:
            return self._write(uuid, claim, want, held)
        except Refused as refusal:
            if claim is None or claim.state != CONFIRMED:
                raise
            home = claim_allocations.provider_of(
                claim.host, claim.item.kind, self._candidate_cache.sharing
            )
            if home is None or home in held.allocations or not refusal.names_any([home]):
                raise
            self._adopt(uuid, self._stamped(claim, want, held.generation), home)
            return True

    def _adopt(self, uuid: str, holding: Holding, home: str) -> None:
        """Allocate for a consumer that is already on its host, which is reserved for that reason.

        A reshape turns the reservation into the allocation in one step, so that no one else gets
        in between. The reservation is then put back, by the host's tracker if this fails to.
        """
        original, generation = self._placement.read(home, "inventories")
        inventories = copy.deepcopy(original)
        for name, amount in holding.allocations[home].items():
            if name in inventories:
                inventories[name]["reserved"] = max(0, inventories[name]["reserved"] - amount)
        shape = {"inventories": inventories, "resource_provider_generation": generation}
        body = {"inventories": {home: shape}, "allocations": {uuid: allocation_body(holding)}}
        self._placement.request("POST", "/reshaper", body)
        with contextlib.suppress(Refused):
            found, generation = self._placement.read(home, "inventories")
            if found == inventories:
                self._placement.write(home, "inventories", original, generation)

    def _write(self, uuid: str, claim: Claim | None, want: Allocations, held: Holding) -> bool:
        """False if someone else wrote first."""
        if claim is None or not want:
            return self.delete(uuid, held)
        # A write that named a missing provider leaves a consumer, unseen, at generation 0.
        generations = (held.generation,) if held.allocations else (None, 0)
        return any(self._try({uuid: self._stamped(claim, want, g)}) for g in generations)

    def _try(self, batch: Mapping[str, Holding]) -> bool:
        try:
            self._placement.allocate(batch)
        except Refused as refusal:
            if refusal.lost_race:
                return False
            raise
        return True

    def _stamped(self, claim: Claim, want: Allocations, generation: int | None) -> Holding:
        project = claim.item.project_id or NO_PROJECT
        return Holding(want, generation, project, self._user, CONSUMER_TYPE)


def _busy() -> Unavailable:
    return Unavailable("Placement kept changing while an allocation was being written")
