"""Group policies, the domains that they apply to, and hints within a batch."""
