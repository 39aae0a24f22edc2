import datetime

import pytest

from scheduler.model.errors import BadInput
from scheduler.nova.cells.cells import Cells
from scheduler.nova.cells.mappings import CELL0, CellMapping, fill_in
from tests.support.nova_builders import settings
from tests.support.nova_databases import CELL1, CELL2, ApiDatabase, CellDatabase, now

PATIENCE = 60


@pytest.fixture
def api(tmp_path):
    api = ApiDatabase(tmp_path / "api.db")
    api.map_cell(CELL0, "cell0", "sqlite:///missing")
    return api


@pytest.fixture
def one(tmp_path, api):
    cell = CellDatabase(tmp_path / "one.db")
    cell.add_host("a")
    api.map_cell(CELL1, "one", cell.url)
    api.map_hosts("a")
    return cell


@pytest.fixture
def follow(request):
    def follow(**values):
        cells = Cells(settings(poll_interval=0.1, **values))
        request.addfinalizer(cells.stop)
        cells.start()
        cells.refresh(PATIENCE)
        return cells

    return follow


def states(cells):
    return {h["hypervisor_hostname"]: (h["state"], h["status"]) for h in cells.hypervisors()}


def test_hosts_are_listed_as_novas_api_lists_them(api, one, follow):
    for name in ("disabled", "forced", "silent", "unmapped"):
        one.add_host(name)
    api.map_hosts("disabled", "forced", "silent")
    one.execute("UPDATE services SET disabled = 1 WHERE host = 'disabled'")
    one.execute("UPDATE services SET forced_down = 1 WHERE host = 'forced'")
    long_ago = now() - datetime.timedelta(seconds=700)
    one.execute("UPDATE services SET last_seen_up = ? WHERE host = 'silent'", long_ago)
    cells = follow(api_database=api.url, service_down_time=600)
    assert list(cells.states()) == [CELL1]
    assert states(cells) == {
        "a": ("up", "enabled"),
        "disabled": ("up", "disabled"),
        "forced": ("down", "enabled"),
        "silent": ("down", "enabled"),
    }
    assert cells.unmapped_hosts() == ["unmapped"]
    assert len(cells.hypervisors(with_unmapped=True)) == len(cells.hypervisors()) + 1


def test_a_cell_that_is_away_takes_only_its_own_hosts_down(tmp_path, api, one, follow):
    two = CellDatabase(tmp_path / "two.db")
    two.add_host("b")
    api.map_cell(CELL2, "two", two.url)
    api.map_hosts("b")
    cells = follow(api_database=api.url, service_down_time=600)
    two.execute("ALTER TABLE services RENAME TO away")
    cells.refresh(PATIENCE)
    assert states(cells) == {"a": ("up", "enabled"), "b": ("down", "enabled")}
    assert "The database of cell two" in cells.states()[CELL2].error


def test_known_cells_are_still_read_while_the_api_database_is_away(api, one, follow):
    cells = follow(api_database=api.url)
    api.execute("DROP TABLE cell_mappings")
    one.save("a", vcpus_used=3)
    cells.refresh(PATIENCE)
    assert "Nova's API database" in cells.api_error
    assert cells.nodes()["uuid-a"].vcpus_used == 3
    assert list(states(cells)) == ["a"]


def test_a_cells_own_url_needs_no_api_database(one, follow):
    cells = follow(cell_database=[f"{CELL1}  {one.url}"])
    assert cells.nodes()["uuid-a"].cell == CELL1
    assert not cells.lists_hypervisors


def test_a_cells_own_url_replaces_the_one_in_the_api_database(api, one, follow):
    api.execute("UPDATE cell_mappings SET database_connection = 'sqlite:///missing'")
    cells = follow(api_database=api.url, cell_database=[f"{CELL1} {one.url}"])
    assert (cells.states()[CELL1].name, cells.states()[CELL1].away) == ("one", False)


def test_a_url_with_placeholders_says_which_option_fills_them(api, follow):
    api.map_cell(CELL1, "one", "{scheme}://{username}:secret@{hostname}/nova")
    error = follow(api_database=api.url).states()[CELL1].error
    assert "cell_database_template" in error
    assert "secret" not in error


@pytest.mark.parametrize(
    ("url", "filled"),
    [
        (
            "{scheme}://{username}:{password}@{hostname}:{port}/{path}_cell1?{query}",
            "mysql+pymysql://nova:p%40ss@db:3307/nova_cell1?charset=utf8",
        ),
        ("mysql://nova:a{b@db/cell1", "mysql://nova:a{b@db/cell1"),
    ],
)
def test_placeholders_are_filled_from_novas_own_url(url, filled):
    template = "mysql+pymysql://nova:p%40ss@db:3307/nova?charset=utf8"
    assert fill_in(CellMapping(CELL1, "one", url), template) == filled


def test_a_bad_url_of_the_api_database_stops_the_start():
    with pytest.raises(BadInput, match=r"\[nova\] api_database is not a URL"):
        Cells(settings(api_database="nova_api"))
