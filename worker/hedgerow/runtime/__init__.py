"""The poll-commit-restore loop, and its Kafka, Redis and in-memory adapters."""
