"""``billet reservation``, against the real daemon."""

import datetime
import json

import pytest

FC1, FC2, FC3 = (f"demo@san#fc-{n}" for n in (1, 2, 3))  # 820, 640 and 410 GB free


@pytest.fixture(autouse=True)
def _end_reservations(client):
    yield
    for reservation in client.get_reservations():
        client.delete_reservation(reservation["name"])


def test_one_is_made_used_shown_and_ended(billet):
    billet.ok("reservation create r --volume 600 --count 2 --project team")
    billet.ok("select --volume 500 --project team --consumer v")
    assert billet.ok("reservation list").lines == [
        "NAME PROJECT SLOTS IN USE UNUSABLE HOLDS UNTIL",
        "r team 2 1 0 1200 GB -",
    ]
    assert billet.ok("reservation show r").lines[-3:] == [
        "SLOT HOLDS HOST USED BY",
        f"slot-1 600 GB {FC1} v",
        f"slot-2 600 GB {FC2} -",
    ]
    assert "no reservation or claim has" in billet("reservation list --project other").err
    billet.ok("reservation delete r")
    assert billet("reservation show r").status == 1
    assert billet.json("claim show v")["host"] == FC1


def test_capacity_and_hosts_show_the_reserved_room(billet):
    billet.ok("reservation create r --volume 600 --count 2 --project team")
    assert billet.ok("capacity --volume 600").lines == [
        "Room for 0 more.",
        "Reservations hold room for 2 more.",
    ]
    assert billet.ok("capacity --volume 600 --project team").lines == ["Room for 2 more."]
    assert billet.ok("host show -c reserved -f value", FC1).lines == ["600 GB"]
    assert "RESERVED" in billet.ok("host list").lines[0]


def test_it_ends_at_the_date_given(billet):
    day = datetime.date.today() + datetime.timedelta(days=30)
    made = billet.ok(f"reservation create r --volume 1 --until {day}T18:00+01:00 -c until -f value")
    assert made.lines == [f"{day}T17:00Z"]
    made = billet.ok(f"reservation create r --volume 1 --until {day} --replace -c until -f value")
    assert made.lines == [f"{day}T00:00Z"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--until 2001-01-01", "has passed"),
        ("--until 9999-01-01", "over 3650 days away"),
        ("--until 01/03/2030", "expected a date such as"),
        ("--until 2030-01-01 --ttl 5", "not allowed with"),
    ],
)
def test_a_bad_end_is_refused(billet, flags, message):
    done = billet(f"reservation create r --volume 1 {flags}")
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_name_is_taken_only_with_replace_which_keeps_the_slots_in_use(billet):
    billet.ok("reservation create r --volume 100 --project team")
    billet.ok("select --volume 100 --project team --consumer v")
    line = "reservation create r --volume 100 --count 2 --project team"
    assert "exists already" in billet(line).err
    assert [slot["consumer"] for slot in billet.json(line, "--replace")["slots"]] == ["v", None]


def test_a_file_names_the_slots_and_the_flag_the_project(billet, tmp_path):
    item = {"consumers": ["db"], "kind": "volume", "resources": {"DISK_GB": 1}, "project_id": "a"}
    path = tmp_path / "request.json"
    path.write_text(json.dumps({"items": [item]}))
    made = billet.json("reservation create r --project a", path)
    assert (made["project_id"], made["slots"][0]["name"]) == ("a", "db")
    spare = billet.ok("reservation create s", path)
    assert ("(spare)" in spare.out, "the room is spare" in spare.err) == (True, True)


def test_a_slot_that_cannot_move_says_why(billet, client):
    billet.ok("reservation create r --volume 800 --project team")
    client.set_host(FC1, enabled=False)
    try:
        assert billet.ok("reservation show r").lines[-1].endswith("its host is disabled")
        assert "slot slot-1 of reservation r" in " ".join(billet("audit").lines)
    finally:
        client.set_host(FC1, enabled=True)
