"""The queues on which Nova's shadow hears its copies, on a real broker."""

import threading

import oslo_messaging
from oslo_config import cfg

from scheduler.common.faults import HealthCheck
from scheduler.nova.shadow import listener
from scheduler.rpc import transport
from tests.support.processes import PATIENCE, wait_until

MOST = listener.QUEUE_LIMITS["x-max-length"]
SENT = MOST + 100


class NovasScheduler:
    def __init__(self):
        self.numbers = []

    def select_destinations(self, context, number):
        self.numbers.append(number)


def test_a_stalled_shadow_keeps_only_the_newest_copies_and_holds_up_no_call(broker):
    novas = transport.connect(cfg.ConfigOpts(), broker.fresh_url())
    target = oslo_messaging.Target(exchange="nova", topic="scheduler", server="one")
    real, heard, resume = NovasScheduler(), [], threading.Event()

    def take(message):
        assert resume.wait(3 * PATIENCE)
        heard.append(message.arguments["number"])

    server = oslo_messaging.get_rpc_server(novas, target, [real])
    shadow = listener.CopyListener(novas, "nova", "shadow", take, HealthCheck("nova"))
    client = oslo_messaging.get_rpc_client(novas, target(server=None))
    server.start()
    shadow.start()
    try:
        assert shadow.listening.wait(PATIENCE)
        for number in range(SENT):
            client.cast({}, "select_destinations", number=number)
        wait_until(lambda: len(real.numbers) == SENT, "the real scheduler to get every message")
        resume.set()
        wait_until(lambda: SENT - 1 in heard, "the shadow to catch up")
    finally:
        resume.set()
        shadow.stop()
        server.stop()
        server.wait()
        novas.cleanup()

    # The first few were delivered before it stalled.
    assert heard[-MOST:] == list(range(SENT - MOST, SENT))
    assert len(heard) < SENT - 50
