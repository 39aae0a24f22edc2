"""The command's frame: bad usage, configuration, help and completion. No scheduler runs."""

import socket
import subprocess
import sys

import pytest

from scheduler.cli.main import COMMANDS
from scheduler.rpc.broker_connection import BrokerConnection
from tests.support.commands import Billet
from tests.support.manual import page


@pytest.fixture
def config(tmp_path):
    """A file that names a broker at a port of our own, where none listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        path = tmp_path / "conf.d" / "billet.conf"
        path.parent.mkdir()
        url = f"rabbit://billet:s3cret@127.0.0.1:{held.getsockname()[1]}/"
        path.write_text(f"[DEFAULT]\ntransport_url = {url}\n")
        yield path


@pytest.fixture
def billet(config):
    return Billet(f"--config-file={config}")


def assert_one_line(done, status, message):
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1), done.err
    assert message in done.err
    assert "s3cret" not in done.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hots list", "try host list"),
        ("claim", "claim confirm, claim list"),
        ("host list --kind tape", "--kind"),
        ("host list '--\x1b[2J'", r"\x1b[2J"),
        ("host list --timeout nan", "--timeout"),
        ("host list -f json -c name", "--column"),
        ("select", "one of the arguments FILE --volume"),
        ("select --volume 1.5", "--volume: expected a whole number"),
        ("select --volume 99999999999", "DISK_GB must be a whole number"),
        ("select --volume 1 --baremetal gold", "not allowed with"),
        ("select --volume 1 --spec FC", "--spec: expected KEY=VALUE"),
        ("select --volume 1 --spec a=1 --spec a=2", "--spec: 'a' is given twice"),
        ("select --volume 1 --count 3 --consumer a", "--count is 3"),
        ("select --volume 1 --count 999999999", "--count must be at most"),
        ("select --compute VCPU", "--compute: expected CLASS=AMOUNT"),
        ("select request.yaml --count 2", "--count cannot be used with a file"),
        ("select no-such.yaml", "no-such.yaml: cannot be read"),
        ("simulate no-such.yaml", "no-such.yaml: cannot be read"),
        ("topology apply no-such.csv", "no-such.csv: cannot be read"),
        ("claim adopt --volume 1", "--consumer and --host are required"),
        ("aggregate set rack1", "nothing to set"),
        ("group create g --policy apart", "--policy"),
        ("host list --config-file no-such.conf", "no-such.conf"),
        ("host list --config-dir no-such.d", "no-such.d"),
    ],
    ids=ascii,
)
def test_bad_usage_is_one_line_and_status_2(billet, line, message):
    assert_one_line(billet(line), 2, message)


def test_a_bad_request_file_is_named_with_its_field(billet, tmp_path):
    path = tmp_path / "request.yaml"
    path.write_text("items: [{consumers: [a], kind: volume, resources: {DISK_GB: big}}]")
    assert_one_line(billet("select", path), 2, "request.yaml: request.items[0].resources.DISK_GB")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[DEFAULT]\nrpc_response_timeout = soon", "rpc_response_timeout"),
        ("[DEFAULT]\ntransport_url = rabit://billet:s3cret@/", "transport_url"),
        ("[DEFAULT]\ns3cret", "more.conf:2"),
        ("[oslo_messaging_rabbit]\nrabbit_quorum_queue = maybe", "rabbit_quorum_queue"),
        ("[upgrade_levels]\nscheduler = 9", "[upgrade_levels] scheduler"),
    ],
)
def test_a_bad_option_is_named(billet, tmp_path, text, message):
    (tmp_path / "more.conf").write_text(text)
    assert_one_line(billet("host list --config-file", tmp_path / "more.conf"), 2, message)


@pytest.mark.parametrize(
    "line",
    [
        "--config-file {file} host list",
        "host list --config-file {file}",
        "status --config-dir {dir}",
    ],
)
def test_an_absent_broker_is_status_3(config, line):
    done = Billet()(line.format(file=config, dir=config.parent))
    assert_one_line(done, 3, "cannot reach the broker at 127.0.0.1:")


def test_a_missing_transport_url_is_pointed_out(tmp_path, monkeypatch):
    def refuse(line):
        raise ConnectionRefusedError("refused")

    monkeypatch.setattr(
        BrokerConnection, "open", refuse
    )  # The machine may run a broker of its own.
    (tmp_path / "empty.conf").touch()
    done = Billet()("host list --config-file", tmp_path / "empty.conf")
    assert_one_line(done, 3, "localhost:5672: refused. No transport_url is set")


def test_every_command_has_help_and_is_in_the_manual(billet):
    listed = billet.ok("help").out
    manual = page("commands")
    for name in COMMANDS:
        assert f"  {name}  " in listed
        assert f"usage: billet {name} " in billet.ok(f"{name} --help").out
        assert f"`{name}" in manual


def test_bash_completes_commands_and_options(billet):
    script = billet.ok("complete").out + (
        # The one function that it needs from the bash-completion package.
        '_get_comp_words_by_ref() { words=("${typed[@]}"); cur=${typed[-1]}; }\n'
        'try() { typed=(billet "$@"); _billet; echo "${COMPREPLY[@]}"; }\n'
        "try topo; try aggregate rem; try select --vol; try host list --config-f"
    )
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split("\n") == ["topology", "remove", "--volume", "--config-file", ""]


def test_a_client_command_is_light_and_says_nothing_but_its_error(config):
    script = (
        "import sys; from scheduler.cli.main import main; status = main()\n"
        "print(status, {'numpy', 'sqlalchemy', 'charset_normalizer'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "host", "list", f"--config-file={config}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("\n")) == ("3 set()\n", 1), done.stderr
