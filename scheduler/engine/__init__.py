"""Chooses hosts: the fleet as columns, filters, weighers and the solver. No I/O, no clock."""
