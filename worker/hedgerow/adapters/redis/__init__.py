"""The adapter for Redis."""
