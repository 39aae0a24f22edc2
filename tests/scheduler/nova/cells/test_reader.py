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
        self.reader = CellReader(CELL1, self, lambda: self.seconds)

    def query(self, statement, parameters=None):
        self.fetched += parameters["uuids"] if parameters else []
        return self.connection.query(statement, parameters)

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
