"""Signals, and options that change while a scheduler runs."""

import json
import re
import signal

from tests.integration.sites import BIG, SMALL, hosts_up, select
from tests.support.fleet import volumes

STACK = {"capacity_weight_multiplier": -1}


def favourite(client):
    explanation = client.call({}, "explain", request={"items": [volumes(["probe"], 10)]})
    return explanation["items"][0]["ranking"][0]["host"]


def test_sigterm_stops_each_daemon_cleanly(either_site):
    site = either_site
    site.storage()
    scheduler, _ = site.serving()
    site.ask_to_report(site.baremetal_agent())

    # The scheduler goes last, since an agent rightly complains when nobody is listening.
    for daemon in sorted(site.daemons, key=lambda daemon: daemon is scheduler):
        assert daemon.stop(signal.SIGTERM) == 0
        # py-amqp warns whenever oslo.messaging deletes a fanout queue that it is consuming.
        assert not re.findall("Traceback|ERROR|WARNING (?!amqp)|Warning", daemon.log())


def test_sighup_rereads_options_and_keeps_what_was_reported(either_site):
    site = either_site
    agent = site.storage()
    scheduler, client = site.serving()
    agent.send_signal(signal.SIGHUP)
    site.ask_to_report(agent)
    assert agent.stop() == 0  # a scheduler that lost its memory now stays ignorant
    assert favourite(client) == BIG

    scheduler.configure({"filter_scheduler": STACK})
    scheduler.send_signal(signal.SIGHUP)

    site.wait_until(lambda: favourite(client) == SMALL, "the new multiplier to apply")
    assert hosts_up(client) == {BIG: True, SMALL: True}
    assert select(client, "stacked") == SMALL


def test_a_json_file_changes_options_and_a_broken_one_changes_none(site, tmp_path):
    path = tmp_path / "options.json"
    path.write_text("{}")
    site.storage()
    scheduler, client = site.serving(options={"DEFAULT": {"scheduler_json_config_location": path}})
    assert favourite(client) == BIG

    path.write_text(json.dumps(STACK))
    site.wait_until(lambda: favourite(client) == SMALL, "the file to apply")

    before = len(scheduler.log())
    path.write_text('{"capacity_weight_multiplier": ')
    site.wait_until(
        lambda: any(
            path.name in line and " INFO " not in line
            for line in scheduler.log()[before:].splitlines()
        ),
        "a complaint about the file",
    )
    assert favourite(client) == SMALL

    path.write_text("{}")
    site.wait_until(lambda: favourite(client) == BIG, "the mended file to apply")
