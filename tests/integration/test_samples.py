"""The three daemons, run from the sample files, through each kind of caller."""

import json

import pytest
from oslo_context.context import RequestContext, generate_request_id

from scheduler.client import NoValidHost, SchedulerClient
from tests.support.daemons import Deployment
from tests.support.fleet import servers, volumes

FAST, BULK = "storage@san#fast", "storage@san#bulk"
FIBRE = {"storage_protocol": "FC"}
HOSTS = 7


@pytest.fixture(scope="module", params=["threading", "eventlet"])
def samples(request, broker, tmp_path_factory):
    """Agents, and then a scheduler that hears of them only by asking them to report."""
    directory = tmp_path_factory.mktemp(request.param)
    with Deployment(directory, broker.fresh_url(), concurrency=request.param) as site:
        hourly = {"DEFAULT": {"report_interval": 3600}}
        for agent in [site.volume_agent(options=hourly), site.baremetal_agent(options=hourly)]:
            site.ask_to_report(agent)
        site.scheduler()
        site.wait_until_ready(site.bare_client(), HOSTS)
        yield site


def test_the_client_places_a_server_with_its_volume(samples):
    items = [servers(["db"], traits=["CUSTOM_RAID"]), volumes(["db-data"], 500, extra_specs=FIBRE)]
    with SchedulerClient(samples.conf()) as client:
        server, volume = client.select_destinations({"items": items})
        assert server["host"] in ("node-1", "node-2")
        assert volume["host"] == FAST

        client.confirm_claims(["db", "db-data"])
        claims = client.get_claims(consumers=["db", "db-data"])
        assert [claim["state"] for claim in claims] == ["confirmed", "confirmed"]


def test_a_refusal_is_explained_to_the_caller_and_logged_with_its_request_ids(samples):
    context = RequestContext(
        global_request_id=generate_request_id(), auth_token="not-for-logs", overwrite=False
    )
    request = {"items": [volumes(["huge"], 1900, extra_specs=FIBRE)]}
    with SchedulerClient(samples.conf()) as client, pytest.raises(NoValidHost) as refusal:
        client.with_context(context).select_destinations(request)

    assert refusal.value.code == "no_capacity"
    assert FAST in str(refusal.value)
    assert sum(refusal.value.explanation["items"][0]["rejected"].values()) == 2
    log = samples.daemons[-1].log()
    (line,) = (line for line in log.splitlines() if "no_capacity" in line)
    assert context.request_id in line
    assert context.global_request_id in line
    assert context.auth_token not in log


def test_a_bare_client_with_an_empty_context_places_and_releases(samples):
    client = samples.bare_client()
    request = {"items": [volumes(["archive"], 5000)]}

    (selection,) = client.call({}, "select_destinations", request=request)
    assert (selection["consumer"], selection["host"]) == ("archive", BULK)

    client.call({}, "release_claims", consumers=["archive"])
    assert client.call({}, "get_claims", consumers=["archive"]) == []


def test_the_command_lists_the_hosts(samples):
    done = samples.billet("host", "list", "-f", "json")
    assert (done.returncode, done.stderr) == (0, "")
    assert len(json.loads(done.stdout)) == HOSTS
