"""The rule behind each RPC method: every function in this package that has ``@rpc_method``."""

import importlib
import pkgutil

import scheduler.rules
from scheduler.rules.registry import REGISTERED, Rule, Signature


def _find_rules() -> dict[str, Rule]:
    for module in pkgutil.walk_packages(scheduler.rules.__path__, "scheduler.rules."):
        importlib.import_module(module.name)
    return REGISTERED


RULES = _find_rules()
# A rule's own signature, after ``state`` and ``call``, says which arguments its method takes.
SIGNATURES = {name: Signature(rule.function, skip=2) for name, rule in RULES.items()}
CHANGING_CLAIMS = frozenset(name for name, rule in RULES.items() if rule.changes_claims)
