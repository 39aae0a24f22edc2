"""A shadow on a cloud in memory, with each step of Nova's and each reading in test order."""

import pytest

from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.shadow.activity import NovaActivity
from scheduler.nova.shadow.backlog import HeardRequest, RequestBacklog
from scheduler.nova.shadow.earlier import EarlierSync
from scheduler.nova.shadow.judge import RequestJudge
from scheduler.nova.shadow.outcomes import OutcomeReader
from scheduler.nova.translate.request import RequestSpec
from tests.support.fake_cloud import FakeCloud
from tests.support.nova_builders import settings, spec_obj, versioned
from tests.support.nova_databases import CELL1
from tests.support.processes import PATIENCE
from tests.support.simulated import Simulated


class ShadowedCloud(FakeCloud):
    """The shadow reads this cloud only when it must, or when the test calls ``poll``."""

    def __init__(self, databases):
        super().__init__("" if databases else "ab", databases)
        self.billet, self.backlog = Simulated(), RequestBacklog()
        self.records, self.stalled = [], False
        own = settings(poll_interval=3600, api_database=self.api_database and self.api_database.url)
        scheduler = SchedulerAPI(self.billet.manager)
        self.sync = EarlierSync(own, scheduler, self.apis, self.backlog)
        outcomes = OutcomeReader(NovaActivity(self), self.apis.placement)
        self.judge = RequestJudge(
            *(own, scheduler, self.sync, self.backlog, outcomes),
            lambda since: self.stalled,
            self.records.append,
        )
        self.sync.start()
        assert self.sync.ready.wait(PATIENCE)

    def poll(self):
        self.sync.read_again()

    def hear(self, *servers, request_id=None, **fields):
        given = {key: self.servers[servers[0]]["flavor"][key] for key in ("vcpus", "extra_specs")}
        flavor = versioned(memory_mb=2048, root_gb=20, **given)
        spec = RequestSpec(spec_obj(flavor=flavor, image=None, **fields), servers)
        request = HeardRequest.of(spec, True, request_id or f"req-{servers[0]}", None)
        self.backlog.add(request)
        self.sync.expect(request)
        self.sync.row_reading.wait(PATIENCE)

    def hear_boot(self, vcpus=8, **fields):
        server = self.add_server(vcpus=vcpus)
        self.hear(server, **fields)
        return server

    def hear_move(self, server, ignore_hosts=("a",), **fields):
        cell = versioned(cell=versioned(uuid=CELL1))
        self.hear(server, ignore_hosts=list(ignore_hosts), requested_destination=cell, **fields)

    def outcomes(self):
        for request in self.backlog.requests():
            request.ask_at = 0
        self.judge.step()
        return [record["outcome"] for record in self.records]


@pytest.fixture
def databases():
    """The folder for Nova's databases, in a module whose shadow reads them."""


@pytest.fixture
def cloud(databases):
    cloud = ShadowedCloud(databases)
    yield cloud
    cloud.sync.stop()
    assert {method for method, _ in cloud.placement_adapter.requests} == {"GET"}
