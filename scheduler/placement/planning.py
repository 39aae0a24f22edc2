"""``plan_moves``: a plan sends no claim to a host that Placement now rules out for it."""

from collections.abc import Callable, Sequence
from typing import Any

from scheduler.model.claim import Claim
from scheduler.model.errors import Unavailable
from scheduler.placement.calls import GAVE_UP, ManagerCall, attempts
from scheduler.placement.claim_allocations import destination
from scheduler.placement.components import Components
from scheduler.placement.exclusions import Exclusions, by_consumer, rules_out
from scheduler.placement.moving import exclusions_for_move


def plan(
    components: Components,
    call: ManagerCall,
    allocated_claims: Callable[[Sequence[str]], list[Claim]],
) -> Any:
    """Ask Placement only about the claims that a plan moves, and plan again if it objects."""
    exclusions: dict[str, Exclusions] = {}
    for _ in attempts():
        answer = call.run(by_consumer(exclusions))
        hosts: dict[str, list[str]] = {}
        for wave in answer["waves"]:
            for move in wave:
                hosts.setdefault(move["consumer"], []).append(move["host"])
        objects = False
        for claim in allocated_claims([name for name in hosts if name not in exclusions]):
            if claim.moving_to:
                continue  # The plan only repeats this move, which has its allocation.
            kept = components.allocator.shared_providers(claim)
            found = exclusions[claim.consumer] = exclusions_for_move(components, claim, claim, kept)
            if found.outage and found.excludes_any:
                raise found.outage  # A plan without the tracked hosts would mislead.
            _, item = destination(claim)
            objects |= any(rules_out(found, item, host) for host in hosts[claim.consumer])
        if not objects:
            return answer
    raise Unavailable(GAVE_UP)
