"""The RPC methods that concern this process and not only its state, and so cannot be pure rules."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from scheduler.manager import history_search
from scheduler.model.journal import Document
from scheduler.rules import overview
from scheduler.rules.batch import PendingCall
from scheduler.rules.registry import Rule, Signature

if TYPE_CHECKING:
    from scheduler.manager.manager import Manager


def update_service_capabilities(
    manager: "Manager",
    service_name: object,
    host: object,
    capabilities: object,
    timestamp: object = None,
    cluster_name: object = None,
) -> None:
    manager.report(service_name, host, capabilities, timestamp, cluster_name)


def get_status(manager: "Manager") -> Document:
    status: Document = manager.run(PendingCall(Rule(overview.get_status), {}))
    return status | _process(manager)


def get_summary(manager: "Manager", level: object = None, group: object = None) -> Any:
    arguments = {"process": _process(manager), "level": level, "group": group}
    return manager.run(PendingCall(Rule(overview.get_summary), arguments))


def get_options(manager: "Manager") -> Document:
    return {"scheduler": manager.name, "options": manager.options_in_force()}


def _process(manager: "Manager") -> Document:
    """The part of the status that is not in the state."""
    ledger_id, entry = manager.position
    ledger = {"id": ledger_id, "entry": entry, "most_tries": manager.most_tries}
    own = [{"scheduler": manager.name, **fault._asdict()} for fault in manager.faults.current()]
    process = {"scheduler": manager.name, "ledger": ledger, "faults": own + manager.peer_faults()}
    return process | manager.link_status()


def record_shadowed_requests(
    manager: "Manager", service: object, requests: object, notes: object = None
) -> None:
    manager.shadow_log.record(service, requests, notes)


def get_shadow_report(
    manager: "Manager",
    since: object = None,
    until: object = None,
    service: object = None,
    limit: object = 20,
) -> Document:
    return manager.shadow_log.report(since, until, service, 20 if limit is None else limit)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        update_service_capabilities,
        history_search.get_decisions,
        history_search.get_history,
        history_search.get_event,
        history_search.get_host,
        get_status,
        get_summary,
        get_options,
        record_shadowed_requests,
        get_shadow_report,
    )
}
SIGNATURES = {name: Signature(function, skip=1) for name, function in FUNCTIONS.items()}
