"""A restart reads only the providers that may have changed, and still ends with the truth."""

import datetime
import json
from unittest import mock

import pytest

from scheduler.nova.sync.saved_providers import FILE_NAME, SavedProviders
from scheduler.rest.placement_client import Placement
from tests.support.nova_builders import spec_obj

HOSTS = {"uuid-a", "uuid-b", "uuid-c"}


@pytest.fixture
def server(cloud):
    """A server on host a, in a cloud whose front end has then been stopped."""
    cloud.add_host("a")
    server, _ = cloud.boot(spec_obj())
    cloud.finish_build(server, "a")
    for name in "bc":
        cloud.add_host(name)
    cloud.read()
    cloud.sync.stop()
    return server


def read_by_start(cloud):
    """Start the front end. Returns the providers that it read one by one."""
    with mock.patch.object(Placement, "read", autospec=True, side_effect=Placement.read) as read:
        cloud.start()
    return {call.args[1] for call in read.call_args_list}


def used(cloud, host):
    return cloud.sync.fleet.nodes[host].tree.totals()


def test_only_the_providers_with_a_new_generation_are_read(cloud, server):
    before = cloud.sync.fleet.nodes["a"].tree
    other = cloud.placement.take("uuid-b", {"VCPU": 3})

    assert read_by_start(cloud) == {"uuid-b"}
    assert cloud.sync.fleet.nodes["a"].tree == before
    assert used(cloud, "b") == {other: {"VCPU": 3}}


def test_a_server_that_was_deleted_meanwhile_is_found_by_the_time_of_the_save(cloud, server):
    saved_at = cloud.nova.aggregates()[1]
    cloud.placement.call("DELETE", f"/allocations/{server}")  # This changes no generation.
    cloud.servers[server] = None
    cloud.nova.aggregates.return_value = [], saved_at + datetime.timedelta(hours=1)
    cloud.nova.changed_servers.side_effect = lambda since: {server} if since <= saved_at else set()

    cloud.start()
    cloud.read()

    assert used(cloud, "a") == {}
    assert cloud.scheduler.claim(server) is None


def test_an_allocation_with_no_claim_is_read_again(cloud, server):
    cloud.placement.call("DELETE", f"/allocations/{server}")
    del cloud.servers[server]  # Nova lists no change, as for a migration's allocation.
    cloud.scheduler.release([server])

    cloud.start()
    cloud.read()

    assert used(cloud, "a") == {}


def with_heading(**fields):
    def rewrite(text):
        heading, rest = text.split("\n", 1)
        return f"{json.dumps(json.loads(heading) | fields)}\n{rest}"

    return rewrite


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-20],
        lambda text: text + "7\n",
        with_heading(version=0),
        with_heading(since="2020-01-01T00:00:00+00:00"),
    ],
    ids=["empty", "cut short", "foreign line", "other version", "old"],
)
def test_a_file_that_cannot_be_trusted_is_passed_over(cloud, server, tmp_path, caplog, damage):
    path = tmp_path / FILE_NAME
    path.write_text(damage(path.read_text()))

    assert read_by_start(cloud) == HOSTS
    assert f"Reading every provider, since {path} cannot be used" in caplog.text


def test_a_folder_that_cannot_be_written_is_only_logged(cloud, server, tmp_path, caplog):
    saved = SavedProviders(tmp_path / "missing")
    saved.note(SavedProviders(tmp_path).load())
    saved.stop()
    assert "for a quick restart failed" in caplog.text
