"""What a report costs the columns that earlier requests have built."""

from tests.support.simulated import Simulated


def counting_column(cloud, calls, **options):
    def build(state):
        table = state.fleet.tables["volume"]
        column = table.category("free", lambda h: calls.append(h) or h.figures.thick_fit, **options)
        return list(column.values().values())

    return cloud.manager.read(build)


def test_new_figures_leave_a_static_column_alone():
    cloud, calls = Simulated(), []
    cloud.pool(free=100)
    counting_column(cloud, calls, static=True)
    cloud.pool(free=99)
    assert len(calls) == 1
    cloud.pool(free=99, tier="gold")
    assert len(calls) == 2


def test_a_column_that_nobody_reads_stops_costing_and_is_right_when_read_again():
    cloud, calls = Simulated(), []
    cloud.pool(free=100)
    counting_column(cloud, calls)
    for free in range(200):
        cloud.pool(free=free)
    assert len(calls) == 31
    assert counting_column(cloud, calls) == [199]
