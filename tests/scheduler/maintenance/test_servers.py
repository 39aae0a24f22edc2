"""Which migrations are confirmed. tests/openstack has the drain on a real Nova."""

import json

import pytest
import requests

from scheduler.maintenance.servers import ServerMigrator
from scheduler.model.errors import Unavailable
from scheduler.model.moves import Move

MOVE = Move("x", "a", "b")


class Nova:
    """The adapter of a Nova whose one server waits on host b to be confirmed."""

    def __init__(self, migration_type, answer=204):
        self.migration = {"instance_uuid": "x", "migration_type": migration_type}
        self.migration["status"] = "finished"
        self.answer, self.actions = answer, []

    def request(self, path, method, params=None, **options):
        response = requests.Response()
        response.request, response.url = requests.Request(method), path
        response.status_code, body = 200, {}
        if method == "POST":
            self.actions += options["json"]
            response.status_code = self.answer
            if self.answer != 403:
                self.migration["status"] = "confirming"
        elif path == "/os-migrations":
            body["migrations"] = [self.migration] * (params.items() <= self.migration.items())
        else:
            node = {"OS-EXT-SRV-ATTR:hypervisor_hostname": "b"}
            body["server"] = {"id": "x", "status": "VERIFY_RESIZE", **node}
        response._content = json.dumps(body).encode()
        return response


@pytest.mark.parametrize(("kind", "actions"), [("migration", ["confirmResize"]), ("resize", [])])
def test_a_cold_migration_is_confirmed_once_and_a_tenants_resize_never(kind, actions):
    nova = Nova(kind)
    migrator = ServerMigrator(nova, cold=False)
    migrator.advance(MOVE)
    migrator.advance(MOVE)
    assert nova.actions == actions


def test_a_confirmation_that_another_came_before_is_no_failure():
    nova = Nova("migration", answer=409)
    ServerMigrator(nova, cold=False).advance(MOVE)
    assert nova.actions == ["confirmResize"]


def test_a_forbidden_confirmation_stops_the_run_without_giving_the_move_up():
    with pytest.raises(Unavailable, match="cannot confirm x"):
        ServerMigrator(Nova("migration", answer=403), cold=False).advance(MOVE)
