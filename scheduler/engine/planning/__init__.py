"""Finds a host for every consumer of a request, or the reason why there is none."""
