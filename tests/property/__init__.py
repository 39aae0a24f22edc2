"""Seeded random tests. Their models are written from the documented rules, not the engine."""
