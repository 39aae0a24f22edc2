"""The options in force, and what ``billet status`` says of the files that they come from."""

import json

import pytest

from scheduler import options
from scheduler.cli.base import ClientCommand
from scheduler.common import conf, launch
from scheduler.model.errors import BadInput
from scheduler.rpc.transport import EMBEDDED_URL
from scheduler.service import SchedulerService
from tests.support.commands import Billet
from tests.support.simulated import Client

CONFIG = f"""
[DEFAULT]
transport_url = {EMBEDDED_URL}
host = one
state_path = .
scheduler_json_config_location = tuning.json
[scheduler]
claim_ttl = 70
"""
ARGV = ["--config-file=billet.conf"]


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "billet.conf").write_text(CONFIG)
    (tmp_path / "tuning.json").write_text('{"host_subset_size": 3}')
    service = SchedulerService(conf.load(ARGV, options.register_opts))
    monkeypatch.setattr(ClientCommand, "client", Client(service))
    yield service
    service.stop()


def faults(service):
    service.reset()
    return [fix for fix in Billet().json("status")["summary"]["to_fix"] if fix.startswith("On one")]


def test_each_option_has_its_value_and_source(service, tmp_path):
    shown = Billet().ok("option list claim_ttl host_subset_size history_max_count -f value")
    assert shown.lines == [
        "filter_scheduler host_subset_size tuning.json 3",
        f"scheduler claim_ttl {tmp_path}/billet.conf 70",
        "scheduler history_max_count default 100000",
    ]
    assert "history_max_count" not in Billet().ok("option list --changed").out
    assert "did you mean 'claim_ttl'" in Billet()("option list claim_tll").err


def test_no_password_is_shown(service):
    service._conf.set_override("transport_url", "rabbit://me:hunter2@mq/")
    service._conf.set_override("connection", "mysql://me:hunter2@db/billet", "database")
    shown = json.dumps(Billet().json("option list"))
    assert "mysql://***@db/billet" in shown
    assert "hunter2" not in shown


def test_a_broken_file_of_overrides_is_something_to_fix_until_it_is_mended(service, tmp_path):
    (tmp_path / "tuning.json").write_text('{"host_subset_sise": 4}')
    [fault] = faults(service)
    assert "tuning.json: there is no option 'host_subset_sise'" in fault
    assert Billet().ok("option list host_subset_size -f value -c value").lines == ["3"]
    (tmp_path / "tuning.json").write_text("{}")
    assert faults(service) == []


def test_so_are_a_broken_configuration_and_a_slip_in_it(service, tmp_path):
    def reload(more):
        (tmp_path / "billet.conf").write_text(CONFIG + more)
        launch._reread("billet-scheduler", service._conf, ARGV, service)

    with pytest.raises(BadInput):
        reload("history_max_age = soon")
    assert "[scheduler] history_max_age is not valid" in faults(service)[0]
    reload("report_interval = 5")
    [fault] = faults(service)
    assert "[scheduler] 'report_interval' is ignored: it belongs in [DEFAULT]" in fault
    reload("")
    assert faults(service) == []
