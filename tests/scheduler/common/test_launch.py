"""Exit statuses and signals, with a small service in a process of its own."""

import signal
import socket
import sys
import uuid

import pytest
from oslo_config import cfg

from scheduler.common import conf_check
from scheduler.model.errors import BadInput
from scheduler.rpc.transport import EMBEDDED_URL
from tests.support.agents import configured
from tests.support.daemons import BIN
from tests.support.processes import PATIENCE, Process

DAEMON = """
from scheduler.common import concurrency
concurrency.start()
import sys, threading
from oslo_config import cfg
from oslo_service import service
from scheduler.common import launch
from scheduler.model.errors import BilletError

class Counter(service.ServiceBase):
    def __init__(self, conf):
        self.conf, self.resets, self.ended = conf, 0, threading.Event()
    def start(self):
        if self.conf.host == "stuck":
            launch.STOP_SECONDS = 0.1
        print("serving", flush=True)
    def reset(self):
        self.resets += 1
        print(f"reset {self.resets}, interval {self.conf.report_interval}", flush=True)
        if self.conf.host == "doomed":
            self.ended.set()
    def wait(self):
        self.ended.wait()
        raise BilletError("the ledger is not ours")
    def stop(self):
        print("stopping", flush=True)
        if self.conf.host == "stuck":
            threading.Event().wait()
        self.ended.set()

sys.exit(launch.run("counter", sys.argv[1:], lambda conf: None, Counter))
"""
both_runtimes = pytest.mark.parametrize("runtime", ["threading", "eventlet"])


def daemon(directory, runtime, options):
    (directory / "a.conf").write_text(f"[DEFAULT]\n{options}")
    command = [sys.executable, "-c", DAEMON, "--config-file", "a.conf"]
    return Process("counter", command, directory, env={"BILLET_CONCURRENCY": runtime})


@both_runtimes
def test_sighup_keeps_memory_and_survives_broken_files(tmp_path, runtime):
    with daemon(tmp_path, runtime, "host = stuck\nreport_interval = 7") as process:
        process.wait_for_log("serving")
        edits = [("report_interval = 0", 7), ("password hunter2", 7), ("report_interval = 3", 3)]
        for count, (line, interval) in enumerate(edits, 1):
            (tmp_path / "a.conf").write_text(f"[DEFAULT]\n{line}")
            process.send_signal(signal.SIGHUP)
            process.wait_for_log(f"reset {count}, interval {interval}")
        assert "[DEFAULT] report_interval is not valid" in process.log()
        assert "a.conf:2" in process.log()
        assert "hunter2" not in process.log()

        assert process.stop() == 0  # although its stop() never returns
        assert "Still stopping" in process.log()


@both_runtimes
def test_a_service_can_end_the_process(tmp_path, runtime):
    with daemon(tmp_path, runtime, "host = doomed") as process:
        process.wait_for_log("serving")
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 1
        assert "counter: the ledger is not ours\nstopping" in process.log()
        assert "Traceback" not in process.log()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("transport_url = rabbit://u:pa$sword@127.0.0.1/", "write $$ for a plain $"),
        ("[oslo_messaging_rabbit]\nrabbit_qos_prefetch_count = x", "count is not valid"),
        ("debug = maybe", "--debug"),
    ],
)
def test_a_bad_option_is_one_line_and_status_2(tmp_path, option, message):
    text = f"[baremetal]\nnodes_file = a\n[DEFAULT]\ntransport_url = {EMBEDDED_URL}\n{option}"
    (tmp_path / "a.conf").write_text(text)
    command = [BIN / "billet-baremetal-agent", "--config-file=a.conf"]
    with Process("agent", command, tmp_path) as process:
        assert process.wait() == 2
        [line] = process.log().splitlines()
        assert message in line
        assert "sword" not in line


def test_a_secret_value_is_not_repeated(tmp_path):
    def register(conf):
        conf.register_opt(cfg.IntOpt("pin", secret=True), "door")

    with pytest.raises(BadInput, match=r"^\[door\] pin is not valid$"):
        conf_check.check(configured(tmp_path, register, "[door]\npin = hunter2"))


def test_messages_lose_the_passwords_in_urls():
    error = ValueError("cannot reach rabbit://u:p@ss@a:1,u:p@b:1/\nnow")
    assert conf_check.safe_message(error) == "cannot reach rabbit://***@b:1/\\nnow"


@both_runtimes
def test_systemd_is_told_of_the_start_and_sigint_skips_the_stop(tmp_path, runtime, monkeypatch):
    name = uuid.uuid4().hex
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(PATIENCE)
        with daemon(tmp_path, runtime, "") as process:
            assert systemd.recv(100) == b"READY=1"
            assert "serving" in process.log()
            process.send_signal(signal.SIGINT)
            assert process.wait() == 1
            assert "stopping" not in process.log()
