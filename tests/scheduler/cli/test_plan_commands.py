"""``billet plan``, against the real daemon."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.cli.embedded import wait_until

FC1, FC2, FC3 = (f"demo@san#fc-{n}" for n in (1, 2, 3))  # 820, 640 and 410 GB free


@pytest.fixture
def volume(billet):
    billet.ok("select --volume 300 --consumer v --force-host", FC1)


@pytest.fixture
def owner(client, volume):
    """The volume's owner, which has created it, and confirms its move once that is held."""

    def confirm_the_move():
        wait_until(lambda: bool(client.get_claims()[0]["moving_to"]), "the move")
        client.confirm_claims(["v"])

    client.confirm_claims(["v"])
    with ThreadPoolExecutor(1) as thread:
        thread.submit(confirm_the_move)
        yield


def test_a_drain_shows_its_waves_and_writes_them_to_a_file(billet, client, volume, tmp_path):
    path = tmp_path / "plan.json"
    lines = billet.ok("plan drain rack1 --output", str(path)).lines
    assert lines[:2] == ["WAVE CONSUMER FROM TO", f"1 v {FC1} {FC3}"]
    assert "volume 3 2 -> 2 59% -> 89%" in lines
    assert lines[-1] == "Complete: 4 hosts would be empty after 1 move"
    written = json.loads(path.read_text())
    assert written["goal"] == {"drain": ["rack1"]}
    assert client.move_claims(written["waves"][0])[0]["host"] == FC3


def test_an_incomplete_drain_says_what_is_stuck(billet, volume):
    done = billet("plan drain rack1 --max-moves 0")
    assert done.status == 1
    assert done.lines[:2] == ["STUCK WHY", "v would take the plan past 0 moves"]


def test_room_is_made_for_a_request(billet, volume):
    assert billet.ok("plan make-room --volume 800 -f value").lines == [f"1 v {FC1} {FC3}"]


def test_pools_are_consolidated_and_balanced(billet, volume):
    billet.ok("select --volume 200 --consumer w --force-host", FC3)
    for goal in ("consolidate", "balance"):
        ((move,),) = billet.json(f"plan {goal} --kind volume --max-moves 1")["waves"]
        assert move["consumer"] in {"v", "w"}


def test_a_file_that_cannot_be_written_is_named(billet, tmp_path):
    done = billet("plan balance --output", str(tmp_path))
    assert done.status == 2
    assert f"cannot write {tmp_path}" in done.err


def test_apply_asks_first_and_then_carries_the_plan_out(billet, client, owner, monkeypatch):
    billet.ok("plan drain rack1 --output plan.json")
    monkeypatch.setattr("sys.stdin", io.StringIO("no\n"))
    declined = billet("plan apply plan.json")
    assert declined.status == 2
    assert "It first stops new placements on rack1." in declined.err
    assert client.get_aggregates(name="rack1")[0]["enabled"]

    done = billet.ok("plan apply plan.json --yes")
    assert done.lines == [
        "Complete: No claim is left on rack1.",
        "To allow placements there again:",
        "billet aggregate enable rack1",
    ]
    assert client.get_claims()[0]["host"] == FC3


def test_a_plan_is_made_and_carried_out_in_one_command(billet, owner):
    result = billet.json("plan drain rack1 --apply --yes")
    assert [(move["host"], move["outcome"]) for move in result["moves"]] == [(FC3, "moved")]


def test_nothing_is_changed_without_credentials_for_the_owner(billet, client):
    billet.ok("select --volume 1 --consumer v --owner cinder --force-host", FC1)
    done = billet("plan drain rack1 --apply --yes --os-cloud unheard-of")
    assert done.status == 2
    assert client.get_aggregates(name="rack1")[0]["enabled"]


def test_survive_exits_1_if_a_racks_claims_would_not_fit(billet, volume):
    assert billet.ok("survive").lines[-1] == "3 of 3 racks could be lost."
    billet.ok("select --volume 500 --consumer w --force-host", FC2)
    billet.ok("select --volume 400 --consumer x --force-host", FC3)
    done = billet("survive --failing -c name -c verdict -c 'short of' -f value")
    assert (done.status, done.lines) == (1, ["rack1 short volume 300 GB"])
