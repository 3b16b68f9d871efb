"""Metrics, health and look-ups over HTTP."""
