"""No host is promised more than it has, and its room comes back once the cloud is quiet.

Two schedulers share a ledger. Callers make, delete and remake copies of their consumers in a
``TrueCloud``, which the schedulers know only through late reports. The callers and agents do
whatever docs/guarantees.md allows; a comment marks each place where it holds them back.
"""

import contextlib
import itertools
import sqlite3
import tempfile

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as st

from scheduler.ledger.opening import open_url
from scheduler.model.errors import NotReady, NoValidHost
from tests.property.examples import FIRST_SEED, SCALE
from tests.property.true_cloud import LAYOUTS, Promise, TrueCloud
from tests.support.recording import Scheduler

OLDEST_READING = 4  # seconds; just under half of the default report_interval
CLAIM_TTL = 900

picks = st.integers(0, 11)  # an index into any short list
sizes = st.integers(1, 6)


def pick(choices, index):
    choices = list(choices)
    return choices[index % len(choices)]


has_claims = stateful.precondition(lambda self: self.cloud.promises)
has_moves = stateful.precondition(lambda self: any(p.moves for p in self.cloud.promises.values()))
has_copies = stateful.precondition(lambda self: self.cloud.copies)


class Overbooking(stateful.RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources = contextlib.ExitStack()
        self.path = f"{self.resources.enter_context(tempfile.TemporaryDirectory())}/ledger"
        self.now = 0
        self.names = (f"c{number}" for number in itertools.count())
        self.schedulers = [self.start(), self.start()]
        self.side = 0  # the scheduler that takes the calls; the other falls behind the ledger
        self.readings = {}  # by agent: when it was taken, and the report not yet sent
        self.queues = [[], []]  # by scheduler: when it was sent, and the report not yet heard
        self.new_sizes = {}  # by consumer: its size at the destination of its last move
        self.listed_at_home = set()

    def teardown(self):
        self.resources.close()

    @stateful.initialize(
        layout=st.sampled_from(list(LAYOUTS)), existing=st.lists(sizes, min_size=1, max_size=2)
    )
    def begin(self, layout, existing):
        self.cloud = TrueCloud({host.name: host for host in LAYOUTS[layout]})
        self.agents = {agent: host.name for host in LAYOUTS[layout] for agent in host.agents}
        if shared := [host.name for host in LAYOUTS[layout] if host.array]:
            self.call(
                "set_aggregate", name="san", hosts=shared, metadata={"shared_capacity": "true"}
            )
        self.everyone_reports()
        for host, size in enumerate(existing):
            self.adopt(host, size, reported=True)

    # What callers ask.

    @stateful.rule(host=picks, size=sizes, built=st.booleans())
    def select(self, host, size, built):
        host, consumer = pick(self.cloud.hosts, host), next(self.names)
        self.ask(host, "select_destinations", request=self.request(consumer, host, size))
        if built and consumer in self.cloud.promises:
            self.cloud.copies[host, consumer] = size

    @stateful.rule(host=picks, size=sizes, reported=st.booleans())
    def adopt(self, host, size, reported):
        host, consumer = self.cloud.hosts[pick(self.cloud.hosts, host)], next(self.names)
        if size > self.cloud.room(host.name):
            return
        self.cloud.copies[host.name, consumer] = size
        if reported:
            self.everyone_reports()
        entry = {"consumer": consumer, "host": host.name, "resources": {host.resource: size}}
        self.call("adopt_claims", claims=[{**entry, "kind": host.kind, "unreported": not reported}])

    @has_claims
    @stateful.rule(consumer=picks, host=picks, size=st.none() | sizes, built=st.booleans())
    def move(self, consumer, host, size, built):
        consumer, host = pick(self.cloud.promises, consumer), pick(self.cloud.hosts, host)
        before = self.cloud.promises[consumer]
        new_size = size or before.new_size or before.size
        item = {"resources": {self.cloud.hosts[host].resource: new_size}} if size else None
        arguments = {"consumer": consumer, "host": host, "item": item}
        self.ask(host, "move_claim", new_sizes={consumer: new_size}, **arguments)
        if built and self.cloud.is_promised(host, consumer):
            self.build(host, consumer)

    @has_claims
    @stateful.rule(consumer=picks, size=sizes)
    def resize(self, consumer, size):
        consumer = pick(self.cloud.promises, consumer)
        promise = self.cloud.promises[consumer]
        if not promise.destination:
            resources = {self.cloud.hosts[promise.host].resource: size}
            self.ask(promise.host, "resize_claim", consumer=consumer, resources=resources)

    @has_claims
    @stateful.rule(consumer=picks)
    def confirm(self, consumer):
        self.build_and_confirm(pick(self.cloud.promises, consumer))

    @has_claims
    @stateful.rule(consumer=picks)
    def abort(self, consumer):
        self.call("abort_move", consumer=pick(self.cloud.promises, consumer))

    @has_claims
    @stateful.rule(consumer=picks)
    def release(self, consumer):
        self.call("release_claims", consumers=[pick(self.cloud.promises, consumer)])

    # What happens on the hosts.

    @has_claims
    @stateful.rule(consumer=picks, host=picks)
    def make_copy(self, consumer, host):
        consumer, host = pick(self.cloud.promises, consumer), pick(self.cloud.hosts, host)
        if self.cloud.is_promised(host, consumer):
            self.build(host, consumer)
        else:
            self.cloud.copies[host, consumer] = self.cloud.promises[consumer].size

    @has_moves
    @stateful.rule(consumer=picks)
    def make_or_delete_copy_at_destination(self, consumer):
        consumer = pick(
            (c for c, promise in self.cloud.promises.items() if promise.moves), consumer
        )
        host = self.cloud.promises[consumer].destination
        if self.cloud.copies.pop((host, consumer), None) is None:
            self.build(host, consumer)
        self.everyone_reports()

    @has_copies
    @stateful.rule(copy=picks, reported=st.booleans())
    def delete_copy(self, copy, reported):
        name, consumer = pick(reversed(self.cloud.copies), copy)
        host, promise = self.cloud.hosts[name], self.cloud.promises.get(consumer)
        if promise and promise.confirmed and promise.host == name and host.shows_usage:
            # Only a host that has listed a confirmed consumer can say that it is gone.
            if not host.lists:
                return
            if (name, consumer) not in self.listed_at_home:
                self.everyone_reports()
        del self.cloud.copies[name, consumer]
        # On shared capacity, the pool that lost the copy must be the first to report it.
        if reported or host.array:
            self.everyone_reports()

    # What agents, schedulers and the clock do.

    @stateful.rule(agent=picks)
    def take_reading(self, agent):
        agent = pick(self.agents, agent)
        self.send(agent)
        self.readings[agent] = self.now, self.cloud.reading(self.agents[agent], agent)

    @stateful.rule(agent=picks, stalled=st.sampled_from([None, 0, 1]))
    def report(self, agent, stalled):
        agent = pick(self.agents, agent)
        self.readings.setdefault(agent, (self.now, self.cloud.reading(self.agents[agent], agent)))
        self.send(agent)
        self.hear(side for side in (0, 1) if side != stalled)

    @stateful.rule()
    def everyone_reports(self):
        for agent, host in self.agents.items():
            self.send(agent)
            self.readings[agent] = self.now, self.cloud.reading(host, agent)
            self.send(agent)
        self.hear([0, 1])
        homes = {(p.host, consumer) for consumer, p in self.cloud.promises.items() if p.confirmed}
        self.listed_at_home |= homes & self.cloud.copies.keys()

    @stateful.rule(seconds=st.sampled_from([1, 4, 5, 10, 25, 70, CLAIM_TTL]))
    def wait(self, seconds):
        for agent, (taken, _) in list(self.readings.items()):
            if self.now + seconds - taken > OLDEST_READING:
                self.send(agent)
        self.now += seconds
        for scheduler in self.schedulers:
            scheduler.simulation.now = self.now
        with contextlib.closing(sqlite3.connect(self.path)) as database, database:
            database.execute("UPDATE billet_rows SET written = written - ?", [seconds])
        self.read_claims()
        if seconds > 60:  # or every host would be down, and nothing could be promised
            self.everyone_reports()

    @stateful.rule(reload=st.booleans())
    def change_scheduler(self, reload):
        if reload:
            self.scheduler.simulation.ledger.trim(entries=1)
        self.side = 1 - self.side
        self.read_claims()

    @stateful.rule()
    def restart(self):
        self.scheduler.manager.keep_records()
        # A new scheduler takes the pools on one array to show the same copies of old claims.
        for agent, name in self.agents.items():
            if self.cloud.hosts[name].array:
                self.send(agent)
        self.schedulers[self.side] = self.start()
        self.queues[self.side].clear()
        for agent in range(len(self.agents)):
            self.report(agent, stalled=None)

    # What must hold.

    @stateful.invariant()
    def no_promised_room_is_on_offer(self):
        self.read_claims()
        for host in self.scheduler.get_hosts():
            name, (free,) = host["name"], host["free"].values()
            room = max(self.cloud.room(name), 0)
            if free > room:
                assert not self.would_grant(name, room + 1), f"{name} offers {free}, not {room}"

    @has_claims
    @stateful.rule(consumer=picks)
    def no_move_is_given_promised_room(self, consumer):
        consumer = pick(self.cloud.promises, consumer)
        for name, host in self.cloud.hosts.items():
            if not self.is_stray(name, consumer):
                size = self.cloud.largest_move(consumer, name) + 1
                move = {
                    "consumer": consumer,
                    "host": name,
                    "item": {"resources": {host.resource: size}},
                }
                assert not self.preview("move_claim", move), (
                    f"{name} would take {consumer} at {size}"
                )

    @stateful.rule(finish_moves=st.booleans())
    def all_room_comes_back(self, finish_moves):
        for consumer in list(self.cloud.promises):
            if not finish_moves:
                self.call("abort_move", consumer=consumer)
            self.build_and_confirm(consumer)
        for copy in [copy for copy in self.cloud.copies if not self.cloud.is_promised(*copy)]:
            del self.cloud.copies[copy]
        for _ in range(3):
            for scheduler in self.schedulers:
                scheduler.manager.tick()
            self.everyone_reports()
            self.wait(10)
        for _ in self.schedulers:
            self.change_scheduler(reload=False)
            for host in self.cloud.hosts:
                room = self.cloud.room(host)
                assert room <= 0 or self.would_grant(host, room), f"{host} refuses its last {room}"

    # The steps that the rules share.

    @property
    def scheduler(self):
        return self.schedulers[self.side]

    def start(self):
        scheduler = Scheduler(ledger=open_url(f"sqlite:///{self.path}"))
        self.resources.callback(scheduler.close)
        scheduler.simulation.now = self.now
        scheduler.manager.start()
        scheduler.manager.regain_reports()
        return scheduler

    def request(self, consumer, name, size):
        host = self.cloud.hosts[name]
        item = {"consumers": [consumer], "kind": host.kind, "resources": {host.resource: size}}
        return {"items": [{**item, "hints": {"force_hosts": [name]}}]}

    def would_grant(self, host, size):
        return self.preview("select_destinations", {"request": self.request("probe", host, size)})

    def preview(self, method, arguments):
        """Whether the scheduler would grant a call."""
        try:
            self.scheduler.manager.preview(method, arguments)
        except (NoValidHost, NotReady):
            return False
        return True

    def is_stray(self, host, consumer):
        """Whether a consumer has taken room on a host behind the scheduler's back."""
        return (host, consumer) in self.cloud.copies and not self.cloud.is_promised(host, consumer)

    def call(self, method, **arguments):
        self.scheduler.call(method, arguments)
        self.read_claims()

    def ask(self, host, method, /, new_sizes=(), **arguments):
        """Make a call that may take room on a host, and check that the room was there."""
        before, stray = self.cloud.room(host), self.is_stray(host, arguments.get("consumer"))
        try:
            self.scheduler.call(method, arguments)
        except (NoValidHost, NotReady):
            return
        self.new_sizes.update(new_sizes)
        self.read_claims()
        after = self.cloud.room(host)
        assert stray or after >= min(before, 0), f"{host} is overbooked by {-after}"

    def build(self, host, consumer):
        promise = self.cloud.promises[consumer]
        size = promise.new_size if host == promise.destination else promise.size
        self.cloud.copies[host, consumer] = size

    def build_and_confirm(self, consumer):
        promise = self.cloud.promises[consumer]
        self.build(promise.destination or promise.host, consumer)
        self.call("confirm_claims", consumers=[consumer])

    def read_claims(self):
        """Learn what is promised now. Lapses and reports change that, as well as calls."""
        before, promises = self.cloud.promises, {}
        for claim in self.scheduler.get_claims():
            consumer, destination = claim["consumer"], claim["moving_to"]
            (size,) = claim["resources"].values()
            new_size = self.new_sizes[consumer] if destination else None
            confirmed = claim["state"] == "confirmed"
            promises[consumer] = Promise(claim["host"], size, confirmed, destination, new_size)
        self.cloud.promises = promises
        self.listed_at_home &= {(promise.host, consumer) for consumer, promise in promises.items()}
        if promises != before:
            self.resize_copies()

    def resize_copies(self):
        """Reports give no sizes, so a listed copy must have the size that its claim gives it."""
        unannounced = False
        for (host, consumer), size in list(self.cloud.copies.items()):
            promise = self.cloud.promises.get(consumer)
            if promise is None:
                continue
            allowed = [promise.new_size] if host == promise.destination else [promise.size]
            if host == promise.host == promise.destination:
                allowed.append(promise.size)
            if size not in allowed:
                self.cloud.copies[host, consumer] = allowed[-1]
                unannounced |= host != promise.host
        if unannounced:
            self.everyone_reports()

    def send(self, agent):
        if agent in self.readings:
            _, report = self.readings.pop(agent)
            for queue in self.queues:
                queue.append((self.now, report))

    def hear(self, sides):
        for side in sides:
            for sent, report in self.queues[side]:
                self.schedulers[side].manager.report(**report, sent_after=sent)
            self.queues[side].clear()
        self.read_claims()


def test_no_host_is_overbooked_and_no_room_is_lost():
    settings = hypothesis.settings(
        max_examples=int(50 * SCALE),
        stateful_step_count=40,
        database=None,
        deadline=None,
        # Shrinking a failure takes minutes, so it is left to the longer runs.
        phases=list(hypothesis.Phase) if SCALE > 1 else [hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    stateful.run_state_machine_as_test(hypothesis.seed(FIRST_SEED)(Overbooking), settings=settings)
