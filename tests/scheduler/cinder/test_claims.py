"""How a claim follows its volume."""

from datetime import datetime
from unittest import mock

import pytest
from oslo_utils import timeutils

from scheduler.cinder.claims import HOLD_SECONDS, REVIEW_SECONDS, ClaimKeeper, Step, next_step
from scheduler.cinder.records import Backend, Records, Volume
from scheduler.cinder.relay import Watcher
from scheduler.client import Conflict, SchedulerClient, Unreachable
from tests.support.simulated import Client, Simulated

THEN = datetime(2026, 1, 1)
CLAIM = {
    "consumer": "v",
    "host": "a#p",
    "resources": {"DISK_GB": 5},
    "state": "confirmed",
    "moving_to": None,
    "expires_in": None,
    "project_id": None,
    "volume_type_id": "old",
}
HELD = {**CLAIM, "state": "held", "expires_in": HOLD_SECONDS}
MOVING = {**CLAIM, "moving_to": "b#p", "expires_in": HOLD_SECONDS}
CHANGING = {**MOVING, "moving_to": "a#p"}
UNTYPED = {key: value for key, value in CHANGING.items() if key != "volume_type_id"}
VOLUME = Volume("v", "a#p", 5, "available", None, THEN, THEN, THEN, volume_type_id="old")
RETYPED = VOLUME._replace(volume_type_id="new")
UNMADE = VOLUME._replace(status="creating", launched_at=None)

CASES = {
    "at rest": (CLAIM, VOLUME, None),
    "deleted": (CLAIM, None, Step.RELEASE),
    "being deleted": (CLAIM, VOLUME._replace(status="deleting"), None),
    "broke later": (CLAIM, VOLUME._replace(status="error"), None),
    "failed": (HELD, UNMADE._replace(status="error"), Step.RELEASE),
    "failed and released": (None, UNMADE._replace(status="error"), None),
    "not yet given its pool": (HELD, UNMADE._replace(pool=None, scheduled_at=None), None),
    "being retried elsewhere": ({**HELD, "host": "b#p"}, UNMADE, None),
    "slow to make": ({**HELD, "expires_in": REVIEW_SECONDS * 2}, UNMADE, Step.RENEW),
    "made, awaiting a report": (HELD, VOLUME, None),
    "never claimed": (None, VOLUME, Step.ADOPT),
    "made without the scheduler": (None, UNMADE._replace(scheduled_at=None), Step.ADOPT),
    "managed, size unknown": (None, UNMADE._replace(scheduled_at=None, size=0), None),
    "a migration's copy": (None, VOLUME._replace(migration_status="target:w"), None),
    "a migration's leftover": (None, VOLUME._replace(migration_status="deleting"), None),
    "renamed or moved unseen": (CLAIM, VOLUME._replace(pool="c#p"), Step.ADOPT),
    "migrating": (MOVING, VOLUME._replace(migration_status="migrating"), None),
    "retyping": (MOVING, VOLUME._replace(status="retyping"), None),
    "slow to migrate": (
        {**MOVING, "expires_in": 1},
        VOLUME._replace(migration_status="migrating"),
        Step.RENEW,
    ),
    "migrated": (MOVING, VOLUME._replace(pool="b#p"), Step.FINISH_MOVE),
    "failed to migrate": (MOVING, VOLUME._replace(migration_status="error"), Step.ABORT_MOVE),
    "retyping in place": (CHANGING, VOLUME._replace(status="retyping"), None),
    "retyped in place": (CHANGING, RETYPED, Step.FINISH_MOVE),
    "failed to retype in place": (CHANGING, VOLUME, Step.ABORT_MOVE),
    "retyped or not, with no type to compare": (UNTYPED, VOLUME, Step.FINISH_MOVE),
    "retyped unseen": (CLAIM, RETYPED, Step.ADOPT),
    "given to another project": (CLAIM, VOLUME._replace(project_id="red"), Step.ADOPT),
    "extending": (CHANGING, VOLUME._replace(status="extending"), None),
    "extended": (CHANGING, VOLUME._replace(size=9), Step.FINISH_MOVE),
    "extending again": (CHANGING, VOLUME._replace(status="extending", size=9), Step.FINISH_MOVE),
    "failed to extend": (CHANGING, VOLUME._replace(status="error_extending"), Step.ABORT_MOVE),
    "extended unseen": (CLAIM, VOLUME._replace(status="extending", size=9), Step.RESIZE),
    "grown ahead of its volume": (CLAIM, VOLUME._replace(status="extending", size=2), None),
    "grown in vain": (CLAIM, VOLUME._replace(status="error_extending", size=2), Step.RESIZE),
}


@pytest.mark.parametrize(("claim", "volume", "step"), CASES.values(), ids=CASES)
def test_next_step(claim, volume, step):
    assert next_step(claim, volume) == step


@pytest.fixture
def client():
    return mock.create_autospec(SchedulerClient)


@pytest.fixture
def records():
    records = mock.create_autospec(Records)
    records.extra_specs.return_value = {"provisioning:type": "thick"}
    records.backends.return_value = {}
    return records


def test_one_volume_that_cannot_be_adopted_does_not_hold_up_the_rest(client, records, caplog):
    adopted = []

    def adopt(entries):
        if any(entry["consumer"] == "c" for entry in entries):
            raise Conflict("c is another owner's")
        adopted.extend(entry["consumer"] for entry in entries)

    client.get_claims.return_value = []
    client.adopt_claims.side_effect = adopt
    records.volumes.return_value = [VOLUME._replace(id=name) for name in "abcde"]

    ClaimKeeper(client, records, "cinder", 60).follow("abcde")

    assert adopted == ["a", "b", "d", "e"]
    assert "volume c is left as it is: c is another owner's" in caplog.text


def test_a_volume_that_outgrew_its_pool_is_recorded_without_a_refusal(records):
    billet = Simulated()
    billet.pool("a", free=1)
    entry = {"consumer": "v", "host": "a#p", "resources": {"DISK_GB": 5}, "owner": "cinder"}
    billet.adopt_claims(claims=[entry])
    records.volumes.return_value = [VOLUME._replace(size=9)]

    ClaimKeeper(Client(billet), records, "cinder", 60).follow(["v"])

    assert billet.claim("v")["resources"] == {"DISK_GB": 9}
    assert billet.get_decisions(consumer="v") == []


def test_a_copied_groups_claim_is_released_only_after_its_volumes_have_theirs(client, records):
    client.get_claims.side_effect = lambda consumers, owner: [
        {**HELD, "consumer": name} for name in consumers if name == "group"
    ]
    records.volumes.side_effect = lambda ids: [VOLUME] if "v" in ids else []
    records.members.return_value = ["v"]

    ClaimKeeper(client, records, "cinder", 60).follow(["group"])

    writes = [call[0] for call in client.method_calls if call[0] != "get_claims"]
    assert writes == ["adopt_claims", "release_claims"]


def test_a_volume_claimed_and_made_between_two_reads_is_not_adopted(client, records):
    client.get_claims.side_effect = [[], [HELD]]
    records.volumes.return_value = [VOLUME]

    ClaimKeeper(client, records, "cinder", 60).follow(["v"])

    client.adopt_claims.assert_not_called()


def test_only_a_volume_too_new_for_the_reports_is_subtracted_when_adopted(client, records):
    client.get_claims.return_value = []
    old = VOLUME._replace(launched_at=datetime(2000, 1, 1))
    records.volumes.return_value = [old, VOLUME._replace(id="w", launched_at=timeutils.utcnow())]

    ClaimKeeper(client, records, "cinder", 3600).follow(["v", "w"])

    (entries,) = client.adopt_claims.call_args.args
    assert [entry.get("unreported", False) for entry in entries] == [False, True]


def test_a_review_releases_nothing_on_its_first_reading_alone(client, records):
    client.iter_claims.return_value = client.get_claims.return_value = [CLAIM]
    records.volumes.side_effect = [[], [VOLUME]]

    ClaimKeeper(client, records, "cinder", 60).review_all()

    assert records.volumes.call_count == 2
    client.release_claims.assert_not_called()


def test_changes_during_an_outage_are_not_missed_and_reviews_recur(records):
    keeper = mock.create_autospec(ClaimKeeper)
    keeper.follow.side_effect = [Unreachable("away"), None]
    clock = iter([0, 100, 200, REVIEW_SECONDS])
    watcher = Watcher(keeper, records, mock.Mock(), clock.__next__)

    for _ in range(4):
        watcher.look()

    assert [call.args[0] for call in records.changed_since.call_args_list] == [160, 260]
    assert keeper.review_all.call_count == 2


def test_disabling_or_enabling_a_back_end_asks_for_fresh_reports(records):
    enabled = {"a": Backend("a", None, "nova")}
    disabled = {"a": enabled["a"]._replace(disabled_reason="why")}
    ask = mock.Mock()
    watcher = Watcher(mock.create_autospec(ClaimKeeper), records, ask)
    asked = []

    for records.backends.return_value in (enabled, enabled, disabled, disabled, enabled):
        watcher.look()
        asked.append(ask.call_count)

    assert asked == [0, 0, 1, 1, 2]
