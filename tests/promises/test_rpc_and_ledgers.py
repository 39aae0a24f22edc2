"""What released callers and ledgers rely on. These expectations may be added to, never changed."""

import contextlib
import dataclasses
import json
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from scheduler.ledger import tables
from scheduler.ledger.opening import open_url
from scheduler.model import errors
from scheduler.model.claim import Claim
from scheduler.model.request import Item
from scheduler.model.reservation import Reservation, Slot
from scheduler.model.topology import Aggregate, Group
from scheduler.rpc import api
from scheduler.simulate import Simulation

LEDGERS = Path(__file__).parents[1] / "fixtures" / "ledgers"
NAMES = sorted(path.stem for path in LEDGERS.glob("format-*.sqlite"))  # the newest last
DOCUMENTS = {"claims": Claim, "departed": Claim, "aggregates": Aggregate, "groups": Group}
DOCUMENTS |= {"reservations": Reservation}


def test_addresses():
    assert (api.EXCHANGE, api.SCHEDULER_TOPIC) == ("billet", "billet-scheduler")
    assert (api.AGENT_TOPIC, api.AGENT_VERSION) == ("billet-agent", "1.2")


def test_errors_and_refusal_codes():
    names = "NoValidHost InvalidRequest NotFound Conflict NotReady Unavailable"
    for name in names.split():
        error = getattr(errors, name)
        # oslo.messaging sends both, and a caller imports the class by them.
        assert (error.__module__, error.__name__) == ("scheduler.model.errors", name)
    codes = "no_capacity no_match group_policy hosts_down search_limit unsupported"
    assert errors.PUBLIC_MESSAGES.keys() == set(codes.split())


@contextlib.contextmanager
def opened(name, folder):
    """A copy of a release's ledger, as if it had just been written."""
    path = shutil.copy(LEDGERS / f"{name}.sqlite", folder)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for table in ("billet_rows", "billet_reports", "billet_decisions"):
            assert database.execute(f"UPDATE {table} SET written = ?", [time.time()]).rowcount
    with contextlib.closing(open_url(f"sqlite:///{path}")) as ledger:
        yield ledger


@pytest.fixture(params=NAMES)
def old(request, tmp_path):
    """A scheduler started on each format's ledger, and the answers that it must give."""
    with opened(request.param, tmp_path) as ledger:
        simulation = Simulation(ledger=ledger)
        simulation.manager.start()
        yield simulation, json.loads((LEDGERS / f"{request.param}.json").read_text())


def test_each_format_has_a_ledger():
    assert {f"format-{number}" for number in range(1, tables.FORMAT + 1)} <= set(NAMES)


def test_a_ledger_of_each_format_opens_whole(old):
    simulation, questions = old
    for question in questions:
        answer = simulation.manager.call(question["method"], question["arguments"])
        assert answer, question["method"]
        for row, expected in zip(answer, question["answer"], strict=True):
            assert {key: row[key] for key in expected} == expected


def test_no_field_is_lost_when_a_row_is_written_again(old):
    for table, key, value, _ in old[0].ledger.snapshot()[1]:
        if table in DOCUMENTS:
            rewritten = DOCUMENTS[table].from_document(key, value).to_document()
            assert {field: rewritten[field] for field in value} == value


def test_its_claims_carry_on(old):
    call = old[0].manager.call
    hosts = [{"name": "h1", "inventories": {"VCPU": {"total": 8}}, "consumers": ["lapsed"]}]
    report = {"service_name": "compute", "host": "nova", "capabilities": {"hosts": hosts}}
    call("update_service_capabilities", report)
    call("confirm_claims", {"consumers": ["adopted"]})
    moved, revived = call("get_claims", {"consumers": ["adopted", "lapsed"]})
    assert (moved["host"], moved["resources"]) == ("h2", {"VCPU": 4})
    assert (revived["state"], revived["groups"]) == ("confirmed", ["spread"])


def test_its_journal_leads_to_its_rows(old):
    ledger, replayed = old[0].ledger, {}
    for entry in ledger.since(0):
        replayed.update({(table, key): value for table, key, value in entry.changes})
    rows = {(row.table, row.key): row.value for row in ledger.snapshot()[1]}
    assert {key: value for key, value in replayed.items() if value is not None} == rows


def test_the_newest_ledger_uses_every_field(tmp_path):
    """If this fails, a field is new: write it in a ledger, so that later releases must read it."""
    used = {}
    with opened(NAMES[-1], tmp_path) as ledger:
        for table, _, value, _ in ledger.snapshot()[1]:
            used.setdefault(table, set()).update(
                key for key in value if value[key] not in (None, [], {})
            )
            used.setdefault("item", set()).update(value.get("item", ()))
    assert used.pop("departed") <= used["claims"]
    assert used == {
        "claims": set(Claim._fields) - {"consumer"},
        "item": set(Item._fields) - {"consumers", "tenant_groups"},
        "aggregates": {field.name for field in dataclasses.fields(Aggregate)} - {"name"},
        "groups": set(Group._fields) - {"name"},
        "hosts": {"enabled", "reason"},
        "reservations": set(Reservation._fields) - {"name"},
        "slots": set(Slot._fields) - {"item", "project_id"},
    }
