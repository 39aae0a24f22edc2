import os

import pytest

from tests.support.rabbitmq import RabbitMQ


@pytest.fixture(scope="session")
def seed():
    return os.environ.get("BILLET_CHAOS_SEED") or "1"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as broker:
        yield broker
