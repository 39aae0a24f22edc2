"""The kinds of work that are timed, each interleaved with its baseline. Answers are checked."""

import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import oslo_messaging

from benchmarks import bare
from benchmarks.fleets import RACK
from benchmarks.rig import cpu_seconds

ONE_CALL = """
import sys, oslo_messaging
from oslo_config import cfg
cfg.CONF(sys.argv[1:])
target = oslo_messaging.Target("billet", "billet-scheduler", version="1.0")
client = oslo_messaging.get_rpc_client(oslo_messaging.get_rpc_transport(cfg.CONF), target)
print(client.call({}, "get_hosts"))
"""


class Samples(NamedTuple):
    work: list[float]
    baseline: list[float]

    def at(self, statistic):
        return statistic(self.work), statistic(self.baseline)


def p99(samples):
    return sorted(samples)[int(len(samples) * 0.99)]


def interleaved(work, baseline, rounds, baselines_per_round=1):
    samples = Samples([], [])
    for _ in range(max(1, rounds // 10)):  # warm caches and connections
        work(), baseline()
    for _ in range(rounds):
        samples.work.append(work())
        samples.baseline.extend(baseline() for _ in range(baselines_per_round))
    return samples


def select(rig, count=1, group=None, per_rack=None, taken=(), keep=None):
    """Time one request, check its answer, and release it unless it is to be kept."""
    fleet = rig.fleet
    item = {**fleet.item(), "consumers": [fleet.new_id() for _ in range(count)]}
    if count > 1:  # so that a large batch has enough hosts to choose from
        item.pop("traits", None)
    began = time.perf_counter()
    answer = rig.call("select_destinations", request={"items": [item], "group": group})
    seconds = time.perf_counter() - began

    hosts = [selection["host"] for selection in answer]
    assert [selection["consumer"] for selection in answer] == item["consumers"]
    for host in set(hosts):
        fleet.check(item, host)
    assert fleet.kind != "baremetal" or len({*hosts, *taken}) == len(hosts) + len(taken)
    assert not group or max(Counter(map(fleet.rack_of, [*hosts, *taken])).values()) <= per_rack
    if keep is None:
        rig.call("release_claims", consumers=item["consumers"])
    else:
        keep.update(zip(item["consumers"], hosts, strict=True))
    return seconds


def single(rig, rounds):
    return interleaved(lambda: select(rig), rig.time_empty_call, rounds)


def in_group(rig, rounds, members):
    rig.call("set_group", name="apart", policy="aggregate-anti-affinity", level="rack")
    kept = {}
    select(rig, members, "apart", 1, keep=kept)
    taken = list(kept.values())
    samples = interleaved(lambda: select(rig, 1, "apart", 1, taken), rig.time_empty_call, rounds)
    rig.call("release_claims", consumers=list(kept))
    return samples


def batch(rig, rounds, count, per_rack=None):
    group = per_rack and "spread"
    if group:
        rule = {"policy": "aggregate-anti-affinity", "level": "rack", "max_per_domain": per_rack}
        rig.call("set_group", name=group, **rule)
    return interleaved(lambda: select(rig, count, group, per_rack), rig.time_empty_call, rounds, 50)


def refusal(rig, rounds):
    def refused():
        item = {**rig.fleet.impossible(), "consumers": [rig.fleet.new_id()]}
        began = time.perf_counter()
        try:
            rig.call("select_destinations", request={"items": [item]})
        except oslo_messaging.RemoteError as error:
            seconds = time.perf_counter() - began
            assert error.exc_type == "NoValidHost", error
            return seconds
        raise AssertionError(f"{item} was placed")

    return interleaved(refused, rig.time_empty_call, rounds)


def throughput(rig, rounds, seconds):
    rate = rig.callers(8)
    return interleaved(lambda: rate("select", seconds), lambda: rate("empty", seconds), rounds)


def report_cpu(rig, seconds):
    """CPU seconds of the scheduler, and of a server that drops the same reports, side by side."""
    sink = rig.run_bare("serve", bare.SCHEDULER)
    sink.wait_for_log("listening")
    before = cpu_seconds(rig.daemon), cpu_seconds(sink)
    time.sleep(seconds)
    spent = cpu_seconds(rig.daemon) - before[0], cpu_seconds(sink) - before[1]
    sink.kill()
    return spent


def three_against_one(rig, rounds, seconds):
    """Rates of 8 callers. The two extra schedulers are stopped while the one is measured."""
    rate = rig.callers(8)
    others = [rig.site.scheduler(f"scheduler-{number}") for number in (2, 3)]
    samples = Samples([], [])
    for turn in range(rounds):
        for daemon in others:
            if turn:
                daemon.start()
            rig.wait_until_ready(daemon)
        samples.work.append(rate("select", seconds))
        tries = max(_most_tries(rig, daemon) for daemon in (rig.daemon, *others))
        for daemon in others:
            daemon.stop()
        samples.baseline.append(rate("select", seconds))
    return samples.at(statistics.median), tries


def drain(rig, rounds, claims):
    """Seconds for each plan, and for the placements made during it and for as many made after."""
    fleet, client = rig.fleet, rig.site.bare_client(timeout=300, version="1.2")
    rig.call("update_aggregate", name="rack0", enabled=False)
    crowd = []
    for number in range(claims - RACK):  # Each host has one claim already.
        crowd.append(
            {**fleet.item(), "consumer": fleet.new_id(), "host": fleet.names[number % RACK]}
        )
        if number % 4 == 0:  # A quarter are in groups of five that keep apart.
            crowd[-1]["groups"] = [f"apart-{number // 20}"]
            rig.call("set_group", name=f"apart-{number // 20}", policy="anti-affinity")
    rig.call("adopt_claims", claims=crowd)

    def plan():
        began = time.perf_counter()
        answer = client.call({}, "plan_moves", goal={"drain": ["rack0"]})
        seconds = time.perf_counter() - began
        hosts = {move["consumer"]: move["host"] for wave in answer["waves"] for move in wave}
        assert answer["complete"] and len(hosts) == claims, answer["message"]
        assert all(fleet.rack_of(host) != 0 for host in hosts.values())
        for claim in crowd:
            fleet.check(claim, hosts[claim["consumer"]])
        return seconds

    select(rig)  # warm caches and connections
    planning, placing = [], Samples([], [])
    with ThreadPoolExecutor(1) as thread:
        for _ in range(rounds):
            planned = thread.submit(plan)
            while not planned.done():
                placing.work.append(select(rig))
            planning.append(planned.result())
            while len(placing.baseline) < len(placing.work):
                placing.baseline.append(select(rig))
    return planning, placing


def restart(rig):
    """Seconds from starting the daemon again to its first placement."""
    rig.daemon.stop()
    client = rig.client.prepare(timeout=2)
    item = {**rig.fleet.item(), "consumers": ["after-restart"]}
    began = time.perf_counter()
    rig.daemon.start()
    rig.site.wait_until(
        lambda: client.call({}, "select_destinations", request={"items": [item]}),
        "a placement",
        ignoring=oslo_messaging.MessagingException,
        timeout=300,
    )
    return time.perf_counter() - began


def host_list(rig, rounds):
    arguments = [f"--config-file={path}" for path in rig.site.config_files]

    def timed(run):
        began = time.perf_counter()
        done = run()
        assert done.returncode == 0 and done.stdout.count("pool-") >= len(rig.fleet.names), done
        return time.perf_counter() - began

    def script():
        command = [sys.executable, "-c", ONE_CALL, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return interleaved(
        lambda: timed(lambda: rig.site.billet("host", "list")), lambda: timed(script), rounds
    )


def _most_tries(rig, daemon):
    client = rig.site.bare_client(daemon.name, version="1.1")
    return client.call({}, "get_status")["ledger"]["most_tries"]
