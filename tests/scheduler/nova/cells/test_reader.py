import contextlib
import datetime

import pytest
import sqlalchemy as sa

from scheduler.model.errors import Unavailable
from scheduler.nova.cells.database import connect
from scheduler.nova.cells.reader import CellReader
from tests.support.nova_databases import CELL1, CellDatabase, now


class Cell(CellDatabase):
    def __init__(self, path):
        super().__init__(path)
        self.seconds = 0
        self.fetched = []
        self.connection = connect(f"{self.url}?plugin=dbcounter", "The cell", "its URL")
        self.reader = CellReader(CELL1, self.connection, lambda: self.seconds)
        sa.event.listen(self.connection.backend.engine, "before_execute", self._note)

    def _note(self, connection, statement, many, parameters, options):
        self.fetched += parameters.get("uuids", [])

    def read(self, after=0):
        self.seconds += after
        self.fetched = []
        return self.reader.read().nodes


@pytest.fixture
def cell(tmp_path):
    cell = Cell(tmp_path / "cell.db")
    with contextlib.closing(cell.connection):
        yield cell


def test_only_changed_rows_are_fetched_and_deleted_ones_go(cell):
    yesterday = now() - datetime.timedelta(days=1)
    for name in "abc":
        cell.add_host(name, updated_at=yesterday)
    first = cell.read()
    cell.save("b", stats={"failed_builds": "2"})
    cell.save("c", deleted=3)
    nodes = cell.read()
    assert cell.fetched == ["uuid-b"]
    assert nodes == {"uuid-a": first["uuid-a"], "uuid-b": nodes["uuid-b"]}
    assert nodes["uuid-b"].stats == {"failed_builds": "2"}


def test_a_second_save_within_the_same_second_is_not_missed(cell):
    stamp = now()
    cell.add_host("a", updated_at=stamp, vcpus_used=1)
    cell.read()
    cell.read(after=0.1)
    cell.save("a", updated_at=stamp, vcpus_used=2)
    assert cell.read(after=10)["uuid-a"].vcpus_used == 2
    cell.read(after=10)
    assert cell.fetched == []


@pytest.mark.parametrize("text", [None, "", "baremetal cpu", "null", "[1]"])
def test_a_driver_without_cpu_info_has_none(cell, text):
    cell.add_host("a", cpu_info=text)
    assert cell.read()["uuid-a"].cpu_info == {}


def test_the_connection_cannot_write(cell):
    with pytest.raises(Unavailable, match=r"The cell at .* readonly"):
        cell.connection.query(sa.text("DELETE FROM compute_nodes"))


@pytest.mark.parametrize(
    ("vm_state", "task_state", "row_saved_later", "counted"),
    [
        ("active", None, False, True),
        ("building", None, False, False),
        ("building", None, True, True),
        ("building", "spawning", False, True),
        ("shelved_offloaded", "spawning", False, False),
        ("shelved_offloaded", "spawning", True, True),
    ],
)
def test_a_row_counts_a_server_once_its_claim_is_over(
    cell, vm_state, task_state, row_saved_later, counted
):
    stamp = now()
    cell.add_host("a", updated_at=stamp + datetime.timedelta(seconds=row_saved_later))
    cell.put_server("s", "a", vm_state, task_state, stamp)
    servers = cell.read()["uuid-a"].servers
    assert (servers.counted, servers.uncertain) == (({"s"}, set()) if counted else (set(), {"s"}))
    assert servers.is_built("s") == (vm_state == "active")


@pytest.mark.parametrize(
    ("status", "on_destination"),
    [("pre-migrating", False), ("accepted", False), ("running", True), ("error", False)],
)
def test_a_moving_server_counts_on_its_destination_once_claimed(cell, status, on_destination):
    for name in "ab":
        cell.add_host(name)
    cell.put_server("s", "a")
    cell.add_migration("s", "a", "b", status)
    nodes = cell.read()
    assert nodes["uuid-a"].servers.counted == {"s"}
    assert ("s" in nodes["uuid-b"].servers.counted) == on_destination


def test_a_build_is_followed_to_its_end_although_the_row_does_not_change(cell):
    cell.add_host("a", updated_at=now() - datetime.timedelta(days=1))
    cell.put_server("s", "a", "building", "spawning")
    cell.read()
    cell.put_server("s", "a")
    assert cell.read()["uuid-a"].servers.is_built("s")
