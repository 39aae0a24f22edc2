"""Plays tests/scenarios/, and holds each step to its ``expect``."""

import json
from collections import Counter
from pathlib import Path

import pytest

from scheduler.files import read_document
from scheduler.simulate import play

SCENARIOS = Path(__file__).parents[1] / "scenarios"
VERDICTS = list(map(json.loads, (SCENARIOS / "cinder-verdicts.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("path", sorted(SCENARIOS.glob("*.yaml")), ids=lambda path: path.stem)
def test_scenario(path):
    scenario = read_document(str(path))
    members = {}
    for step, outcome in zip(scenario["steps"], play(scenario), strict=True):
        if aggregate := step.get("set_aggregate"):
            members[aggregate["name"]] = aggregate["hosts"]
        expected = dict(step.get("expect", {}))
        assert outcome.get("error", {}).get("type") == expected.pop("error", None), (step, outcome)
        for key, wanted in expected.items():
            assert meets(key, wanted, outcome["result"], members), (step, outcome)


@pytest.mark.parametrize("case", VERDICTS, ids=lambda case: case["name"])
def test_cinder_gives_the_same_verdict(case):
    item = {"consumers": ["v"], "kind": "volume", "resources": {"DISK_GB": case["size_gb"]}}
    steps = [
        {"update_service_capabilities": {"service_name": "volume", "host": h, "capabilities": c}}
        for h, c in case["reports"].items()
    ]
    steps.append(
        {"explain": {"request": {"items": [{**item, "extra_specs": case["extra_specs"]}]}}}
    )
    options = {"capacity_weight_multiplier": case["capacity_weight_multiplier"]}

    explanation = play({"config": {"filter_scheduler": options}, "steps": steps})[-1]["result"]

    ranking = ranking_of(explanation)
    assert sorted(ranking) == sorted(case["passing"])
    assert not ranking or ranking[0] in case["best"]


def ranking_of(explanation):
    [item] = explanation["items"]
    assert item["hosts"] == item["passed"] + sum(item["rejected"].values())
    assert explanation["feasible"] == bool(item["passed"])
    return [entry["host"] for entry in item["ranking"]]


def meets(key, wanted, result, members):
    if key == "count":
        return len(result) == wanted
    if key == "has":
        return {field: result[field] for field in wanted} == wanted
    if key == "passing":
        return sorted(ranking_of(result)) == sorted(wanted)
    if key == "best":
        return ranking_of(result)[0] in wanted
    hosts = [entry["host"] for entry in (result if isinstance(result, list) else [result])]
    if key == "counts":
        found = (len([host for host in hosts if host in members[name]]) for name in wanted["of"])
        return Counter(found) == Counter(wanted["are"])
    return {
        "hosts": lambda: hosts == wanted,
        "among": lambda: hosts and all(host in wanted for host in hosts),
        "spread": lambda: len(set(hosts)) >= wanted,
        "one_of": lambda: any(Counter(hosts) == Counter(option) for option in wanted),
    }[key]()
