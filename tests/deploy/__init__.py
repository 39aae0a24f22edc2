"""Billet as an operator meets it: packages, units, DevStack, monitoring and the manual."""
