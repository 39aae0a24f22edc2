import pytest

from tests.unit.nova.rig import Rig


@pytest.fixture
def rig():
    with Rig() as rig:
        rig.report()
        yield rig
