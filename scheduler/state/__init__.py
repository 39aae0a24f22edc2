"""A scheduler's memory. Only journal entries and reports change it."""
