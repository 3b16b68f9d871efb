"""Corrections outlive the loss of a worker and of Redis."""
