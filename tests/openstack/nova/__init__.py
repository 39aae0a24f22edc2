"""Billet in place of nova-scheduler, in a real Nova."""
