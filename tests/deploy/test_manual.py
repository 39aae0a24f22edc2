"""The operator's pages: their commands are run, and their options and messages looked up."""

import contextlib
import importlib.metadata
import re

from tests.deploy.tools import BIN, INSTALLS, program, run
from tests.support.manual import ROOT, blocks, page
from tests.support.processes import free_port
from tests.support.rabbitmq import RabbitMQ

pytestmark = INSTALLS
PAGES = ["install", "configuration", "devstack", "ledger", "monitoring", "troubleshooting"]


def test_from_a_clone_to_a_monitored_scheduler_and_through_an_upgrade(machine, tmp_path):
    program("curl", "curl")
    _, configure, start, check, upgrade = blocks("install", "sh")
    with RabbitMQ(tmp_path, vhosts=0) as broker, contextlib.ExitStack() as running:
        machine.ports = {5672: broker.port, 9786: free_port()}
        machine.shell(configure)
        broker.ctl("delete_user", "billet")
        for arguments in machine.asked_of("rabbitmqctl"):
            broker.ctl(*arguments)
        _broker, tuning = blocks("configuration", "ini")
        [overrides] = blocks("configuration", "json")
        (machine.root / "etc/billet/tuning.json").write_text(overrides)
        with open(machine.root / "etc/billet/billet.conf", "a") as conf:
            conf.write(f"bind_port = {machine.ports[9786]}\n{machine.local(tuning)}")

        machine.shell(start)
        _, (_, _, *names) = machine.asked_of("systemctl")
        units = {name: running.enter_context(machine.unit(name)) for name in names}
        for unit in units.values():
            unit.wait_until_ready()
        assert '"healthy": true' in machine.shell(check)
        assert "'host_subset_size': 3" in units["billet-scheduler"].log()

        asked, audited = blocks("troubleshooting", "sh")
        assert "CUSTOM_RAID" in machine.shell(asked)
        machine.shell(audited)
        machine.shell("".join(blocks("configuration", "sh")))
        assert "transport_url" in (machine.clone / "full.conf.sample").read_text()

        for unit in units.values():
            assert not re.search("Traceback| ERROR |Warning", unit.log()), unit.log()

        assert machine.shell(upgrade).count("Result: Success") == 3
        [(_, name)] = machine.asked_of("systemctl")
        assert units[name].stop() == 0
        units[name].start().wait_until_ready()
        assert "trial" in machine.shell("billet why trial")
        assert '"healthy": true' in machine.shell(check)


def test_every_configuration_shown_is_valid(tmp_path):
    shown = tmp_path / "shown.conf"
    shown.write_text("".join(block for name in PAGES for block in blocks(name, "ini")))
    assert "[monitoring]" in shown.read_text()
    rules = ROOT / "etc/config-validator.conf"
    run(BIN / "oslo-config-validator", "--config-file", rules, "--input-file", shown)


def test_the_defaults_shown_are_the_real_ones():
    real = {
        (getattr(group, "name", group) or "DEFAULT", opt.dest): str(opt.default)
        for entry in importlib.metadata.entry_points(group="oslo.config.opts")
        if entry.name.startswith("billet.")
        for group, opts in entry.load()()
        for opt in opts
    }
    text = page("configuration") + page("monitoring")
    rows = re.findall(r"^\| `\[(\w+)\] (\w+)` \| `(.*?)` \|", text, re.MULTILINE)
    assert len(rows) > 10
    assert [row for row in rows if real.get(row[:2]) != row[2]] == []


def test_the_messages_quoted_are_in_the_source():
    source = "".join(path.read_text() for path in ROOT.glob("scheduler/**/*.py"))
    quoted = re.findall(r'"([^"\n]+)"', page("troubleshooting"))
    assert quoted
    assert [message for message in quoted if message not in source] == []
