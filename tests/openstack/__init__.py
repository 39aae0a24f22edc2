"""Billet against real OpenStack services, started on loopback."""
