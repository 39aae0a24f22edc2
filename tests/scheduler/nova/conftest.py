import pytest

from tests.support.nova_in_memory import InMemoryCloud
from tests.support.nova_rig import Rig


@pytest.fixture
def rig():
    with Rig() as rig:
        rig.report()
        yield rig


@pytest.fixture
def cloud(tmp_path):
    with InMemoryCloud(tmp_path) as cloud:
        yield cloud
