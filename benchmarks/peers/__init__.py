"""Billet beside Cinder's and Nova's own schedulers, on the same fleets and requests."""

from scheduler.common import concurrency

concurrency.hush()
