"""Commands that work on many things at once, and the ways in which people type them."""

import io
import json

import pytest
import yaml

from scheduler.cli import embedded
from scheduler.client import NotFound


@pytest.fixture
def claims(billet):
    """Two volumes of a group in rack1, and one of another project and owner in rack2."""
    billet.ok("group create db --policy soft-affinity")
    mine = "--volume 1 --project p1 --owner web --group db --force-host"
    pools = {host["aggregates"][0]: host["name"] for host in billet.json("host list --kind volume")}
    billet.ok(f"select --consumer a --consumer b {mine}", pools["rack1"])
    billet.ok("select --consumer c --volume 1 --project p2 --owner ci --force-host", pools["rack2"])


def states(billet):
    return {claim["consumer"]: claim["state"] for claim in billet.json("claim list")}


FILTERS = ["--group db", "--owner web", "--project p1", "--aggregate rack1"]


@pytest.mark.parametrize("chosen", FILTERS)
def test_a_filter_lists_confirms_and_releases_the_same_claims(billet, claims, chosen):
    assert billet.ok(f"claim list {chosen} -f value -c consumer").lines == ["a", "b"]
    assert billet.ok(f"claim confirm {chosen}").lines == ["Confirmed 2 claims."]
    assert states(billet) == {"a": "confirmed", "b": "confirmed", "c": "held"}
    assert billet.ok(f"claim release {chosen} --yes").lines == ["Released 2 claims."]
    assert states(billet) == {"c": "held"}


@pytest.mark.parametrize(
    ("answer", "status", "left"), [("y\n", 0, "c"), ("\n", 2, "abc"), ("", 2, "abc")]
)
def test_a_release_of_many_asks_first(billet, claims, monkeypatch, answer, status, left):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    done = billet("claim release --group db")
    assert "Release 2 claims? [y/N]" in done.err
    assert (done.status, "".join(states(billet))) == (status, left)


@pytest.mark.parametrize("command", ["list", "confirm --group db"])
def test_a_mistyped_consumer_among_several_gets_a_warning(billet, claims, command):
    assert billet.ok(f"claim {command} a b").err == ""
    assert "no matching claim for bb" in billet.ok(f"claim {command} a bb").err


def test_a_later_page_refuses_an_unknown_name_too(client, claims):
    for noun in ("host", "aggregate", "group"):
        with pytest.raises(NotFound, match="typo"):
            client.find_claims(marker="a", **{noun: "typo"})
    assert client.find_claims(marker="a", owner="gone") == []


def test_named_consumers_are_released_without_a_question(billet, claims):
    assert billet.ok("claim release a c --group db").err == ""
    assert list(states(billet)) == ["b", "c"]


@pytest.mark.parametrize("command", ["confirm", "release --yes"])
def test_no_filter_never_means_every_claim(billet, claims, command):
    assert billet(f"claim {command}").status == 2
    assert states(billet) == dict.fromkeys("abc", "held")


def test_add_keeps_what_the_file_leaves_out(billet, tmp_path):
    billet.ok("aggregate set rack1 --property colour=red")
    before = billet.json("aggregate show rack1")["hosts"]
    moved = billet.json("aggregate show rack2")["hosts"][0]
    (tmp_path / "more.yaml").write_text(
        f"- {{name: rack1, level: rack, hosts: [{moved}], metadata: {{power: a}}}}"
    )
    billet.ok("topology apply --add", tmp_path / "more.yaml")
    rack = billet.json("aggregate show rack1")
    assert sorted(rack["hosts"]) == sorted([*before, moved])
    assert rack["metadata"] == {"colour": "red", "power": "a"}
    assert moved not in billet.json("aggregate show rack2")["hosts"]


@pytest.mark.parametrize(("size", "gigabytes"), [("2TB", 2048), ("1.5 TiB", 1536), ("30g", 30)])
def test_a_size_may_have_a_unit(billet, size, gigabytes):
    [pool, *_] = billet.json("host list --kind volume")
    billet.ok("claim adopt --consumer v --host", pool["name"], "--volume", size)
    assert billet.json("claim show v")["resources"] == {"DISK_GB": gigabytes}


def test_a_size_that_is_not_whole_gigabytes_is_refused(billet):
    assert "expected a whole number of GB, not '500MB'" in billet("select --volume 500MB").err


def test_a_request_from_a_template_has_its_numbers_restored(billet, tmp_path):
    item = {"consumers": [17], "kind": "volume", "resources": {"DISK_GB": "20"}}
    other = item | {"consumers": ["b"], "resources": {"DISK_GB": 30.0}}
    (tmp_path / "r.json").write_text(json.dumps({"items": [item, other], "ttl": "60"}))
    billet.ok("select", tmp_path / "r.json")
    sizes = {claim["consumer"]: claim["resources"] for claim in billet.json("claim list")}
    assert sizes == {"17": {"DISK_GB": 20}, "b": {"DISK_GB": 30}}


@pytest.mark.parametrize("early", ["-f value -c name", "--timeout=5 --format=value -cname"])
def test_common_options_may_come_before_the_command(billet, early):
    assert billet.ok(f"{early} aggregate list").lines == ["rack1", "rack2", "rack3"]


def test_an_option_alone_is_not_a_command(billet):
    assert billet("-f json").status == billet("-f").status == 2


def test_adopting_the_unclaimed_clears_the_audit(billet, client, site):
    pools, nodes = site / "pools.yaml", site / "nodes.csv"
    originals = {path: path.read_text() for path in (pools, nodes)}
    stats = yaml.safe_load(originals[pools])
    stats["pools"][0]["consumers"] = ["old-volume"]
    header, first, *rest = originals[nodes].splitlines()
    replace(pools, yaml.safe_dump(stats))
    replace(nodes, "\n".join([f"{header},instance_uuid", f"{first},old-server", *rest]))
    try:
        embedded.wait_until(lambda: len(client.audit()) == 2, "the reports")
        done = billet.ok("claim adopt --unclaimed")
        assert done.lines == ["Adopted 2 claims."]
        assert "cannot move until they are adopted again" in done.err
        assert client.audit() == []
        server, volume = client.get_claims()
        assert (server["resources"], volume["size_unknown"]) == ({"CUSTOM_GOLD": 1}, True)
    finally:
        for path, text in originals.items():
            replace(path, text)


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)
