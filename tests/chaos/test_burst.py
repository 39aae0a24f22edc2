"""With room for 10 volumes, three schedulers accept exactly 10, however reports fall."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.chaos.history import OK, History
from tests.support.daemons import Deployment
from tests.support.fleet import Fleet, volumes
from tests.support.ledger_servers import SERVERS

POOL = "north@disks#pool"


@pytest.mark.parametrize("kind", SERVERS)
def test_exactly_ten_of_a_burst_are_accepted(kind, broker, tmp_path):
    with (
        SERVERS[kind]() as database,
        Deployment(
            tmp_path, broker.fresh_url(), {"database": {"connection": database.url}}
        ) as site,
    ):
        site.volume_agent("north", Fleet(tmp_path, {POOL: 100}).volume_agent_options("north@disks"))
        clients = [site.bare_client(site.scheduler(f"scheduler-{n}").name) for n in range(3)]
        for client in clients:
            site.wait_until_ready(client, hosts=1)
        agents = site.bare_client(topic="billet-agent", version="1.2", fanout=True)
        history = History()

        def ask(number):
            # Nothing is built, so each report says that the pool is empty.
            agents.cast({}, "publish_service_capabilities")
            request = {"items": [volumes([f"volume-{number}"], 10)]}
            return history.call(clients[number % 3], "select_destinations", request=request)

        with ThreadPoolExecutor(16) as callers:
            outcomes = Counter(call.outcome for call in callers.map(ask, range(120)))

        assert outcomes == {OK: 10, "NoValidHost": 110}
        assert [len(client.call({}, "get_claims")) for client in clients] == [10, 10, 10]
