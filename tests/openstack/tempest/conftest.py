import pytest

from tests.openstack.tempest.cloud import Cloud


def pytest_itemcollected(item):
    # Whichever test runs first also waits for the cloud to start.
    item.add_marker(pytest.mark.timeout(1500))


@pytest.fixture(scope="package")
def switched_cloud(tmp_path_factory):
    """The server and the volume that it had before the switch are adopted, and then deleted."""
    with Cloud(tmp_path_factory.mktemp("cloud")) as cloud:
        cloud.start()
        server = cloud.boot()
        body = {"volume": {"size": 1}}
        volume = cloud.cinder.call("POST", "/v3/volumes", body, cloud.tenant)["volume"]
        volume = cloud.cinder.settled(volume["id"])
        assert (server["status"], volume["status"]) == ("ACTIVE", "available")

        cloud.switch_over()
        for consumer, host in [(server["id"], server["host"]), (volume["id"], volume["pool"])]:
            claim = cloud.wait(lambda name=consumer: cloud.claim(name), "an adoption")
            assert claim["host"] == host
        cloud.clear()
        yield cloud


@pytest.fixture
def cloud(switched_cloud):
    yield switched_cloud
    switched_cloud.clear()
