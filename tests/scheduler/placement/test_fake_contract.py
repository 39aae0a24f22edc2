"""The in-memory Placement keeps the contract. tests/openstack holds the real one to it too."""

import pytest

from tests.support.fake_placement import FakePlacement
from tests.support.placement_contract import PlacementContract


class TestFakePlacement(PlacementContract):
    @pytest.fixture
    def placement(self):
        return FakePlacement()
