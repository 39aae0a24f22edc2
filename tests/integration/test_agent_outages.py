"""The agents alone on RabbitMQ, while it comes and goes."""

import datetime

import pytest

from tests.support.agents import listening
from tests.support.daemons import Deployment
from tests.support.rabbitmq import RabbitMQ

FAILED = "failed: the broker did not take it"


def sent_at(report):
    return datetime.datetime.fromisoformat(report["timestamp"])


@pytest.mark.parametrize("concurrency", ["threading", "eventlet"])
def test_agents_outlast_the_broker(tmp_path, concurrency):
    with (
        RabbitMQ(tmp_path / "rabbitmq", vhosts=0) as broker,
        Deployment(tmp_path, broker.url, concurrency=concurrency) as site,
    ):
        broker.stop()
        storage = site.volume_agent()
        # It reports only when asked, so it must have begun to listen once the broker came.
        metal = site.baremetal_agent(options={"DEFAULT": {"report_interval": 3600}})
        storage.wait_for_log(FAILED)
        metal.wait_for_log(FAILED)

        for _ in ("first start", "restart"):
            back = datetime.datetime.now(datetime.timezone.utc)
            broker.start()
            with listening(site.conf()) as (reports, ask):
                heard = {}

                def hear_both(reports=reports, ask=ask, heard=heard, back=back):
                    ask()
                    while not reports.empty():
                        report = reports.get()
                        heard[report["host"]] = sent_at(report) > back
                    return heard == {"storage@san": True, "metal": True}

                site.wait_until(hear_both, "new reports from both agents", interval=0.5)
            broker.kill()

        for agent in (storage, metal):
            assert agent.stop() == 0
            assert broker.password not in agent.log()


def test_a_refused_password_is_logged_without_it(broker, tmp_path):
    with Deployment(tmp_path, broker.fresh_url().replace(broker.password, "hunter2")) as site:
        agent = site.baremetal_agent()
        agent.wait_for_log(FAILED)
        assert agent.stop() == 0
        assert "ACCESS_REFUSED" in agent.log()
        assert "hunter2" not in agent.log()
        assert "Traceback" not in agent.log()
