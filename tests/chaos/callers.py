"""Callers that use the fleet as API services do, and write down every attempt."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.history import OK, UNKNOWN
from tests.chaos.holds import larger
from tests.support.fleet import guests, servers, volumes
from tests.support.processes import wait_until

BRIEF_TTL = 2
VOLUME_SIZES = [{"DISK_GB": size} for size in (10, 20, 30)]
# Each flavor is at least as large as the one before in every class, so no resize both grows and
# shrinks. One that did could be refused, run late, and leave a guest larger than its claim.
FLAVORS = [
    {"VCPU": 1, "MEMORY_MB": 1024, "DISK_GB": 10},
    {"VCPU": 2, "MEMORY_MB": 1024, "DISK_GB": 30},
    {"VCPU": 4, "MEMORY_MB": 4096, "DISK_GB": 30},
]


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
        self._amounts = {}
        # A frozen scheduler may yet run an unanswered call about the batch in hand.
        self._in_doubt = False

    def run(self, finishing):
        acts = [self._deploy, self._cancel, self._start_over, self._walk_away, self._adopt]
        acts += [self._move_a_group, self._reserve]
        with contextlib.suppress(Abandoned):
            while not finishing.is_set():
                self._in_doubt = False
                self._random.choices(acts, [12, 4, 3, 1, 0.5, 1.5, 3])[0]()
                self._pause()

    def _deploy(self):
        hosts = self._select(self._request())
        if not hosts:
            return
        self._pause()
        resizable = [name for name in hosts if hosts[name] not in self._cloud.fleet.nodes]
        resized = self._random.choice(resizable) if resizable and self._chance(0.6) else None
        resize_early = self._chance(0.5)
        if resized and resize_early and not self._in_doubt:
            self._resize(resized, self._other_size(resized, hosts[resized]))
        for consumer, host in hosts.items():
            self._build(consumer, host)
        self._insist("confirm_claims", consumers=list(hosts), hosts=dict(hosts))
        if resized and not resize_early and not self._in_doubt:
            self._resize_built(resized, hosts[resized])
        if not self._in_doubt and self._chance(0.5):
            self._move(hosts)
        elif not self._in_doubt and len(hosts) > 1:
            movers = self._random.sample(sorted(hosts), 2)
            self._move_several(hosts, {name: self._other_host(hosts[name]) for name in movers})
        self._keep(hosts)

    def _cancel(self):
        request = self._request()
        if hosts := self._select(request):
            self._pause()
            self._insist("select_destinations", request=request)
            self._insist("release_claims", consumers=list(hosts))

    def _start_over(self):
        """Release a batch on one scheduler, and at once select the same consumers on another.

        The batch is never built, because a report that still listed a consumer would settle its
        next claim. The broker may deliver even an answered release twice, so it names the owner.
        """
        request = self._request()
        hosts = self._select(request | {"owner": "first"})
        if not hosts:
            return
        batch = list(hosts)
        one, another = self._random.sample(self._cloud.schedulers, 2)
        self._attempt("release_claims", one.name, consumers=batch, owner="first")
        # An unanswered release may run late, and would end the consumers' next claims.
        if not self._in_doubt and self._select(request | {"owner": "second"}, another.name):
            self._pause()
            self._insist("get_claims", consumers=batch)
        self._insist("release_claims", consumers=batch)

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

    def _move_a_group(self):
        """Move two volumes that are an affinity group of their own, so neither can go alone."""
        group = f"group-of-{next(self._names)}"
        self._insist("set_group", name=group, policy="affinity")
        item = volumes(self._consumers(2, VOLUME_SIZES[0]), VOLUME_SIZES[0]["DISK_GB"])
        hosts = self._select({"items": [item], "group": group})
        if not hosts:
            return
        for consumer, host in hosts.items():
            self._build(consumer, host)
        self._insist("confirm_claims", consumers=list(hosts), hosts=dict(hosts))
        if not self._in_doubt:
            destinations = dict.fromkeys(hosts, self._other_host(host))
            if self._chance(0.2):  # The two may then be parted, which must be refused.
                destinations[consumer] = self._other_host(host)
            self._move_several(hosts, destinations)
        self._keep(hosts)

    def _reserve(self):
        """Reserve a slot, fill it, and ask for more. Each host is a zone, so the slot stays put."""
        name = f"reservation-{next(self._names)}"
        fleet = self._cloud.fleet
        make, hosts = self._random.choice(
            [
                (self._volumes, fleet.pools),
                (self._servers, fleet.nodes),
                (self._guests, fleet.hypervisors),
            ]
        )
        slot = make(1) | {"groups": [], "availability_zone": self._random.choice(sorted(hosts))}

        def select():
            consumers = self._consumers(1, slot["resources"])
            return self._select({"items": [slot | {"consumers": consumers, "project_id": name}]})

        made = self._insist(
            "set_reservation", name=name, request={"items": [slot]}, project_id=name
        )
        inside = {}
        if made.outcome == OK:
            self._pause()
            if inside := select():
                self._build(*next(iter(inside.items())))
                self._insist("confirm_claims", consumers=list(inside), hosts=dict(inside))
            if beside := select():
                self._insist("release_claims", consumers=list(beside))
            self._abandoned.wait(self._random.uniform(0, 3))  # Reports come meanwhile.
            self._insist("get_reservations")
        if made.outcome == OK or self._in_doubt:
            self._insist("delete_reservation", name=name)
        if inside:
            self._keep(inside)

    def _resize(self, consumer, amounts):
        if self._insist("resize_claim", consumer=consumer, resources=amounts).outcome == OK:
            self._amounts[consumer] = amounts

    def _resize_built(self, consumer, host):
        """Reports soon settle growth, real or not, so the consumer grows before its claim does."""
        amounts = self._other_size(consumer, host)
        self._build(consumer, host, larger(self._amounts[consumer], amounts))
        self._resize(consumer, amounts)
        self._build(consumer, host)

    def _move(self, hosts):
        consumer, source = self._random.choice(sorted(hosts.items()))
        fleet = self._cloud.fleet
        arguments = {"consumer": consumer, "from_host": source}
        amounts = self._amounts[consumer]
        if source not in fleet.nodes and self._chance(0.7):
            amounts = self._other_size(consumer, source)
            arguments["item"] = {"resources": amounts}
        if self._chance(0.3):
            arguments |= {"host": self._other_host(source), "force": True}
        elif "item" in arguments and self._chance(0.4):
            arguments["host"] = source
        moved = self._insist("move_claim", **arguments)
        if moved.outcome != OK:
            return
        self._pause()
        # A late copy of the move could start another, so one in doubt is never aborted.
        if not self._in_doubt and self._chance(0.3):
            self._insist("abort_move", consumer=consumer)
            return
        hosts[consumer] = destination = moved.result["host"]
        self._amounts[consumer] = amounts
        self._build(consumer, destination)
        self._insist("confirm_claims", consumers=[consumer], hosts={consumer: destination})
        if destination != source:
            self._destroy(consumer, source)

    def _move_several(self, hosts, destinations):
        moves = [
            {"consumer": consumer, "from_host": hosts[consumer], "host": host}
            for consumer, host in destinations.items()
        ]
        moved = self._insist("move_claims", moves=moves)
        self._insist("get_claims", consumers=list(hosts))
        if moved.outcome != OK:
            return
        self._pause()
        for consumer, host in destinations.items():
            self._build(consumer, host)
        self._insist("confirm_claims", consumers=list(destinations), hosts=destinations)
        for consumer in destinations:
            self._destroy(consumer, hosts[consumer])
        hosts |= destinations

    def _select(self, request, server=None):
        """The hosts granted, by consumer. If there are none, the caller holds nothing."""
        call = self._attempt("select_destinations", server, request=request)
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
        shapes = [
            [self._volumes],
            [self._servers],
            [self._guests],
            [self._servers, self._volumes],
            [self._guests, self._volumes],
        ]
        return {"items": [make(count) for make in self._random.choice(shapes)]}

    def _volumes(self, count):
        amounts = self._random.choice(VOLUME_SIZES)
        groups = self._groups("apart", "together")
        return volumes(self._consumers(count, amounts), amounts["DISK_GB"], groups=groups)

    def _servers(self, count):
        groups = self._groups("racks-apart", "two-a-rack", "one-rack")
        return servers(self._consumers(count, {"CUSTOM_GOLD": 1}), groups=groups)

    def _guests(self, count):
        flavor = self._random.choice(FLAVORS)
        groups = self._groups("guests-apart", "guests-together")
        return guests(self._consumers(count, flavor), flavor, groups=groups)

    def _consumers(self, count, amounts):
        names = list(itertools.islice(self._names, count))
        self._amounts |= dict.fromkeys(names, amounts)
        return names

    def _groups(self, *names):
        return [self._random.choice(names)] if self._chance(0.5) else []

    def _other_host(self, host):
        fleet = self._cloud.fleet
        (alike,) = (k for k in (fleet.pools, fleet.nodes, fleet.hypervisors) if host in k)
        return self._random.choice(sorted({*alike} - {host}))

    def _other_size(self, consumer, host):
        sizes = VOLUME_SIZES if host in self._cloud.fleet.pools else FLAVORS
        return self._random.choice([size for size in sizes if size != self._amounts[consumer]])

    def _build(self, consumer, host, amounts=None):
        amounts, fleet = amounts or self._amounts[consumer], self._cloud.fleet
        self._cloud.history.note("build", consumer=consumer, host=host, amounts=amounts)
        fleet.build(consumer, host, amounts["DISK_GB"] if host in fleet.pools else amounts)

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

    def _attempt(self, method, server=None, **arguments):
        """Call the scheduler named ``server``, or any."""
        if self._abandoned.is_set():
            raise Abandoned
        client = self._cloud.client.prepare(server=server)
        call = self._cloud.history.call(client, method, **arguments)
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
