import pytest

from tests.deploy.machine import Machine
from tests.support.manual import blocks
from tests.support.rabbitmq import RabbitMQ


@pytest.fixture(scope="session", autouse=True)
def keep_bytecode():
    """Dozens of programs are started, and each would compile all that it imports."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as broker:
        yield broker


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """Billet installed as the manual says, with no extras. It is shared since that is slow."""
    machine = Machine(tmp_path_factory.mktemp("machine"))
    machine.shell(blocks("install", "sh")[0])
    return machine
