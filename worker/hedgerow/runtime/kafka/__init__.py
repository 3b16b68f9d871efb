"""The adapter for Kafka."""
