"""Weighers. They are plug-ins in the ``billet.weighers`` namespace."""

from scheduler.engine.weights.base import HostWeigher, Weigher

__all__ = ["HostWeigher", "Weigher"]
