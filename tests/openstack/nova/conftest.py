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


@pytest.fixture(scope="package")
def shared_cinder(shared_cloud):
    with shared_cloud.cinder as cinder:
        yield cinder


@pytest.fixture
def cinder(shared_cinder, cloud):
    """That cloud's Cinder, with no volumes."""
    yield shared_cinder
    cloud.delete_servers()
    shared_cinder.delete_volumes()
