import threading

from scheduler.manager import report_gate
from scheduler.manager.report_gate import ReportGate
from tests.support.processes import wait_until


def report(gate, done):
    def work():
        with gate.behind_calls():
            done.append("report")

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def test_a_report_waits_for_the_call_that_is_under_way(monkeypatch):
    monkeypatch.setattr(report_gate, "_LONGEST_WAIT", 3600)
    gate, done = ReportGate(), []
    with gate:
        thread = report(gate, done)
        wait_until(lambda: gate._changed._waiters or done, "the report to wait", interval=0.001)
        done.append("call")
    thread.join()
    assert done == ["call", "report"]


def test_a_call_that_goes_on_and_on_does_not_keep_reports_out():
    gate, done = ReportGate(), []
    with gate:
        for thread in [report(gate, done) for _ in range(20)]:
            thread.join()
        assert len(done) == 20
