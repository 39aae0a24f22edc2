"""Tempest, and what else needs real Keystone, on a cloud that has been switched to Billet."""
