"""Background work that keeps the ledger and the fleet true to Nova and Placement."""
