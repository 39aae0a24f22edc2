"""The client against scripted schedulers on the embedded transport, and absent brokers."""

import contextlib
import inspect
import socket
import subprocess
import sys
import threading

import oslo_messaging
import pytest
from oslo_config import cfg
from oslo_context import context

from scheduler import client
from scheduler.client import SchedulerClient
from scheduler.rpc import api, broker_connection, transport

# An answer that is withheld until the test ends.
SILENCE = object()
BRIEF = 0.3  # A timeout for tests that retry until an answer beats it.


def new_conf():
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[], default_config_dirs=[], use_env=False)
    return conf


class Script:
    """Stands in for a scheduler: answers each call with the next of ``answers``."""

    def __init__(self, version):
        self.target = oslo_messaging.Target(version=version)
        self.answers, self.calls, self.contexts = [], [], []
        self.received = threading.Event()
        self.ended = threading.Event()
        for method in api.METHOD_VERSIONS:
            setattr(self, method, lambda ctxt, _m=method, **args: self._answer(ctxt, _m, args))

    @oslo_messaging.expected_exceptions(client.BilletError)
    def _answer(self, ctxt, method, arguments):
        self.calls.append((method, arguments))
        self.contexts.append(ctxt)
        self.received.set()
        answer = self.answers.pop(0) if self.answers else None
        if answer is SILENCE:
            self.ended.wait()
        elif isinstance(answer, Exception):
            raise answer
        else:
            return answer
        return None


@pytest.fixture
def serve(request, monkeypatch):
    """Start a script, and return it with a client."""
    # A topic of its own, so that no test receives what another left in the embedded broker.
    monkeypatch.setattr(api, "SCHEDULER_TOPIC", f"billet-{request.node.name}")
    with contextlib.ExitStack() as stack:

        def start(*answers, version=api.SCHEDULER_VERSION, conf=None, **options):
            script = Script(version)
            script.answers += answers
            connection = transport.connect(new_conf(), transport.EMBEDDED_URL)
            target = oslo_messaging.Target(api.EXCHANGE, api.SCHEDULER_TOPIC, server="script")
            server = oslo_messaging.get_rpc_server(connection, target, [script])
            server.start()
            # Its idle workers take a second to end, which no test need wait for.
            winding_down = threading.Thread(target=server.wait)
            for step in (winding_down.start, server.stop, script.ended.set):
                stack.callback(step)
            made = SchedulerClient(conf or new_conf(), transport.EMBEDDED_URL, **options)
            return script, stack.enter_context(made)

        yield start


def test_every_rpc_method_has_a_client_method_that_sends_all_of_its_arguments(serve):
    script, scheduler = serve()
    for method in api.METHOD_VERSIONS:
        arguments = {
            name: name for name in inspect.signature(getattr(scheduler, method)).parameters
        }
        script.received.clear()
        getattr(scheduler, method)(**arguments)
        assert script.received.wait(60)
        assert script.calls.pop() == (method, arguments)


CALLS_WITH_AN_ITEM = {
    "move_claim": lambda scheduler, item: scheduler.move_claim("v", item=item),
    "adopt_claims": lambda scheduler, item: scheduler.adopt_claims([{}, item]),
}


@pytest.mark.parametrize("method", CALLS_WITH_AN_ITEM)
@pytest.mark.parametrize("older", [{"version": "1.0"}, {"version": "1.1"}, {"version_cap": "1.1"}])
def test_only_a_call_with_keep_rules_needs_version_1_2(serve, method, older):
    script, scheduler = serve(**older)
    with pytest.raises(client.UnsupportedVersion, match=rf"{method} with keep_rules.* 1\.2"):
        CALLS_WITH_AN_ITEM[method](scheduler, {"keep_rules": True})
    assert script.calls == []

    CALLS_WITH_AN_ITEM[method](scheduler, {"kind": "volume"})
    assert [called for called, _ in script.calls] == [method]


@pytest.mark.parametrize("method", CALLS_WITH_AN_ITEM)
def test_keep_rules_reaches_a_scheduler_of_this_release(serve, method):
    script, scheduler = serve()
    CALLS_WITH_AN_ITEM[method](scheduler, {"keep_rules": True})
    assert [called for called, _ in script.calls] == [method]


def test_unused_arguments_are_not_sent(serve):
    script, scheduler = serve()
    scheduler.release_claims(["a"])
    assert script.calls == [("release_claims", {"consumers": ["a"]})]


def test_a_refusal_keeps_its_code_and_explanation_and_loses_the_traceback(serve):
    _, scheduler = serve(client.NoValidHost("no_capacity", "needs 5 GB", {"feasible": False}))
    with pytest.raises(client.NoValidHost) as caught:
        scheduler.select_destinations({})
    refusal = caught.value
    assert type(refusal) is client.NoValidHost
    assert (str(refusal), refusal.code) == ("no_capacity: needs 5 GB", "no_capacity")
    assert refusal.explanation == {"feasible": False}
    assert refusal.public_message == "There is not enough free capacity for this request."


@pytest.mark.parametrize("kind", [client.InvalidRequest, client.NotFound, client.Conflict])
def test_final_errors_are_plain_and_not_retried(serve, kind):
    script, scheduler = serve(kind("the reason"))
    with pytest.raises(kind) as caught:
        scheduler.delete_group("g")
    assert (type(caught.value), str(caught.value), len(script.calls)) == (kind, "the reason", 1)


@pytest.mark.parametrize("bug", [ValueError("oops"), OSError("oops"), cfg.Error("oops")])
def test_a_bug_in_the_scheduler_is_a_fault_in_one_line(serve, bug):
    _, scheduler = serve(bug)
    with pytest.raises(client.SchedulerFault, match=r"^the scheduler failed in audit: \w+: oops$"):
        scheduler.audit()


def test_not_ready_and_unavailable_are_retried(serve):
    _, scheduler = serve(client.NotReady("wait"), client.Unavailable("wait"), ["placed"])
    assert scheduler.select_destinations({}) == ["placed"]


def test_patience_runs_out(serve):
    script, scheduler = serve(*[client.NotReady("wait")] * 100, patience=0.1)
    with pytest.raises(client.NotReady, match=r"^wait$"):
        scheduler.select_destinations({})
    assert script.answers


def test_silence_is_retried_a_bounded_number_of_times(serve):
    _, scheduler = serve(*[SILENCE] * 5, timeout=0.1, retries=1)
    sent = count_sends(scheduler)
    with pytest.raises(client.Unreachable, match=r"no scheduler answered get_hosts within 0\.1"):
        scheduler.get_hosts()
    assert len(sent) == 2


def count_sends(scheduler):
    sent = []
    original = scheduler._caller._call_once

    def counting(*arguments):
        sent.append(arguments)
        return original(*arguments)

    scheduler._caller._call_once = counting
    return sent


@pytest.mark.parametrize(
    ("where", "sends"), [({}, 1), ({"host": "b"}, 2), ({"from_host": "a"}, 2)], ids=str
)
def test_a_move_is_repeated_only_when_that_cannot_move_it_twice(serve, where, sends):
    _, scheduler = serve(SILENCE, SILENCE, timeout=0.1, retries=1)
    sent = count_sends(scheduler)
    with pytest.raises(client.Unreachable):
        scheduler.move_claim("vm", **where)
    assert len(sent) == sends


def test_a_move_that_may_have_been_committed_is_not_sent_again(serve):
    script, scheduler = serve(client.NotReady("starting"), client.Unavailable("away"), "moved")
    with pytest.raises(client.Unavailable):
        scheduler.move_claim("vm")
    assert len(script.calls) == 2


@pytest.mark.parametrize("where", [{"host": "b"}, {"from_host": "a"}], ids=str)
def test_a_move_that_is_safe_to_repeat_outlasts_an_outage(serve, where):
    _, scheduler = serve(client.Unavailable("away"), "moved")
    assert scheduler.move_claim("vm", **where) == "moved"


def test_a_delete_whose_answer_was_lost_succeeds(serve):
    gone = [client.NotFound("gone")] * 200
    script, scheduler = serve(SILENCE, *gone, timeout=BRIEF, retries=200)
    assert scheduler.delete_aggregate("rack1") is None
    assert len(script.calls) > 1


def test_a_client_whose_reply_queue_went_dead_gets_a_new_one(serve):
    _, scheduler = serve(*[["host"]] * 200, timeout=BRIEF, retries=200)
    scheduler.get_hosts()
    scheduler._caller._connection._driver._waiter.stop()
    assert scheduler.get_hosts() == ["host"]


def test_pages_follow_the_marker_and_keep_the_filters(serve):
    pages = [[{"consumer": "a"}, {"consumer": "b"}], [{"consumer": "c"}]]
    script, scheduler = serve(*pages)
    assert [c["consumer"] for c in scheduler.iter_claims(page_size=2, owner="me")] == [*"abc"]
    assert script.calls[1:] == [("get_claims", {"limit": 2, "marker": "b", "owner": "me"})]


def test_a_context_gives_its_request_ids_and_never_its_token(serve):
    script, scheduler = serve()
    ids = {"request_id": "req-1", "global_request_id": "req-2"}
    scheduler.with_context(context.RequestContext("token", overwrite=False, **ids)).get_hosts()

    def within_a_request():
        context.RequestContext("token", request_id="req-3")
        scheduler.get_hosts()

    thread = threading.Thread(target=within_a_request)
    thread.start()
    thread.join()
    assert script.contexts[0].items() >= ids.items()
    assert script.contexts[1]["request_id"] == "req-3"
    assert "token" not in str(script.contexts)


def test_an_older_scheduler_serves_what_it_has_and_the_rest_is_a_clear_error(serve):
    _, scheduler = serve(["host"], version="1.0")
    assert scheduler.get_hosts() == ["host"]
    with pytest.raises(client.UnsupportedVersion, match=r"too old for audit.* version 1\.1"):
        scheduler.audit()


def conf_with_cap(tmp_path, cap):
    path = tmp_path / "service.conf"
    path.write_text(f"[upgrade_levels]\nscheduler = {cap}\n")
    conf = cfg.ConfigOpts()
    conf([f"--config-file={path}"], default_config_dirs=[], use_env=False)
    return conf


def test_the_cap_forbids_newer_methods_before_they_are_sent(serve, tmp_path):
    script, scheduler = serve(conf=conf_with_cap(tmp_path, "1.0"))
    with pytest.raises(client.UnsupportedVersion, match=r"audit needs .*1\.1.* caps it at 1\.0"):
        scheduler.audit()
    scheduler.get_hosts()
    assert script.calls == [("get_hosts", {})]
    assert not scheduler.can_send("audit")


@pytest.mark.parametrize("cap", ["2.0", "1", "latest", "1.0.0"])
def test_a_cap_that_is_no_version_of_ours_is_bad_input(tmp_path, cap):
    with pytest.raises(client.BadInput, match=r"\[upgrade_levels\] scheduler must be"):
        SchedulerClient(conf_with_cap(tmp_path, cap), transport.EMBEDDED_URL)


def test_novas_option_of_the_same_name_is_left_to_nova(tmp_path):
    conf = conf_with_cap(tmp_path, "4.5")
    conf.register_opt(cfg.StrOpt("scheduler", help="Nova's"), group="upgrade_levels")
    assert SchedulerClient(conf, transport.EMBEDDED_URL).can_send("audit")
    assert not SchedulerClient(conf, transport.EMBEDDED_URL, version_cap="1.0").can_send("audit")


@pytest.fixture
def port():
    """A port of our own on which nothing is served."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def absent_broker(port):
    return f"rabbit://billet:s3cret@127.0.0.1:{port.getsockname()[1]}/"


def test_a_broker_that_refuses_is_named_without_its_password(port, caplog):
    with (
        SchedulerClient(new_conf(), absent_broker(port)) as scheduler,
        pytest.raises(client.Unreachable, match=r"127\.0\.0\.1:\d+: .*refused") as caught,
    ):
        scheduler.get_hosts()
    assert not caught.value.maybe_sent
    assert "s3cret" not in str(caught.value) + caplog.text


def test_a_broker_that_never_speaks_is_given_up(port, monkeypatch):
    monkeypatch.setattr(broker_connection, "CONNECT_SECONDS", 0.1)
    port.listen()
    scheduler = SchedulerClient(new_conf(), absent_broker(port), retries=0)
    with pytest.raises(client.Unreachable, match="cannot reach the broker"):
        scheduler.get_hosts()


GREEN_CALLER = """
import eventlet
eventlet.monkey_patch()
import os, sys
import oslo_messaging
from oslo_config import cfg
from scheduler.client import SchedulerClient
from scheduler.rpc import api, transport

class Echo:
    def get_hosts(self, context, name):
        return [name]

conf = cfg.ConfigOpts()
conf([], default_config_files=[], default_config_dirs=[], use_env=False)
target = oslo_messaging.Target(api.EXCHANGE, api.SCHEDULER_TOPIC, server="echo")
connection = transport.connect(conf, transport.EMBEDDED_URL)
server = oslo_messaging.get_rpc_server(connection, target, [Echo()])
server.start()
with SchedulerClient(conf, transport.EMBEDDED_URL) as client:
    print(*eventlet.GreenPool().imap(lambda name: client.get_hosts(name=name), "abc"))
print({"numpy", "sqlalchemy"} & set(sys.modules))
os._exit(0)
"""


def test_green_threads_share_a_client_which_imports_neither_numpy_nor_sqlalchemy():
    done = subprocess.run([sys.executable, "-uc", GREEN_CALLER], capture_output=True, text=True)
    assert done.stdout == "['a'] ['b'] ['c']\nset()\n", done.stderr
