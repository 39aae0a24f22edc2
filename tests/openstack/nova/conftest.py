import pytest

from tests.openstack.nova.cloud import Cloud


def pytest_itemcollected(item):
    # Whichever test runs first also waits for the cloud to start.
    item.add_marker(pytest.mark.timeout(900))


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
