"""What the manager keeps in the ledger outside the journal, written after callers are answered."""
