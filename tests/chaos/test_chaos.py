"""Callers keep calling while everything fails around them. Then the checker judges.

``BILLET_CHAOS_SEED`` chooses the requests and the faults. ``BILLET_CHAOS_SECONDS`` is how long
faults go on, on each database; there is always at least one of every kind.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.chaos import checker
from tests.chaos.callers import calling
from tests.chaos.cloud import SHRINKING, SHRUNK_SIZE, running
from tests.chaos.faults import Faults
from tests.chaos.history import UNKNOWN
from tests.chaos.holds import holds_in, stories
from tests.chaos.operations import REQUIRED, count_operations
from tests.chaos.relay import MISCHIEF
from tests.support.databases import PostgreSQL
from tests.support.ledger_servers import SERVERS

SECONDS = float(os.environ.get("BILLET_CHAOS_SECONDS") or 20)


@pytest.mark.timeout(SECONDS + 600)
@pytest.mark.parametrize("kind", SERVERS)
def test_no_rule_is_broken_whatever_fails(kind, broker, seed, tmp_path):
    print(f"BILLET_CHAOS_SEED={seed}; logs and history.jsonl are in {tmp_path}")
    with SERVERS[kind]() as database, running(tmp_path, broker, database.url, seed) as cloud:
        faults = Faults(cloud, broker, database, seed)
        with calling(cloud, seed) as finish:
            faults.run(SECONDS)
            cloud.wait_until(
                lambda: all(fate in cloud.relay.log() for fate in MISCHIEF),
                "the relay to mistreat a report in every way",
            )
            cloud.wait_until(
                lambda: all(map(count_operations(cloud.layout, cloud.history.calls).get, REQUIRED)),
                f"each of these to succeed: {REQUIRED}",
                interval=1,
            )
            finish()
        cloud.await_reports()
        cloud.history.note("shrink", host=SHRINKING, size=SHRUNK_SIZE)
        cloud.fill()
        ledger = cloud.ledger()

    calls = cloud.history.calls
    print(dict(faults.done), dict(Counter(call.outcome for call in calls)))
    print(dict(Counter(hold.how for hold in holds_in(stories(calls)))))
    print(dict(count_operations(cloud.layout, calls)))
    violations = checker.check(cloud.layout, calls, ledger)
    assert not violations, "\n".join(f"{rule}: {detail}" for rule, detail in violations)
    assert cloud.history.count("select_destinations", UNKNOWN), "no fault reached a caller"
    assert cloud.history.count("select_destinations", "NoValidHost"), "no limit was reached"


@pytest.mark.timeout(600)
def test_the_checker_fails_without_the_conflict_check(broker, seed, tmp_path):
    command = [sys.executable, Path(__file__).with_name("without_conflict_check.py")]
    with (
        PostgreSQL() as database,
        running(tmp_path, broker, database.url, seed, command=command) as cloud,
        calling(cloud, seed),
    ):

        def every_limit_is_broken():
            calls = cloud.history.so_far()
            found = checker.check_limits(cloud.layout, calls, holds_in(stories(calls)))
            return {violation.rule for violation in found} == {
                "node given twice",
                "pool over-committed",
                "hypervisor over-committed",
                "group rule broken",
            }

        cloud.wait_until(every_limit_is_broken, "the checker to catch it", timeout=300, interval=1)
