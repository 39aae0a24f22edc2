"""Which releases may share a ledger, and what becomes of the fields that a later one wrote."""

import contextlib
import io

import pytest

from scheduler.ledger import opening, schema, transfer, urls
from scheduler.model.journal import Change
from tests.support import calls, parts
from tests.support.calls import item
from tests.support.ledgers import append, content
from tests.support.recording import Scheduler

PLAIN = {"host": "h1", "item": {"kind": "compute", "resources": {"VCPU": 1}}, "state": "held"}
LATER_ITEM = PLAIN["item"] | {"later": ["in the item"]}


def connected(url):
    return opening.connected(urls.backend_for(url, opening.TIMEOUTS), create=True)


def oldest_format(url):
    with connected(url) as connection:
        return schema.version(connection).oldest_format


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.sqlite"


@pytest.fixture
def ledger(url):
    with contextlib.closing(opening.open_url(url)) as ledger:
        yield ledger


def started(ledger):
    scheduler = Scheduler(calls.CONFIG, ledger)
    scheduler.manager.start()
    hosts = map(calls.hypervisor, ["h1", "h2"])
    scheduler.update_service_capabilities(**calls.report("compute", "nova", *hosts))
    return scheduler


def test_what_format_1_could_do_does_not_shut_it_out(ledger, url):
    scheduler = started(ledger)
    scheduler.set_group(name="g", policy="anti-affinity")
    scheduler.select_destinations(request={"items": [item("compute", "a", groups=["g"])]})
    scheduler.move_claim(consumer="a")
    scheduler.confirm_claims(consumers=["a"])
    scheduler.move_claim(consumer="a", item={"resources": {"VCPU": 2}})
    scheduler.confirm_claims(consumers=["a"])
    assert oldest_format(url) == 1


@pytest.mark.parametrize("server", [parts.pinned(2), parts.needing({"VGPU": 1})])
def test_the_first_claim_that_has_parts_shuts_out_format_1(ledger, url, server):
    scheduler = started(ledger)
    divided = parts.host("h3", parts.cell(0), providers=[parts.provider("gpu", VGPU=1)])
    scheduler.report("compute", "divided", {"hosts": [divided]})
    plain = item("compute", "plain", hints={"force_hosts": ["h3"]})
    scheduler.select_destinations(request={"items": [plain]})
    assert oldest_format(url) == 1
    scheduler.select_destinations(request={"items": [server]})
    assert oldest_format(url) == 2


@pytest.mark.parametrize(
    "change",
    [
        Change("reservations", "r", {}),
        Change("claims", "a", PLAIN | {"later": 1}),
        Change("departed", "a", PLAIN | {"item": LATER_ITEM}),
        Change("claims", "a", PLAIN | {"moving_item": LATER_ITEM}),
    ],
)
def test_a_row_that_format_1_would_damage_shuts_it_out_for_good(ledger, url, tmp_path, change):
    append(ledger, change)
    assert oldest_format(url) == 2
    append(ledger, change._replace(value=None), Change("claims", "b", PLAIN))
    assert oldest_format(url) == 2

    archive, copy = io.BytesIO(), f"sqlite:///{tmp_path}/copy.sqlite"
    with connected(url) as connection:
        transfer.export(connection, archive)
    with connected(copy) as connection:
        opening.require_usable(connection, create=True)
        transfer.LoadedArchive(io.BytesIO(archive.getvalue()), "export").import_into(connection)
    assert oldest_format(copy) == 2


def test_a_claim_keeps_a_later_release_s_fields_all_its_life(ledger):
    append(ledger, Change("claims", "a", PLAIN | {"item": LATER_ITEM, "ttl": 5, "later": 1}))
    scheduler = started(ledger)

    def kept(table):
        row = content(ledger)[1][table, "a"]
        return row.get("later") == 1 and row["item"].get("later") == ["in the item"]

    scheduler.wait(5)
    assert kept("departed")
    listing = calls.hypervisor("h1") | {"consumers": ["a"]}
    scheduler.update_service_capabilities(
        **calls.report("compute", "nova", listing, calls.hypervisor("h2"))
    )
    assert kept("claims")
    scheduler.resize_claim(consumer="a", resources={"VCPU": 2})
    scheduler.move_claim(consumer="a", host="h2", item={"resources": {"VCPU": 3}})
    scheduler.confirm_claims(consumers=["a"])
    assert kept("claims")
    assert scheduler.get_claims()[0]["resources"] == {"VCPU": 3}

    scheduler.release_claims(consumers=["a"])
    scheduler.update_service_capabilities(**calls.report("compute", "nova", calls.hypervisor("h1")))
    scheduler.select_destinations(request={"items": [item("compute", "a")]})
    assert "later" not in str(content(ledger)[1]["claims", "a"])


def test_other_rows_keep_a_later_release_s_fields(ledger):
    def edit(scheduler, number):
        scheduler.set_aggregate(name="x", hosts=[f"h{number}"])
        scheduler.set_group(name="x", policy="anti-affinity", max_per_domain=number)
        scheduler.set_host(name="h1", enabled=False, reason=f"fan {number}")

    edit(started(ledger), 1)
    rows = content(ledger)[1]
    append(ledger, *(Change(*name, value | {"later": 1}) for name, value in rows.items()))
    edit(started(ledger), 2)
    rewritten = content(ledger)[1]
    assert [row.pop("later") for row in rewritten.values()] == [1, 1, 1]
    assert all(rewritten[name] != row for name, row in rows.items())
