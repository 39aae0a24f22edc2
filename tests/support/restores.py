"""A scheduler with ten equal volumes' room, for tests that change the ledger under it."""

import contextlib

import pytest

from scheduler.ledger.opening import open_url
from scheduler.model.errors import Unavailable
from scheduler.monitoring.health import Health
from scheduler.simulate import Simulation


class Running(contextlib.AbstractContextManager):
    def __init__(self, url):
        self.ledger = open_url(url)
        self.manager = Simulation(ledger=self.ledger).manager
        pool = {"pool_name": "p", "total_capacity_gb": 100, "free_capacity_gb": 100}
        self.manager.report("volume", "a@lvm", {"pools": [pool]})

    def __exit__(self, *_):
        self.ledger.close()

    def claim(self, *consumers):
        for consumer in consumers:
            item = {"kind": "volume", "consumers": [consumer], "resources": {"DISK_GB": 10}}
            self.manager.call("select_destinations", {"request": {"items": [item]}})

    def claims(self):
        return self.manager.read(lambda state: set(state.claims))

    def problem(self):
        health = Health(self.manager)
        health.probe()
        return health.problems()["ledger"]

    def assert_unavailable(self):
        with pytest.raises(Unavailable):
            self.claim("refused")
        with pytest.raises(Unavailable):
            self.manager.call("get_status", {})
        assert self.problem()


def stored_claims(url):
    """What a scheduler that started now would hold."""
    with contextlib.closing(open_url(url)) as ledger:
        return {row.key for row in ledger.snapshot()[1] if row.table == "claims"}
