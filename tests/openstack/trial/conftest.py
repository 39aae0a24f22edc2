import pytest

from tests.openstack.trial.cloud import TrialCloud


@pytest.fixture(scope="package")
def shared_cloud(tmp_path_factory):
    with TrialCloud(tmp_path_factory.mktemp("trial")) as cloud:
        cloud.start()
        yield cloud


@pytest.fixture
def cloud(shared_cloud):
    """The one cloud, with no servers."""
    yield shared_cloud
    shared_cloud.delete_servers()
    shared_cloud.delete_flavors()
