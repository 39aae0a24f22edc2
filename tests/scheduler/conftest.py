import pytest

from tests.support.simulated import Simulated


@pytest.fixture
def cloud():
    return Simulated()
