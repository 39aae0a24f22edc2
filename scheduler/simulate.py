"""Plays a scenario on a scheduler with no broker, a private ledger and a simulated clock."""

import contextlib
import random
import time
from collections.abc import Sequence
from typing import Any

from oslo_config import cfg

from scheduler import options
from scheduler.common import conf as common
from scheduler.ledger.journal import Ledger
from scheduler.ledger.opening import private_ledger
from scheduler.manager import Manager
from scheduler.manager.history import acting_as
from scheduler.manager.profiles import ProfileSource, typed, typed_options
from scheduler.model import fields
from scheduler.model.errors import BadInput, BilletError, InvalidRequest
from scheduler.model.history import Actor
from scheduler.model.journal import Document
from scheduler.rpc.api import METHOD_VERSIONS

_SECTIONS: dict[str, Sequence[cfg.Opt]] = {
    "DEFAULT": [*common.COMMON_OPTS, *options.DEFAULT_OPTS],
    "scheduler": options.SCHEDULER_OPTS,
    "filter_scheduler": options.FILTER_SCHEDULER_OPTS,
}
_ASIDES = ("expect", "actor", "reason")  # A step may have these beside its method.
_LONGEST_WAIT = 100 * 365 * 24 * 3600


class Simulation:
    """A manager that is ready at once, and whose time passes only in ``wait``."""

    def __init__(self, config: object = None, ledger: Ledger | None = None) -> None:
        given = fields.record({} if config is None else config, "config", [*_SECTIONS, "profiles"])
        conf = _configuration({name: given[name] for name in given if name in _SECTIONS})
        named = fields.mapping(given.get("profiles", {}), "config.profiles", typed_options)
        self.now = 0.0
        self.ledger = ledger or private_ledger()
        # The random choices are seeded, so that a scenario plays the same way each time.
        profile = ProfileSource(conf, random.Random(0), named).profile
        self.manager = Manager(
            self.ledger, options.read_settings(conf), profile, lambda: self.now, "simulation"
        )
        began = time.time()
        self.manager.history.wall_clock = lambda: began + self.now

    def wait(self, seconds: float) -> None:
        self.manager.note_outages()
        self.now += seconds
        self.manager.tick()
        self.manager.note_outages()


def play(scenario: object) -> list[Document]:
    """Each step's ``result`` or ``error``. Raises BadInput if the scenario itself is malformed."""
    try:
        given = fields.record(scenario, "scenario", ("name", "config", "steps"), required=["steps"])
        listed = fields.listing(given["steps"], "steps", most=10_000_000)
        steps = [_step(step, f"step {number}") for number, step in enumerate(listed, 1)]
        simulation = Simulation(given.get("config"))
    except InvalidRequest as error:
        raise BadInput(str(error)) from None
    with contextlib.closing(simulation.ledger):
        return [_outcome(simulation, *step) for step in steps]


def _outcome(simulation: Simulation, method: str, arguments: Document, actor: Actor) -> Document:
    try:
        if method == "wait":
            simulation.wait(arguments["seconds"])
            return {"result": None}
        with acting_as(actor):
            return {"result": simulation.manager.call(method, arguments)}
    except BilletError as error:
        return {"error": {"type": type(error).__name__, "message": str(error)}}


def _step(step: Any, field: str) -> tuple[str, Document, Actor]:
    fields.record(step, field, [*METHOD_VERSIONS, "wait", *_ASIDES])
    methods = [key for key in step if key not in _ASIDES]
    if len(methods) != 1:
        raise InvalidRequest(f"{field} must have one method, not {len(methods)}")
    method = methods[0]
    arguments = {} if step[method] is None else step[method]
    if not isinstance(arguments, dict):
        raise fields.wrong(f"{field}: {method}", "a mapping of arguments", arguments)
    if method == "wait":
        seconds = fields.record(arguments, f"{field}: wait", ["seconds"], ["seconds"])["seconds"]
        seconds = fields.figure(seconds, f"{field}: wait.seconds")
        if not 0 <= seconds <= _LONGEST_WAIT:
            raise fields.wrong(f"{field}: wait.seconds", f"from 0 to {_LONGEST_WAIT}", seconds)
        arguments = {"seconds": seconds}
    name = fields.optional(fields.name, step.get("actor"), f"{field}: actor")
    reason = fields.optional(fields.text, step.get("reason"), f"{field}: reason")
    return method, arguments, Actor(name, reason)


def _configuration(config: object) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    options.register_rule_opts(conf)
    conf([], default_config_files=[], default_config_dirs=[], use_env=False)
    for section, values in fields.record(config, "config", _SECTIONS).items():
        opts = {opt.dest: opt for opt in _SECTIONS[section]}
        for name, value in fields.record(values, f"config.{section}", opts).items():
            checked = typed(opts[name], value, f"config.{section}.{name}")
            conf.set_override(name, checked, None if section == "DEFAULT" else section)
    return conf
