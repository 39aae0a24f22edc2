"""The tests that every database must pass, on SQLite. tests/integration runs them on servers."""

import pytest

from tests.support import ledger_command_suite, ledger_suite

TestJournal = ledger_suite.TestJournal
TestContent = ledger_suite.TestContent
TestOutsideTheJournal = ledger_suite.TestOutsideTheJournal
TestSchema = ledger_suite.TestSchema
TestCommands = ledger_command_suite.TestCommands
TestSeparateProcesses = ledger_command_suite.TestSeparateProcesses


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.sqlite"
