"""Hosts as columns, and the view of them that filters and weighers are given."""
