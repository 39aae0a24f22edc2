"""Runs the benchmarks against the shipped daemon, and prints a Markdown table."""

import argparse
import contextlib
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import waits as waits_work
from benchmarks import web as web_work
from benchmarks import work
from benchmarks.fleets import FLEETS, Hypervisors, NumaHypervisors, Pools
from benchmarks.rig import Rig, resident_mib
from tests.support.databases import MariaDB
from tests.support.rabbitmq import RabbitMQ


class Size(NamedTuple):
    hosts: int
    calls: int  # timed for each row of latency
    rounds: int  # of each slower row
    seconds: float  # of each measurement of a rate


FULL = Size(10_000, 1000, 5, 3)
TINY = Size(800, 10, 1, 0.3)  # only to see that the benchmarks still run
NOUNS = {"volume": "volume", "baremetal": "node", "compute": "VM"}


def row(name, measured, baseline, goal, unit="ms"):
    scale = 1000 if unit == "ms" else 1
    figures = f"{measured * scale:.4g} {unit} | {baseline * scale:.4g} {unit}"
    print(f"| {name} | {figures} | {measured / baseline:.2f} | {goal} |", flush=True)


def note(name, value, goal=""):
    print(f"| {name} | {value} | | | {goal} |", flush=True)


def requests(start, size, kind):
    noun, many = NOUNS[kind], size.hosts // 10
    with start(FLEETS[kind](size.hosts)) as rig:
        samples = work.single(rig, size.calls)
        row(f"One {noun}, median", *samples.at(median), "≤ 1.5")
        row(f"One {noun}, p99", *samples.at(work.p99), "≤ 4")
        samples = work.in_group(rig, size.calls // 2, size.hosts // 100)
        row(f"One {noun} in a rack group of {size.hosts // 100}", *samples.at(median), "≤ 1.75")
        row(f"A {noun} refused", *work.refusal(rig, size.calls // 4).at(median), "≤ 3")
        row(f"{many} {noun}s at once", *work.batch(rig, size.rounds, many).at(median), "≤ 40")
        samples = work.batch(rig, size.rounds, many, per_rack=8)
        row(f"{many} {noun}s at once, 8 to a rack", *samples.at(median), "≤ 40")
        if kind == "volume":
            samples = work.throughput(rig, size.rounds, size.seconds)
            row("8 callers", *samples.at(median), "≥ 0.7", "calls/s")


def pinned(start, size):
    with start(NumaHypervisors(size.hosts)) as rig:
        row("One pinned VM with huge pages", *work.single(rig, size.calls).at(median), "≤ 2.5")


def reports(start, size):
    for pools, goal in ((10, "≤ 1.5"), (100, "≤ 1.25")):
        with start(Pools(size.hosts, per_agent=pools)) as rig:
            work.single(rig, 20)  # Requests build columns, which reports must then keep current.
            row(
                f"CPU for reports of {pools} pools",
                *work.report_cpu(rig, size.seconds * 20),
                goal,
                "s",
            )


def waits(start, size):
    with start(Hypervisors(size.hosts)) as rig:
        waits_work.fill(rig)
        for name, heavy_call in waits_work.heavy_calls(rig).items():
            samples = waits_work.longest_waits(rig, heavy_call, size.rounds)
            row(f"The longest wait behind {name}", *samples.at(median), "≤ 50")


def large(start, size):
    hosts = size.hosts * 10
    with start(Pools(hosts, per_agent=100)) as rig:
        samples = work.single(rig, size.calls)
        row(f"One volume, {hosts} pools and claims", *samples.at(median), "≤ 2")
        note(
            f"Memory, {hosts} pools and claims", f"{resident_mib(rig.daemon):.0f} MiB", "≤ 500 MiB"
        )
        note("From a restart to the first placement", f"{work.restart(rig):.1f} s")


def several(start, size):
    with MariaDB() as database:
        options = {"database": {"connection": database.fresh()}}
        with start(Pools(size.hosts), options) as rig:
            rates, tries = work.three_against_one(rig, min(size.rounds, 3), size.seconds)
            row("3 schedulers on MariaDB, against 1", *rates, "≥ 0.6", "calls/s")
            note("Most tries for one commit", tries, "≤ 2")


def drain(start, size):
    claims = size.hosts // 10
    with start(Hypervisors(size.hosts)) as rig:
        planning, placing = work.drain(rig, size.rounds, claims)
        note(f"A plan to drain a rack of {claims} claims", f"{median(planning):.2f} s", "≤ 2 s")
        row("One VM meanwhile, against no plan, median", *placing.at(median), "≤ 3")
        row("One VM meanwhile, against no plan, slowest", *placing.at(max), "≤ 3")


def command(start, size):
    with start(Pools(20)) as rig:
        row("`billet host list`", *work.host_list(rig, size.rounds * 2).at(median), "≤ 1.5")


def web(start, size):
    with start(Hypervisors(size.hosts)) as rig:
        site = web_work.start(rig)
        asked = web_work.pages(rig)
        for path, query in asked.items():
            seconds = web_work.page_seconds(site, path, query, size.rounds)
            note(f"The web page `{path}`", f"{seconds * 1000:.0f} ms", "< 1000 ms")
        samples = web_work.placements(rig, site, asked, size.calls)
        row("One VM beside visitors, median", *samples.at(median), "≤ 1.2")
        row("One VM beside visitors, p99", *samples.at(work.p99), "")


SUITES = {
    **{kind: lambda start, size, kind=kind: requests(start, size, kind) for kind in FLEETS},
    **{
        suite.__name__: suite
        for suite in (pinned, reports, waits, large, several, drain, command, web)
    },
}


@contextlib.contextmanager
def rigs():
    """A private broker, and a function that starts a rig on it."""
    with tempfile.TemporaryDirectory() as scratch, RabbitMQ(Path(scratch, "broker")) as broker:

        @contextlib.contextmanager
        def start(fleet, options=None):
            with Rig(tempfile.mkdtemp(dir=scratch), broker, fleet, options) as rig:
                yield rig.start()

        yield start


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)}")
    parser.add_argument("--tiny", action="store_true", help="a small fleet and few calls")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    size = TINY if arguments.tiny else FULL
    print(f"| Work, on {size.hosts} hosts | Billet | Baseline | Ratio | Goal |")
    print("| --- | --- | --- | --- | --- |")
    with rigs() as start:
        for name in arguments.suites or SUITES:
            SUITES[name](start, size)


if __name__ == "__main__":
    main()
