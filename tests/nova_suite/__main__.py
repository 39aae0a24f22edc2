"""Runs Nova's functional tests with Billet as the scheduler. The last line counts the results."""

import argparse
import gc
import json
import os
import random
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.nova_suite import environment


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.nova_suite", description=__doc__)
    add = parser.add_argument
    add("--tests", type=Path, help="a file of test ids, all of which count, exceptions too")
    add("--sample", type=int, help="run only this many of the tests")
    add("--seed", type=int, default=0, help="which sample")
    add("--jobs", type=int, default=os.cpu_count() + 1, help="the number of processes")
    add("--scheduler", choices=("billet", "nova"), default="billet", help="nova is the baseline")
    add("--no-poll", action="store_true", help="do not have Billet poll before each request")
    add("--list", action="store_true", help="print the ids, and run nothing")
    add("--output", type=Path, default=Path("build/nova-suite"), help="for results and logs")
    arguments = parser.parse_args()
    if arguments.tests and not arguments.tests.is_file():
        parser.error(f"there is no file {arguments.tests}")
    return arguments


def main(arguments, directory):
    environment.prepare(directory)
    from tests.nova_suite import selection

    tests = selection.read(arguments.tests or selection.HERE / "modules.txt")
    names = list(tests)
    if arguments.sample is not None:
        names = random.Random(arguments.seed).sample(names, min(arguments.sample, len(names)))
    if arguments.list:
        print(*names, sep="\n")
        return 0
    results = run_all({name: tests[name] for name in names if tests[name]}, arguments)
    for name in names:
        problem = "its process died" if tests[name] else "there is no such test"
        results.setdefault(name, {"id": name, "status": "failed", "problem": problem})
    excuses = selection.excuses() if arguments.scheduler == "billet" else {}
    return summarize(results.values(), excuses, count_excused=bool(arguments.tests))


def run_all(tests, arguments):
    """Each process takes the next test that none has taken. Returns the results by id."""
    from eventlet import hubs, patcher

    if arguments.scheduler == "billet":
        from tests.nova_suite import stand_in

        stand_in.install()
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = arguments.output / "results.jsonl"
    results.write_text("")
    sys.stdout.flush()
    gc.freeze()
    with tempfile.TemporaryDirectory() as taken:
        workers = []
        for _ in range(min(arguments.jobs, len(tests))):
            if pid := os.fork():
                workers.append(pid)
                continue
            try:
                hubs.use_hub()  # The parent's would share its epoll with every worker.
                work(tests, Path(taken), results, arguments)
            except BaseException:
                traceback.print_exc(file=sys.__stderr__)
            os._exit(0)
        for pid in workers:
            patcher.original("os").waitpid(pid, 0)  # eventlet's would poll.
    return {result["id"]: result for result in map(json.loads, results.read_text().splitlines())}


def work(tests, taken, results, arguments):
    for number, case in enumerate(tests.values()):
        try:
            (taken / str(number)).touch(exist_ok=False)
        except FileExistsError:
            continue
        result = run_one(case, arguments)
        with results.open("a") as file:
            file.write(json.dumps(result) + "\n")
        if (number + 1) % 100 == 0:
            print(f"{number + 1} of {len(tests)} have run", flush=True)


def run_one(case, arguments):
    import testtools

    stand_in = None
    if arguments.scheduler == "billet":
        from tests.nova_suite.stand_in import StandIn

        stand_in = StandIn(case, poll=not arguments.no_poll)
    name, outcome, began = case.id(), testtools.TestResult(), time.process_time()
    case.run(outcome)
    result = {"id": name, "status": "skipped" if outcome.skip_reasons else "passed"}
    result["cpu_seconds"] = round(time.process_time() - began, 2)
    if stand_in:
        result |= {"requests": stand_in.requests, "spied_on_filter": stand_in.spied_on_filter}
    if not outcome.wasSuccessful():
        log = arguments.output / f"{re.sub(r'[^A-Za-z0-9_.]', '_', name)[-240:]}.txt"
        log.write_text("\n".join(text for _, text in outcome.errors + outcome.failures))
        result |= {"status": "failed", "problem": f"see {log}"}
    case.__dict__.clear()  # It holds the whole cloud, and its logs.
    return result


def summarize(results, excuses, count_excused):
    """Print each failure and the counts. Returns the exit status."""
    counts = dict.fromkeys(("passed", "failed", "skipped", "excepted", "spied", "asked"), 0)
    for result in results:
        status, problem = judge(result, excuses.get(result["id"]), count_excused)
        counts[status] += 1
        if status == "failed":
            print(f"FAILED {result['id']}: {problem}")
        elif status == "passed":
            counts["spied"] += result.get("spied_on_filter", False)
            counts["asked"] += bool(result.get("requests"))
    notes = {
        "skipped": "are skipped by Nova itself",
        "excepted": "are listed in exceptions.yaml, and are not counted",
        "asked": "of those that passed sent Billet a request",
        "spied": "of those that passed did not check whether Nova's own filter was called",
    }
    for key, note in notes.items():
        if counts[key]:
            print(counts[key], note)
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] or not counts["passed"] else 0


def judge(result, excuse, count_excused):
    """A test's status once ``exceptions.yaml`` is considered, and what is wrong if it failed."""
    status = result["status"]
    if status == "failed" and excuse and not excuse.spies_on_filter:
        return "failed" if count_excused else "excepted", excuse.reason
    if status == "passed" and result.get("spied_on_filter") and not excuse:
        return "failed", "it spies on Nova's filter, so list it in exceptions.yaml"
    return status, result.get("problem")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(parse_arguments(), Path(scratch)))
