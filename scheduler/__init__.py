"""Billet's scheduler, its client, and what its agents share."""
