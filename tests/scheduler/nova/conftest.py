import pytest

from tests.support.nova_rig import Rig


@pytest.fixture
def rig():
    with Rig() as rig:
        rig.report()
        yield rig
