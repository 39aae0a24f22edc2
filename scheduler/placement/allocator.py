"""Writes the allocations of Billet's claims, and never touches those of another service."""

from collections.abc import Sequence

from scheduler.common.batches import batches
from scheduler.model.claim import CONFIRMED, Claim
from scheduler.model.errors import Conflict
from scheduler.model.text import quoted
from scheduler.placement import claim_allocations
from scheduler.placement.candidate_cache import CandidateCache
from scheduler.placement.ledger_view import LedgerView
from scheduler.placement.reserved_providers import write_past_reserves
from scheduler.placement.sharing_allocator import SharingAllocator
from scheduler.rest import allocation_writer, names
from scheduler.rest.allocation_writer import AllocationWriter, kept_changing
from scheduler.rest.placement_client import (
    Allocations,
    ConsumerState,
    Placement,
    Refused,
)

CONSUMER_TYPE = "BILLET"
NO_PROJECT = "billet"
ATTEMPTS = 8
BATCH = 100  # Placement takes over a second to write this many consumers in one request.


class Allocator:
    """Methods raise ``Refused`` if a provider lacks the room, or is not there."""

    def __init__(
        self, placement: Placement, ledger_view: LedgerView, candidate_cache: CandidateCache
    ) -> None:
        self._placement = placement
        self._writer = AllocationWriter(placement)
        self._ledger_view = ledger_view
        self._candidate_cache = candidate_cache
        # The user's name has the ledger's id in it. Otherwise a second ledger would take the
        # first one's allocations for orphans of its own, and delete them.
        self._user = f"billet:{ledger_view.ledger_id()}"

    def is_foreign(self, held: ConsumerState) -> bool:
        """Whether another service, or a scheduler with another ledger, wrote this allocation."""
        writer = (held.consumer_type, held.user_id)
        return bool(held.allocations) and writer != (CONSUMER_TYPE, self._user)

    def sharing_allocator(self, since: float | None = None) -> SharingAllocator:
        """With ``since``, the allocator uses no answer that Placement gave before that moment."""
        return SharingAllocator(
            lambda query: self._candidate_cache.get(query, since).shares_with, self._placement.room
        )

    def shared_providers(self, claim: Claim) -> dict[str, str]:
        """The sharing providers that a claim already uses, by resource class."""
        if not claim.item.shared_resources or claim_allocations.noted_providers(claim) is not None:
            return claim_allocations.known_shared_providers(claim, {})
        self._placement.fail_if_down()
        held = self._placement.read_consumer(names.consumer(claim.consumer))
        self._check_ours(claim, held)
        return claim_allocations.known_shared_providers(claim, held.allocations)

    def _check_ours(self, claim: Claim, held: ConsumerState) -> None:
        """Raise ``Conflict`` unless what the claim's consumer holds is Billet's to change."""
        if self.is_foreign(held):
            raise Conflict(
                f"another service holds an allocation in Placement for {quoted(claim.consumer)}"
            )

    def create(self, batch: Sequence[tuple[Claim, Allocations]]) -> None:
        """Write the allocations of new claims. Some may be written even if this raises."""
        for part in batches(batch, BATCH):
            fresh = {
                names.consumer(claim.consumer): self._state_for(claim, want) for claim, want in part
            }
            if not self._writer.try_write(fresh):
                for claim, want in part:
                    self.replace(claim, want)

    def replace(self, claim: Claim, want: Allocations, *, keep: bool = False) -> None:
        """Write ``want`` in place of what is held, or with ``keep`` in addition to it.

        It writes even what is already there. That raises the consumer's generation, and so stops
        a scheduler that was about to delete the allocation of an earlier claim.
        """
        uuid = names.consumer(claim.consumer)
        for _ in range(allocation_writer.ATTEMPTS):
            held = self._placement.read_consumer(uuid)
            self._check_ours(claim, held)
            whole = claim_allocations.union([held.allocations, want]) if keep else want
            if self._write(uuid, self._state_for(claim, whole, held.generation), held):
                return
        raise kept_changing()

    def sync(self, consumer: str) -> None:
        """Make one consumer's allocation what the ledger says, whichever scheduler changed it.

        A claim is committed before its allocation is written, so Placement is read first. The
        ledger is read again after a write: if the claim changed meanwhile, whoever changed it may
        have read Placement before this write, and found nothing to undo.
        """
        uuid = names.consumer(consumer)
        for _ in range(ATTEMPTS):
            held = self._placement.read_consumer(uuid)
            claim = self._ledger_view.claim(consumer)
            if self.is_foreign(held):
                return
            want = self._wanted(claim, held)
            if want == held.allocations:
                return
            written = self._write_or_adopt(uuid, claim, want, held)
            if written and self._ledger_view.claim(consumer) == claim:
                return
        raise kept_changing()

    def delete(self, uuid: str, held: ConsumerState) -> bool:
        """Delete an allocation of Billet's, unless it has changed since it was read."""
        return self._writer.delete(uuid, held)

    def _wanted(self, claim: Claim | None, held: ConsumerState) -> Allocations:
        if claim is None or claim.owner == claim_allocations.NOVA_OWNER:
            return {}
        locations = claim_allocations.locations(claim)
        kept = claim_allocations.known_shared_providers(claim, held.allocations)
        shared_providers = self.sharing_allocator().choose(*locations[-1], kept)
        return claim_allocations.wanted(locations, shared_providers, self._candidate_cache.sharing)

    def _write_or_adopt(
        self, uuid: str, claim: Claim | None, want: Allocations, held: ConsumerState
    ) -> bool:
        if claim is None or not want:
            return self.delete(uuid, held)
        home = None
        if claim.state == CONFIRMED:
            sharing = self._candidate_cache.sharing
            home = claim_allocations.provider_of(claim.host, claim.item.kind, sharing)
        return self._write(uuid, self._state_for(claim, want, held.generation), held, home)

    def _write(
        self, uuid: str, state: ConsumerState, held: ConsumerState, home: str | None = None
    ) -> bool:
        """Returns False if someone else wrote first. The consumer already runs on ``home``."""
        try:
            return self._writer.replace({uuid: state})
        except Refused as refusal:
            kept = [
                provider
                for provider, amounts in state.allocations.items()
                if claim_allocations.covers(held.allocations, {provider: amounts})
            ]
            is_adoption = home and home not in held.allocations and refusal.names_any([home])
            if not (is_adoption or (refusal.status == 409 and refusal.names_any(kept))):
                raise
        adopted = home if is_adoption else None
        return write_past_reserves(self._placement, uuid, state, kept, adopted)

    def _state_for(
        self, claim: Claim, want: Allocations, generation: int | None = None
    ) -> ConsumerState:
        """What to write for a claim, with the consumer type and user that mark it as ours."""
        project = claim.item.project_id or NO_PROJECT
        return ConsumerState(want, generation, project, self._user, CONSUMER_TYPE)
