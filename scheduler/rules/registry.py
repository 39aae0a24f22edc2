"""The decorator that makes a rule an RPC method, and what it records about the rule."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from scheduler.model import fields
from scheduler.model.errors import InvalidRequest
from scheduler.model.request import Request
from scheduler.model.text import quoted
from scheduler.rules.call import Outcome

RuleFunction = TypeVar("RuleFunction", bound=Callable[..., Outcome])


class Rule(NamedTuple):
    """A function of ``(state, call, **arguments)``, and what the manager must know to run it."""

    function: Callable[..., Outcome]
    # Only a rule that says so may write claims, because Placement has to follow each such write.
    changes_claims: bool = False
    # This parses the ``request`` argument off the lock. The function gets the result as ``parsed``.
    parse: Callable[[object], Request] | None = None
    # Small calls to this rule may share a commit. It must have a request, and change only the
    # claims of its picks; or else have ``consumers``, and take no room that those lacked.
    batched: bool = False


# Importing ``scheduler.rules.methods`` fills this in.
REGISTERED: dict[str, Rule] = {}


def rpc_method(
    *,
    changes_claims: bool = False,
    parse: Callable[[object], Request] | None = None,
    batched: bool = False,
) -> Callable[[RuleFunction], RuleFunction]:
    """Serve a rule as the RPC method of the same name. ``Rule`` explains the options."""

    def register(function: RuleFunction) -> RuleFunction:
        if function.__name__ in REGISTERED:
            raise ValueError(f"two rules are named {function.__name__}")
        REGISTERED[function.__name__] = Rule(function, changes_claims, parse, batched)
        return function

    return register


class Signature:
    """The arguments that callers give a function: all but its first ``skip`` and keyword-only."""

    def __init__(self, function: Callable[..., Any], skip: int) -> None:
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
