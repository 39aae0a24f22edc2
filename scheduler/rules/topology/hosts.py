"""Enabling, disabling and forgetting hosts."""

from scheduler.model import fields
from scheduler.model.errors import Conflict
from scheduler.model.journal import Change
from scheduler.model.text import counted, quoted
from scheduler.rules.call import Call, Outcome
from scheduler.rules.listings import host_view
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State


@rpc_method()
def set_host(
    state: State, call: Call, name: object, enabled: object, reason: object = None
) -> Outcome:
    enable = fields.flag(enabled, "enabled")
    why = fields.optional(fields.text, reason, "reason")
    host = state.host(fields.name(name, "name"), call.now)
    row = None if enable else {"enabled": False, "reason": why}
    return Outcome(
        changes=[Change("hosts", host.name, row)],
        afterwards=lambda: host_view(state, call, state.fleet.hosts[host.name]),
    )


@rpc_method()
def delete_host(state: State, call: Call, name: object) -> Outcome:
    key = state.fleet.resolve(fields.name(name, "name"))
    if key not in state.fleet.disabled:
        key = state.host(key, call.now).name
    if consumers := state.claim_cache.usage.consumers(key):
        claims = counted(len(consumers), "claim")
        raise Conflict(f"host {quoted(name, 300)} has {claims}, such as {quoted(min(consumers))}")
    return Outcome(changes=[Change("hosts", key, None), Change("forgotten", key, None)])
