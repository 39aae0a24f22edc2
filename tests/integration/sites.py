"""A deployment with a small fleet, and shorthand for what the tests ask of it."""

import oslo_messaging

from tests.support.daemons import Deployment
from tests.support.fleet import Fleet, volumes

BIG, SMALL = "storage@disks#big", "storage@disks#small"


class Site(Deployment):
    def storage(self):
        """Start an agent with the pools BIG, of 200 GB, and SMALL, of 100."""
        fleet = Fleet(self.directory, {BIG: 200, SMALL: 100})
        return self.volume_agent("storage", fleet.volume_agent_options("storage@disks"))

    def serving(self, name="scheduler", options=None, **more):
        """Start a scheduler, and return it and its client once it has heard of both pools."""
        scheduler = self.scheduler(name, options, **more)
        client = self.bare_client(name, timeout=60)
        self.wait_until_ready(client, hosts=2)
        return scheduler, client

    def answer(self, client, consumer, size=10, besides=()):
        """Repeat ``select`` until a scheduler answers with something not in ``besides``."""
        client = client.prepare(timeout=2, retry=0)

        def answered():
            outcome = select(client, consumer, size)
            return outcome not in besides and outcome

        what = f"an answer for {consumer} besides {besides}"
        return self.wait_until(answered, what, ignoring=oslo_messaging.MessagingException)


def select(client, consumer, size=10):
    """The pool chosen for a volume, or else the error's class, or a refusal's code."""
    request = {"items": [volumes([consumer], size)]}
    try:
        return client.call({}, "select_destinations", request=request)[0]["host"]
    except oslo_messaging.RemoteError as error:
        return error.value.partition(":")[0] if error.exc_type == "NoValidHost" else error.exc_type


def claims(client):
    return {claim["consumer"]: claim["host"] for claim in client.call({}, "get_claims")}


def hosts_up(client):
    return {host["name"]: host["up"] for host in client.call({}, "get_hosts")}
