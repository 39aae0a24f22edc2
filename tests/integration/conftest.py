import pytest

from tests.integration.sites import Site
from tests.support.rabbitmq import RabbitMQ


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq"), vhosts=32) as broker:
        yield broker


@pytest.fixture
def site(broker, tmp_path):
    with Site(tmp_path, broker.fresh_url()) as site:
        yield site


@pytest.fixture(params=["threading", "eventlet"])
def either_site(request, broker, tmp_path):
    with Site(tmp_path, broker.fresh_url(), concurrency=request.param) as site:
        yield site
