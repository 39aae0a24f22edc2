"""Weighers rank the hosts that pass the filters. They are plug-ins in ``billet.weighers``.

One is added in the same steps as a filter: see ``scheduler.engine.filters``. A built-in weigher
also needs an option for its multiplier in ``scheduler.common.profile_options``.
"""

from scheduler.engine.weights.base import HostWeigher, Weigher

__all__ = ["HostWeigher", "Weigher"]
