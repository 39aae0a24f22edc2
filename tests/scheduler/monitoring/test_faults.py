"""A part's fault reaches /health, the metrics and ``billet status``, on every scheduler."""

import json

import pytest
from prometheus_client import generate_latest

from scheduler import summaries
from scheduler.common.faults import NeedsOperator
from scheduler.monitoring.health import Health
from scheduler.monitoring.metrics import Metrics
from scheduler.server.heartbeat import Heartbeat


def to_fix(cloud):
    problems = summaries.what_to_fix(cloud.call("get_status"), [], [])
    return [problem for problem in problems if problem.startswith("On ")]


def scrape(cloud):
    metrics = Metrics(cloud.manager, Health(cloud.manager), lambda: 0)
    return generate_latest(metrics.registry).decode()


def test_a_check_fails_until_each_of_its_subjects_is_cleared(cloud):
    cloud.manager.name = "a"
    check, health = cloud.manager.faults.check("part"), Health(cloud.manager)
    assert 'billet_health{check="part"} 1.0' in scrape(cloud)

    check.fail("The broker refuses", "Correct the URL.", subject="broker")
    check.fail("A cell is away.", "Start its database.", subject="cell")
    check.clear("broker")
    assert health.problems()["part"] == "A cell is away. Start its database."
    assert 'billet_health{check="part"} 0.0' in scrape(cloud)
    assert to_fix(cloud) == ["On a: A cell is away. Start its database."]

    check.clear("cell")
    assert (health.problems()["part"], to_fix(cloud)) == (None, [])


def test_a_warning_is_shown_and_counted_but_does_not_fail_health(cloud):
    cloud.manager.faults.check("part", warning=True).fail("A file is stale", "Save it.")
    assert "part" not in Health(cloud.manager).problems()
    assert 'billet_warnings{check="part"} 1.0' in scrape(cloud)
    assert len(to_fix(cloud)) == 1


@pytest.mark.parametrize(
    ("error", "cure"),
    [(OSError("no route"), "Look."), (NeedsOperator("no route", "Add one."), "Add one.")],
)
def test_an_attempt_that_fails_has_its_errors_cure_or_else_its_own(cloud, error, cure):
    check = cloud.manager.faults.check("part")
    with pytest.raises(type(error)), check.attempt("reading", "Look."):
        raise error
    assert [(fault.problem, fault.cure) for fault in check.faults] == [("no route", cure)]
    with check.attempt("reading", "Look."):
        pass
    assert not check.faults


def test_a_fault_is_logged_once_and_without_its_password(cloud, caplog):
    check = cloud.manager.faults.check("part")
    for _ in range(2):
        check.fail("rabbit://nova:hunter2@broker/ refuses\nme", "Ask.")
    assert len(caplog.messages) == 1
    assert "hunter2" not in caplog.text + str(check.faults)
    assert "\n" not in check.faults[0].problem


def test_status_shows_the_faults_of_the_schedulers_that_did_not_answer(cloud):
    cloud.manager.name = "a"
    beats = Heartbeat(cloud.manager, "a", print)
    cloud.manager.peer_faults = beats.peer_faults
    beats.receive(beats.beat())
    check = cloud.manager.faults.check("part")
    check.fail("Nova is away", "Start it.")
    sent = json.loads(json.dumps(beats.beat()))
    beats.receive(sent | {"sender": "b", "host": "b"})
    beats.receive(sent | {"sender": "c", "host": "c", "faults": None})
    assert to_fix(cloud) == ["On a, b: Nova is away. Start it."]

    check.clear()
    assert to_fix(cloud) == ["On b: Nova is away. Start it."]
    cloud.now += 11
    assert to_fix(cloud) == []
