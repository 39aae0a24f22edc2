"""Callers that use the fleet as API services do, and write down every attempt."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.history import OK, UNKNOWN
from tests.support.fleet import servers, volumes
from tests.support.processes import wait_until

BRIEF_TTL = 2
SIZES = (10, 20, 30)


class Abandoned(Exception):
    """The test is over, and nobody is waiting for this caller's answer."""


class Caller:
    """Places one batch after another, and keeps each built batch until it has built the next."""

    def __init__(self, name, seed, cloud, abandoned):
        self._names = (f"{name}-{number}" for number in itertools.count())
        self._random = random.Random(f"{seed} {name}")
        self._cloud = cloud
        self._abandoned = abandoned
        self._kept = {}
        self._sizes = {}
        # A frozen scheduler may yet run an unanswered call about the batch in hand.
        self._in_doubt = False

    def run(self, finishing):
        acts = [self._deploy, self._cancel, self._walk_away, self._adopt]
        with contextlib.suppress(Abandoned):
            while not finishing.is_set():
                self._in_doubt = False
                self._random.choices(acts, [12, 6, 1, 0.5])[0]()
                self._pause()

    def _deploy(self):
        hosts = self._select(self._request())
        if not hosts:
            return
        self._pause()
        for consumer, host in hosts.items():
            self._build(consumer, host)
        self._insist("confirm_claims", consumers=list(hosts), hosts=dict(hosts))
        if not self._in_doubt and self._chance(0.4):
            self._move(hosts)
        self._keep(hosts)

    def _cancel(self):
        request = self._request()
        if hosts := self._select(request):
            self._pause()
            self._insist("select_destinations", request=request)
            self._insist("release_claims", consumers=list(hosts))

    def _walk_away(self):
        """Let a claim lapse. Where a report can show it, build the volume all the same."""
        item = self._volumes(1)
        hosts = self._select({"items": [item], "ttl": BRIEF_TTL})
        if hosts and not self._in_doubt and not self._cloud.fleet.unlisted & {*hosts.values()}:
            self._await_states(hosts, [])
            self._build(*next(iter(hosts.items())))
            self._await_states(hosts, ["confirmed"])
            self._keep(hosts)

    def _adopt(self):
        item = self._volumes(1)
        (consumer,) = item.pop("consumers")
        host = self._random.choice(sorted(self._cloud.fleet.pools))
        self._build(consumer, host)
        self._insist("adopt_claims", claims=[{"consumer": consumer, "host": host, **item}])
        self._keep({consumer: host})

    def _move(self, hosts):
        consumer, source = self._random.choice(sorted(hosts.items()))
        arguments = {"consumer": consumer, "from_host": source}
        if self._chance(0.3):
            fleet = self._cloud.fleet
            others = {*(fleet.pools if source in fleet.pools else fleet.nodes)} - {source}
            arguments |= {"host": self._random.choice(sorted(others)), "force": True}
        moved = self._insist("move_claim", **arguments)
        if moved.outcome != OK:
            return
        self._pause()
        # A late copy of the move could start another, so one in doubt is never aborted.
        if not self._in_doubt and self._chance(0.3):
            self._insist("abort_move", consumer=consumer)
            return
        hosts[consumer] = destination = moved.result["host"]
        self._build(consumer, destination)
        self._insist("confirm_claims", consumers=[consumer], hosts={consumer: destination})
        self._destroy(consumer, source)

    def _select(self, request):
        """The hosts granted, by consumer. If there are none, the caller holds nothing."""
        call = self._attempt("select_destinations", request=request)
        if call.outcome == "NotReady" or (call.outcome == UNKNOWN and self._chance(0.7)):
            call = self._insist("select_destinations", request=request)
        if call.outcome == OK:
            return {selection["consumer"]: selection["host"] for selection in call.result}
        if self._in_doubt:
            batch = [name for item in request["items"] for name in item["consumers"]]
            self._insist("get_claims", consumers=batch)
            self._insist("release_claims", consumers=batch)
        return {}

    def _keep(self, hosts):
        old, self._kept = self._kept, hosts
        if old:
            self._insist("get_claims", consumers=list(old))
            for consumer, host in old.items():
                self._destroy(consumer, host)
            self._insist("release_claims", consumers=list(old))

    def _request(self):
        count = self._random.choice([1, 1, 2, 3])
        shapes = [[self._volumes], [self._servers], [self._servers, self._volumes]]
        return {"items": [make(count) for make in self._random.choice(shapes)]}

    def _volumes(self, count):
        size = self._random.choice(SIZES)
        return volumes(self._consumers(count, size), size, groups=self._groups(aggregate=False))

    def _servers(self, count):
        return servers(self._consumers(count, 1), groups=self._groups(aggregate=True))

    def _consumers(self, count, size):
        names = list(itertools.islice(self._names, count))
        self._sizes |= dict.fromkeys(names, size)
        return names

    def _groups(self, aggregate):
        groups = self._cloud.layout.groups
        fitting = [name for name in groups if ("aggregate" in groups[name].policy) == aggregate]
        return [self._random.choice(fitting)] if self._chance(0.6) else []

    def _build(self, consumer, host):
        self._cloud.history.note("build", consumer=consumer, host=host)
        self._cloud.fleet.build(consumer, host, self._sizes[consumer])

    def _destroy(self, consumer, host):
        self._cloud.history.note("destroy", consumer=consumer, host=host)
        self._cloud.fleet.destroy(consumer, host)

    def _await_states(self, hosts, states):
        def reached():
            claims = self._insist("get_claims", consumers=list(hosts)).result
            return [claim["state"] for claim in claims] == states

        wait_until(reached, f"the claims of {hosts} to be {states}", interval=0.5)

    def _insist(self, method, **arguments):
        while (call := self._attempt(method, **arguments)).outcome in (UNKNOWN, "NotReady"):
            self._pause()
        return call

    def _attempt(self, method, **arguments):
        if self._abandoned.is_set():
            raise Abandoned
        call = self._cloud.history.call(self._cloud.client, method, **arguments)
        self._in_doubt |= call.outcome == UNKNOWN
        return call

    def _chance(self, probability):
        return self._random.random() < probability

    def _pause(self):
        self._abandoned.wait(self._random.uniform(0, 0.4))


@contextlib.contextmanager
def calling(cloud, seed, count=16):
    """Run callers during the block. Yields a function that lets them end what they have begun."""
    finishing, abandoned = threading.Event(), threading.Event()
    with ThreadPoolExecutor(count) as threads:
        callers = [Caller(f"c{number}", seed, cloud, abandoned) for number in range(count)]
        runs = [threads.submit(caller.run, finishing) for caller in callers]

        def finish():
            finishing.set()
            cloud.wait_until(lambda: all(run.done() for run in runs), "the callers to finish")

        try:
            yield finish
        finally:
            abandoned.set()
    for run in runs:
        run.result()
