"""The rule behind each RPC method. A rule's own signature says which arguments it takes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from scheduler.model import fields
from scheduler.model.errors import InvalidRequest
from scheduler.model.text import quoted
from scheduler.rules import audit, listings, scenario
from scheduler.rules.call import Outcome
from scheduler.rules.claims import adoption, lifecycle
from scheduler.rules.placing import moves, questions, selection
from scheduler.rules.topology import aggregates, apply, groups, hosts

Rule = Callable[..., Outcome]

_ALL: tuple[Rule, ...] = (
    selection.select_destinations,
    questions.explain,
    questions.explain_host,
    questions.get_capacity,
    lifecycle.confirm_claims,
    lifecycle.renew_claims,
    lifecycle.release_claims,
    moves.move_claim,
    moves.abort_move,
    moves.resize_claim,
    adoption.adopt_claims,
    adoption.amend_claims,
    listings.get_claims,
    listings.get_hosts,
    listings.get_agents,
    listings.get_status,
    hosts.set_host,
    hosts.delete_host,
    aggregates.set_aggregate,
    aggregates.update_aggregate,
    aggregates.get_aggregates,
    aggregates.delete_aggregate,
    apply.apply_topology,
    groups.set_group,
    groups.get_groups,
    groups.delete_group,
    audit.audit,
    scenario.get_snapshot,
)
RULES = {rule.__name__: rule for rule in _ALL}


class Signature:
    """The arguments that callers give a function, after its first ``skip``."""

    def __init__(self, function: Callable[..., Any], skip: int = 0) -> None:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        self.parameters = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        self._names = {parameter.name for parameter in self.parameters}
        self._required = [p.name for p in self.parameters if p.default is p.empty]

    def check(self, method: str, arguments: Mapping[str, Any]) -> None:
        for name in arguments:
            if name not in self._names:
                guess = fields.guess(name, self._names)
                raise InvalidRequest(f"{method} has no argument {quoted(name)}{guess}")
        for name in self._required:
            if name not in arguments:
                raise InvalidRequest(f"{method} needs the argument {name}")


SIGNATURES = {name: Signature(rule, skip=2) for name, rule in RULES.items()}
