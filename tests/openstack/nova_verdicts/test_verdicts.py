"""Billet beside Nova's own filters and weighers, on random fleets, configurations and requests.

``BILLET_TEST_SEEDS=17-18`` runs one case. Nova is a library here, so no server starts.
"""

import json
import os
from collections import Counter

import pytest

from scheduler.nova.translate import payloads
from tests.openstack.nova_verdicts import cases
from tests.openstack.nova_verdicts.billet import CaseRig
from tests.support.openstack import peers

SEEDS = range(*map(int, os.environ.get("BILLET_TEST_SEEDS", "0-1000").split("-")))
# Billet adds up the same shares in another order, and some are a million.
ROUNDING = 1e-7

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Each case, with Nova's answer."""
    directory = tmp_path_factory.mktemp("verdicts")
    made = [cases.make(seed, peers.major_version("nova")) for seed in SEEDS]
    aliases = "".join(f"alias = {json.dumps({'name': n, **a})}\n" for n, a in cases.ALIASES.items())
    for case in made:
        path = peers.write_ini(directory / f"{case['seed']}.conf", case["conf"])
        path.write_text(f"{path.read_text()}[pci]\n{aliases}")
        case["conf_path"] = str(path)
    files = [directory / "cases.jsonl", directory / "answers.jsonl"]
    files[0].write_text("".join(json.dumps(case) + "\n" for case in made))
    env = {"PYTHONPATH": peers.NOVA_PEER_PATH, "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true"}
    command = ["python", "-m", "nova_verdicts", *files]
    with peers.peer_process("nova", command, directory, env) as nova:
        assert nova.wait(1500) == 0, nova.log()
    return list(zip(made, map(json.loads, files[1].read_text().splitlines()), strict=True))


def best(weights):
    top = max(weights.values(), default=0)
    return {host for host, weight in weights.items() if weight > top - ROUNDING}


def differences(case, nova, seen):
    request, weights = case["request"], nova["weights"]
    with CaseRig(case, nova["rows"]) as rig:
        (hosts,) = rig.choose(nova["spec"], request["servers"])
        if set(hosts) != set(weights):
            yield f"passes {sorted(hosts)}, and Nova {sorted(weights)}"
        elif hosts and hosts[0] not in best(weights):
            yield f"prefers {hosts[0]}, and Nova's weights are {weights}"
        seen["refused" if not hosts else "one host" if len(hosts) == 1 else "ranked"] += 1
        asked = request["flavor"]["extra_specs"]
        seen["with devices"] += bool(
            hosts and {"hw:cpu_policy", "pci_passthrough:alias"} & {*asked}
        )

        # Billet looks for a host with room for a whole affinity group, where Nova does not.
        turns = nova.get("batch", ())
        if turns and all(turns) and request.get("group", {}).get("policy") != "affinity":
            for (host, *_), turn in zip(
                rig.choose(nova["batch_spec"], request["batch"]), turns, strict=True
            ):
                if host not in best(turn):
                    yield f"gives {host} a server of a batch, and Nova's weights are {turn}"
                seen["picks of a batch"] += 1
                if host != next(iter(turn)):
                    break  # They broke a tie differently, so the fleets now differ.


def test_billet_passes_the_same_hosts_and_ranks_the_same_one_first(judged):
    seen = Counter()
    found = [
        f"seed {case['seed']}: Billet {difference}"
        for case, nova in judged
        for difference in differences(case, nova, seen)
    ]
    print(dict(seen))
    assert not found, "\n".join(found)
    # The cases must not drift towards ones that decide nothing.
    if len(judged) >= 100:
        assert min(seen.values()) > len(judged) / 20, seen


def test_notifications_have_novas_payloads(judged):
    for case, nova in judged:
        ours = [payloads.legacy(nova["spec"]), payloads.versioned(nova["spec"])]
        # Nova's legacy payload has this object's private attributes, where Billet's has its fields.
        for legacy, _ in (ours, nova["notifications"]):
            del legacy["request_spec"]["instance_properties"]["pci_requests"]
        assert ours == nova["notifications"], f"seed {case['seed']}"
