"""Real Placement keeps the contract that `make test` holds the in-memory one to."""

import pytest

from tests.support.openstack.peers import major_version
from tests.support.placement_contract import PlacementContract


class TestRealPlacement(PlacementContract):
    @pytest.fixture(autouse=True)
    def with_billets_role(self, placement, monkeypatch):
        """Billet's user has the service role, without which even an admin may not reshape."""
        monkeypatch.setitem(placement.headers, "X-Roles", "service")

    @pytest.fixture(autouse=True)
    def with_its_release(self, placement):
        placement.is_before_2025_2 = major_version("openstack_placement") <= 13
