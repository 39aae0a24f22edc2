"""A simulated scheduler, and a service that migrates its servers in a few polls."""

import pytest

from scheduler.maintenance.application import PlanApplication
from scheduler.maintenance.migrations import Migrator, MoveFailed
from scheduler.maintenance.plan_file import parse_plan
from scheduler.maintenance.waves import Pace
from tests.support.simulated import Client, Simulated


class Service(Migrator):
    service = "Nova"

    def __init__(self, cloud):
        super().__init__(None)
        self._cloud = cloud
        self.failing, self.started, self.most_at_once = set(), [], 0
        self.polls_left = {}

    def check_access(self):
        pass

    def advance(self, move):
        if move not in self.polls_left:
            self.started.append(move.consumer)
            self.polls_left[move] = 1 if move.consumer in self.failing else 3
        self.most_at_once = max(self.most_at_once, len(self.polls_left))
        self.polls_left[move] -= 1
        if not self.polls_left[move]:
            del self.polls_left[move]
            if move.consumer in self.failing:
                raise MoveFailed("planted")
            self._cloud.confirm_claims(consumers=[move.consumer])


class Site:
    def __init__(self):
        self.cloud = Simulated()
        self.cloud.hypervisors(a={}, b={}, c={})
        self.service = Service(self.cloud)
        self.said, self.seconds = [], 0
        self.while_waiting = lambda: None

    def put(self, host, item, owner="nova"):
        self.cloud.select({**item, "hints": {"force_hosts": [host]}}, owner=owner)
        self.cloud.confirm_claims(consumers=item["consumers"])

    def plan(self, **goal):
        return parse_plan({"goal": goal, **self.cloud.plan_moves(goal=goal)})

    def apply(self, plan, **pace):
        pace = Pace(clock=lambda: self.seconds, sleep=self._sleep, **pace)
        application = PlanApplication(Client(self.cloud), plan, pace, reserve_for=600)
        return application.run({"nova": self.service}, self)

    def hosts(self):
        return {c["consumer"]: (c["host"], c["moving_to"]) for c in self.cloud.get_claims()}

    def waiting(self, text):
        pass

    def happened(self, text):
        self.said.append(text)

    def _sleep(self, seconds):
        self.seconds += seconds
        self.while_waiting()


@pytest.fixture
def site():
    return Site()
