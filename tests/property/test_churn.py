"""Under endless churn, neither memory nor the ledger keeps what is gone."""

import contextlib
import functools
import gc
import re
import sqlite3
import sys
import types

import pytest

from scheduler.ledger.journal import Ledger
from scheduler.ledger.opening import open_url
from scheduler.model import limits
from tests.property.examples import SCALE
from tests.support import calls
from tests.support.calls import item
from tests.support.recording import Scheduler

ROUNDS = int(36 * max(SCALE, 1))
LOWERED = {
    "RETIRED_HOSTS": 5,
    "AGENTS": 12,
    "DEPARTED_CLAIMS": 8,
    "LEFT_HOSTS": 3,
    "SILENT_SECONDS": 200,
}


@pytest.fixture
def scheduler(monkeypatch, tmp_path):
    for name, value in LOWERED.items():
        monkeypatch.setattr(limits, name, value)
    monkeypatch.setattr("scheduler.engine.fleet.category.CACHED_RESULTS", 8)
    monkeypatch.setattr("scheduler.engine.fleet.table.CACHED_CATEGORIES", 12)
    monkeypatch.setattr("scheduler.state.shared_items._MOST_CHARACTERS", 2000)
    ledger = open_url(f"sqlite:///{tmp_path}/ledger")
    monkeypatch.setattr(ledger, "trim", functools.partial(ledger.trim, entries=20))
    with contextlib.closing(Scheduler(calls.CONFIG, ledger)) as running:
        running.manager.history.max_count = 50
        yield running


def test_nothing_grows(scheduler, tmp_path):
    sizes, rows = [], []
    for number in range(ROUNDS):
        churn(scheduler, f"round{number}x", first=number == 0)
        if number >= ROUNDS // 3 and number % (ROUNDS // 12) == 0:
            sizes.append(sum(map(sys.getsizeof, reachable(scheduler.manager))))
            rows.append(count_rows(tmp_path / "ledger"))

    texts = (value for value in reachable(scheduler.manager) if isinstance(value, str))
    early = {
        text
        for text in texts
        if any(int(n) < ROUNDS // 4 for n in re.findall(r"round(\d+)x", text))
    }
    assert not early, sorted(early)
    # Bounded caches fill and empty, so compare peaks.
    half = len(sizes) // 2
    assert max(sizes[half:]) <= 1.1 * max(sizes[:half]), sizes
    assert rows[-1] == rows[0]


def churn(scheduler, new, first):
    """A minute in which every name is new, and most things are left to time out."""
    pools = [calls.pool(new + n) | {"consumers": [new + "stray"], new: new} for n in "ab"]
    node = calls.node(new + "node", new + "uuid") | {"resource_class": new, "aggregates": None}
    host = calls.hypervisor(new + "host") | {"traits": [new], "availability_zone": new}
    host["inventories"][new] = {"total": 100}
    scheduler.update_service_capabilities(**calls.report("volume", new + "@lvm", *pools))
    scheduler.update_service_capabilities(**calls.report("baremetal", "ironic", node))
    scheduler.update_service_capabilities(**calls.report("compute", new, host))
    scheduler.set_group(name=new, policy="aggregate-soft-anti-affinity", level=new)
    metadata = {"shared_capacity": True, f"note:{new}": new}
    scheduler.set_aggregate(name=new, hosts=[new, new + "node"], level=new, metadata=metadata)
    for enabled in (False, True):
        scheduler.set_host(name=new + "host", enabled=enabled)

    # One consumer is never released, and never stays.
    if first:
        scheduler.select_destinations(request={"items": [item("compute", "nomad")]})
    else:
        scheduler.move_claim(consumer="nomad", host=new + "host")
    released = [f"{new}v{n}" for n in range(60)]
    items = [
        item("volume", *released[n::6], project_id=f"{new}{n}", groups=[new]) for n in range(6)
    ]
    items.append(item("baremetal", new + "server") | {"resources": {f"CUSTOM_{new.upper()}": 1}})
    scheduler.select_destinations(request={"items": items})
    scheduler.confirm_claims(consumers=[released[0], new + "server"])
    scheduler.move_claim(consumer=released[0])
    scheduler.release_claims(consumers=[*released, new + "server"])
    lapsing = [
        item("volume", new + "lapses"),
        item("compute", new + "vm") | {"resources": {new: 1}},
    ]
    scheduler.select_destinations(request={"items": lapsing, "ttl": 5, "owner": new})

    for kind in ("volume", "baremetal", "compute"):
        rules = {
            "extra_specs": {new: new, "storage_protocol": new},
            "traits": [new],
            "image": {new: new},
            "availability_zone": new,
            "project_id": new,
        }
        items = [item(kind, new + key, **{key: rule}) for key, rule in rules.items()]
        scheduler.attempt("select_destinations", request={"items": items})
    scheduler.delete_aggregate(name=new)
    scheduler.delete_group(name=new)
    scheduler.manager.keep_records()
    scheduler.wait(61)
    scheduler.scenario["steps"].clear()


def reachable(root):
    """The objects that belong to a manager: not code, nor its connections to the ledger."""
    foreign = (type, types.ModuleType, types.CodeType, Ledger)
    found, waiting = {}, [root]
    while waiting:
        value = waiting.pop()
        ours = not type(value).__module__.startswith(("scheduler.ledger", "oslo", "logging"))
        if id(value) not in found and ours and not isinstance(value, foreign):
            found[id(value)] = value
            if isinstance(value, types.FunctionType):
                waiting += [value.__closure__, value.__defaults__]
            else:
                waiting += gc.get_referents(value)
                waiting += value if isinstance(value, dict) else ()  # gc skips string keys
    return found.values()


def count_rows(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: database.execute(f"SELECT count(*) FROM {name}").fetchone() for (name,) in tables
        }
