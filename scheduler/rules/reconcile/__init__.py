"""The changes to the ledger that reports and the passing of time imply."""
