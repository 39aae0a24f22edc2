"""Each command against the real daemon."""

import json
import re
import shlex

import pytest
import yaml

from scheduler.cli.embedded import wait_until
from tests.support.manual import blocks

FC1, FC2, FC3 = (f"demo@san#fc-{n}" for n in (1, 2, 3))  # 820, 640 and 410 GB free


def test_hosts_are_listed_shown_and_disabled(billet, client):
    listed = billet.ok("host list --kind volume").lines
    assert listed[0] == "NAME KIND STATE FREE CLAIMS ZONE AGGREGATES REPORTED"
    assert re.fullmatch(rf"{FC3} volume up 410/1000 GB 0 - rack3 \d+s", listed[3])
    assert billet.ok("host list --aggregate rack1 -f value -c name").out.split() == [
        *[FC1, "node-11", "node-12", "node-13"]
    ]
    assert "total_capacity_gb 1000" in billet.ok("host show", FC1).lines
    assert "disabled reason new PSU" in billet.ok("host disable node-11 --reason 'new PSU'").lines
    assert "node-11,disabled" in billet.ok("host list -f csv -c name -c state").lines
    assert billet.json("host enable node-11")["enabled"]
    assert [line.split()[:2] for line in billet.ok("agent list -f value").lines] == [
        ["baremetal:demo", "up"],
        ["volume:demo@san", "up"],
    ]


@pytest.mark.parametrize(
    "line",
    [
        "host show nowhere",
        "host delete nowhere",
        "host list --aggregate nowhere",
        "claim show nobody",
        "claim confirm nobody",
        "why nobody",
        "aggregate create rack1",
        "group show nobody",
        "topology show --level nowhere",
    ],
)
def test_what_is_refused_is_one_line_and_status_1(billet, line):
    done = billet(line)
    assert (done.status, done.out, done.err.count("\n")) == (1, "", 1)
    assert line.split()[-1] in done.err


def test_json_and_yaml_are_the_rpcs_result(billet, client):
    assert billet.json("aggregate list") == client.get_aggregates()
    assert yaml.safe_load(billet.ok("aggregate list -f yaml").out) == client.get_aggregates()


def test_select_makes_up_ids(billet, client):
    placed = billet.json("select --volume 200 --spec storage_protocol=FC --count 3")
    assert [selection["host"] for selection in placed] == [FC1, FC2, FC1]
    assert {c["consumer"] for c in client.get_claims()} == {s["consumer"] for s in placed}


def test_a_refusal_gives_the_sentence_and_what_each_filter_removed(billet):
    done = billet("select --volume 900")
    assert (done.status, done.out) == (1, "")
    assert re.match(r"billet: no_capacity: .*900.*820", done.err)
    assert re.search(r"CapacityFilter +3 +0", done.err)


def test_explain_capacity_and_why(billet, client):
    explained = billet.ok("explain --volume 500").lines
    assert explained[0].startswith("Fits: ")
    assert "2 of 3 hosts passed the filters." in explained
    assert billet.ok("explain --volume 900").out.startswith("Does not fit (no_capacity): ")
    reasons = billet.ok("explain --volume 500 --spec storage_protocol=NFS --host", FC3).out
    assert "CapacityFilter" in reasons and "CapabilitiesFilter" in reasons
    assert billet.ok("capacity --baremetal gold").out == "Room for 10 more.\n"
    by_rack = billet.ok("capacity --volume 300 --by rack -f value").lines
    assert by_rack == ["rack1 2 yes", "rack2 2 yes", "rack3 1 yes"]
    assert client.get_claims() == []

    billet.ok("select --volume 500 --consumer asked-about")
    wait_until(lambda: client.get_decisions("asked-about"), "the decision to be recorded")
    why = billet.ok("why asked-about").lines
    assert "request volume, 500 GB" in why
    assert why[-3:] == ["RANK HOST WEIGHT CAPACITYWEIGHER", f"1 {FC1} 1 1", f"2 {FC2} 0 0"]


def test_a_claims_life(billet):
    billet.ok("select --volume 100 --consumer v --owner ops --ttl 600")
    billet.ok("claim renew v --ttl 86400")
    assert billet.json("claim show v")["expires_in"] > 600
    assert billet("claim confirm v --host", FC2).status == 1
    billet.ok("claim confirm v --host", FC1)
    assert "resources 150 GB" in billet.ok("claim resize v DISK_GB=150").lines
    assert billet.ok("claim move v -f value -c host").lines == [FC2]
    assert billet.ok("claim list").lines[1].startswith(f"v {FC1} {FC2} confirmed 150 GB - ops")
    billet.ok("claim abort v")
    billet.ok("claim release v --owner another")
    assert billet.json("claim show v")["moving_to"] is None
    billet.ok("claim release v")
    assert billet.json("claim list") == []


def test_aggregates_are_edited_and_a_typo_is_pointed_out(billet):
    billet.ok("aggregate create ssd --host node-11 --zone east --property speed=high")
    assert "no known host matches node-99" in billet.ok("aggregate add host ssd node-99").err
    billet.ok("aggregate remove host ssd node-99")
    billet.ok("aggregate set ssd --property wear=low --level shelf")
    billet.ok("aggregate unset ssd --property speed --level")
    shown = billet.json("aggregate show ssd")
    assert (shown["hosts"], shown["level"]) == (["node-11"], None)
    assert shown["metadata"] == {"availability_zone": "east", "wear": "low"}
    billet.ok("aggregate disable ssd --reason moving")
    assert billet("select --baremetal gold --zone east").status == 1
    billet.ok("aggregate enable ssd")
    assert billet.ok("select --baremetal gold --zone east -f value -c host").lines == ["node-11"]
    assert billet("aggregate delete nothing ssd").status == 1
    assert "ssd" not in billet.ok("aggregate list").out


def test_groups_and_their_members_in_racks(billet):
    billet.ok("group create web --policy aggregate-affinity --level rack --project p1")
    billet.ok("select --baremetal gold --group web", *(f"--consumer=w{n}" for n in range(4)))
    assert billet.ok("group list").lines[1] == "web aggregate-affinity rack - 4 p1"
    assert billet.ok("group show web").lines[-1].startswith("w3 node-2")
    assert billet.ok("topology show --group web").lines[2] == (
        "rack2 enabled 6/6 ████████░░ 80% ████░░░░░░ 36% ●●●● w0, w1, w2 and 1 more"
    )
    assert billet("group delete web").status == 1


@pytest.mark.parametrize("form", ["yaml", "json", "csv"])
def test_applying_an_export_changes_nothing(billet, client, tmp_path, form):
    client.set_aggregate("=A1", ["node-11", "node-21"], {"no": "007"}, "Power-Feed")
    client.update_aggregate("rack2", enabled=False, reason="drained")
    client.set_aggregate("flat", ["node-11"])
    before = client.get_aggregates()
    path = tmp_path / f"export.{form}"
    path.write_text(billet.ok("topology export -f", form).out)
    assert billet.ok("topology apply --prune", path).out == "Nothing to change.\n"
    assert client.get_aggregates() == before


def test_a_dry_run_shows_changes_and_makes_none(billet, client, tmp_path):
    before = client.get_aggregates()
    (tmp_path / "new.csv").write_text("Host;Rack\nnode-11;rack4\nnode-l2;rack4\n")
    done = billet.ok("topology apply --dry-run", tmp_path / "new.csv")
    assert done.lines[1:] == [
        "rack1 update - node-11 -",
        "rack4 create node-11, node-l2 - -",
        "",
        "Dry run: 2 aggregates would change.",
    ]
    assert done.err == "billet: warning: no known host matches node-l2 (rack4)\n"
    assert client.get_aggregates() == before


def test_the_audits_command_mends_what_an_adoption_broke(billet, tmp_path):
    billet.ok("group create db --policy anti-affinity")
    rows = f"consumer,host,DISK_GB,groups\nit's a,{FC1},5,db\nit's b,{FC1},5,db\n"
    (tmp_path / "old.csv").write_text(rows)
    assert billet.ok("claim adopt", tmp_path / "old.csv").out == "Adopted 2 claims.\n"
    audit = billet("audit")
    assert audit.status == 1
    _, *fix = shlex.split(audit.lines[-1])
    billet.ok("", *fix)
    billet.ok("claim confirm", fix[-1])
    assert billet.ok("audit").out == "No findings.\n"


def test_awkward_names_stay_text(billet, client):
    name = "=1\n\x1b[2J"
    billet.ok("select --volume 1 --consumer", name)
    assert billet.ok("claim list -f csv -c consumer").out == "consumer\n'=1\\n\\x1b[2J\n"
    assert billet.json("claim list")[0]["consumer"] == name
    conflict = billet("select --volume 2 --consumer", name)
    assert conflict.status == 1
    assert conflict.err.removesuffix("\n").isprintable()


def test_status_says_what_to_fix(billet, client):
    assert {"scheduler demo, ready", "agents 2 up, 0 down"} <= set(billet.ok("status").lines)
    billet.ok("select --baremetal silver --count 2")
    shown = billet.ok("status").lines
    assert any(line.startswith("CUSTOM_SILVER 0 2 ██████████ 100%") for line in shown)
    assert "- Over 90% promised: CUSTOM_SILVER. Add hosts or release claims." in shown


def test_a_snapshot_can_be_played_with_a_rack_lost(billet, tmp_path):
    billet.ok("select --volume 600 --consumer big --force-host", FC2)
    scenario = json.loads(billet.ok("snapshot").out)
    request = {"items": [{"consumers": ["v"], "kind": "volume", "resources": {"DISK_GB": 100}}]}
    scenario["steps"] += [
        {"update_aggregate": {"name": "rack1", "enabled": False}},
        {"select_destinations": {"request": request}},
    ]
    path = tmp_path / "what-if.json"
    path.write_text(json.dumps(scenario))
    assert billet.ok("simulate", path).lines[-1].endswith(f"select_destinations v on {FC3}")
    [played] = billet.json("simulate", path)
    assert (played["file"], len(played["steps"])) == (str(path), len(scenario["steps"]))

    path.write_text('{"steps": [{"explode": {}}]}')
    done = billet("simulate", path)
    assert (done.status, done.out) == (2, "")
    assert "what-if.json" in done.err


def test_the_manuals_client_example_runs(client, capsys):
    [example] = blocks("client", "python")
    exec(example, {})
    assert capsys.readouterr().out == f"Create the volume on {FC1}\n"
    assert client.get_claims()[0]["state"] == "confirmed"


def test_the_manuals_requests_are_understood(billet):
    [lines] = blocks("commands", "sh")
    volumes, nodes, server = (billet(line.removeprefix("billet ")) for line in lines.splitlines())
    assert (volumes.status, len(volumes.lines)) == (0, 4)
    # This fleet has no traits and no hypervisors.
    assert (nodes.status, "CUSTOM_RAID" in nodes.err) == (1, True)
    assert (server.status, server.out.startswith("Does not fit")) == (0, True)


def test_the_request_id_reaches_the_schedulers_record(client):
    request = {"items": [{"consumers": ["traced"], "kind": "volume", "resources": {"DISK_GB": 1}}]}
    client.with_context({"request_id": "req-42"}).select_destinations(request)
    wait_until(lambda: client.get_decisions("traced"), "the decision to be recorded")
    assert client.get_decisions("traced")[0]["request_id"] == "req-42"


def test_shared_resources_are_refused_without_placement(billet):
    done = billet("select --baremetal gold --shared DISK_GB=10")
    assert (done.status, "unsupported: shared_resources needs [placement]" in done.err) == (1, True)
