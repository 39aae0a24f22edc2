"""Metrics, a health check and notifications. None of it runs unless it is configured."""
