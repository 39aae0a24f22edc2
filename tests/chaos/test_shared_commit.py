"""A selection that waits with others on a busy scheduler sees what another scheduler has done.

Each round aims at a race that it may miss. A correct scheduler passes however the calls fall.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.ledger_rows import claim_documents
from tests.support.daemons import Deployment
from tests.support.fleet import Fleet, volumes

ROUNDS = 10
BATCH = [f"batch-{number}" for number in range(1000)]


def select(client, consumers):
    return client.call({}, "select_destinations", request={"items": [volumes(consumers, 1)]})


def test_a_consumer_released_elsewhere_is_claimed_again(broker, tmp_path):
    ledger_url = f"sqlite:///{tmp_path}/ledger.sqlite"
    options = {"database": {"connection": ledger_url}}
    with Deployment(tmp_path, broker.fresh_url(), options) as site:
        fleet = Fleet(tmp_path, {"north@disks#pool": 10_000})
        site.volume_agent("north", fleet.volume_agent_options("north@disks"))
        busy, other = (site.bare_client(site.scheduler(name).name) for name in ("busy", "other"))
        for client in busy, other:
            site.wait_until_ready(client, hosts=1)
        consumers = [f"volume-{number}" for number in range(ROUNDS)]
        select(busy, ["repeated", *consumers])

        with ThreadPoolExecutor(1) as thread:
            for consumer in consumers:
                # A scheduler that has just applied another's entry reads before it decides.
                other.call({}, "release_claims", consumers=BATCH)
                busy.call({}, "get_claims", consumers=[consumer])
                select(other, BATCH)
                # This repeat writes nothing, so no commit checks what is read on its behalf.
                repeat = thread.submit(select, busy, ["repeated"])
                time.sleep(0.003)  # The release should come just after that read.
                other.call({}, "release_claims", consumers=[consumer])
                select(busy, [consumer])
                repeat.result()

        claims = claim_documents(ledger_url)
        lost = [consumer for consumer in consumers if consumer not in claims]
        assert not lost, f"{len(lost)} of {ROUNDS} grants have no claim"
