"""The manual's examples that need no broker, its links, and its lists of what exists."""

import dataclasses
import importlib.metadata
import json
import re
import urllib.parse

import pytest
import yaml

from scheduler.model import limits
from scheduler.rpc.api import METHOD_VERSIONS
from scheduler.simulate import play
from tests.support.manual import ROOT, blocks, page
from tests.support.simulated import Simulated, volume

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(path):
    broken = []
    for link in re.findall(r"\]\((?!http)(\S*?)\)", path.read_text()):
        name, anchor = urllib.parse.urldefrag(link)
        target = path.parent / (name or path.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in ROOT.glob("docs/*.md") if f"docs/{path.name}" not in readme] == []


def test_every_method_and_plugin_is_described():
    assert [method for method in METHOD_VERSIONS if f"`{method}(" not in page("rpc")] == []
    groups = (importlib.metadata.entry_points(group=f"billet.{g}") for g in ("filters", "weighers"))
    classes = {
        entry.attr for group in groups for entry in group if entry.module.startswith("scheduler")
    }
    assert classes
    assert [name for name in classes if f"`{name}`" not in page("filters")] == []


@pytest.mark.parametrize("name", ["CONSUMERS_PER_REQUEST", "HOSTS", "HOSTS_PER_REPORT", "AMOUNT"])
def test_the_main_limits_are_stated(name):
    assert f" {getattr(limits, name):,}" in page("limits")


def test_the_scenario_plays():
    scenario = yaml.safe_load(blocks("scenarios", "yaml")[0])
    assert play(scenario)[-1]["result"][0]["host"] == "a@lvm#_pool0"


@pytest.fixture
def two_racks():
    cloud = Simulated()
    cloud.nodes("n7", "n8")
    cloud.pool("a@x", 900)
    cloud.pool("b@x", 800)
    cloud.racks(rack7="n7 b", rack8="n8 a")
    return cloud


def test_a_snapshot_can_lose_a_rack(two_racks):
    scenario = two_racks.get_snapshot()
    scenario["steps"] += yaml.safe_load(blocks("scenarios", "yaml")[1])
    assert [rack["count"] for rack in play(scenario)[-1]["result"]["domains"]] == [0, 1]


def test_the_request_with_several_rules_pairs_servers_with_their_volumes(two_racks):
    for name, rule in (("db", "anti-affinity"), ("db-1", "affinity"), ("db-2", "affinity")):
        two_racks.set_group(name=name, policy=f"aggregate-{rule}", level="rack")
    [request] = map(yaml.safe_load, blocks("groups", "yaml"))
    assert two_racks.select(*request["items"]) == ["n7", "b@x#p", "n8", "a@x#p"]


def test_the_references_request_is_placed(two_racks):
    two_racks.set_group(name="web", policy="soft-anti-affinity")
    [request] = map(json.loads, blocks("rpc", "json"))
    assert len(two_racks.select_destinations(request=request)) == 3


def test_the_plugins_filter():
    made = {}
    per_host, all_hosts, _driver = blocks("plugins", "python")
    exec(per_host + all_hosts, made)
    cloud = Simulated()
    policy = cloud.manager.policy
    mine = [made[name](policy.options) for name in ("QuietPoolFilter", "FirmwareFilter")]
    filters = {**policy.filters, "volume": [*policy.filters["volume"], *mine]}
    cloud.manager.policy = dataclasses.replace(policy, filters=filters)
    cloud.pool("busy@x", max_volumes=0)
    cloud.pool("faulty@x", firmware="1.3")
    cloud.pool("sound@x")
    assert cloud.passing(volume(1)) == ["sound@x#p"]


def test_the_architecture_names_files_that_exist():
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", page("architecture")))
    assert "manager/replica.py" in named
    inside = named - {"scheduler/", "tests/"}
    assert [name for name in inside if not (ROOT / "scheduler" / name).exists()] == []
