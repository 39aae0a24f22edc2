import pytest

from tests.openstack.nova.cloud import Cloud


@pytest.fixture(scope="package")
def shared_cloud(tmp_path_factory):
    with Cloud(tmp_path_factory.mktemp("cloud")) as cloud:
        cloud.start()
        yield cloud


@pytest.fixture
def cloud(shared_cloud):
    """The one cloud, with no servers."""
    yield shared_cloud
    shared_cloud.clear()
