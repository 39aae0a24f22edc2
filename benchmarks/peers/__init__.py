"""Billet beside Cinder's and Nova's own schedulers, on the same fleets and requests."""

from scheduler import concurrency

concurrency.hush()
