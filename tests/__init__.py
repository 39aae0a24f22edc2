"""Billet's tests."""
