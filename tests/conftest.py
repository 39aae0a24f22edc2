"""Settings for every suite."""

import pytest

# Without this, a failed assertion in shared tests would not show its values.
pytest.register_assert_rewrite(
    "tests.support.ledger_command_suite",
    "tests.support.ledger_suite",
    "tests.support.placement_contract",
)
