"""What each method means: functions of the state that return an answer and ledger changes."""
