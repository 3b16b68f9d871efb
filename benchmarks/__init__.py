"""Hedgerow's speed and size, as ratios from one run on real Kafka and Redis. See docs/background/performance.md."""
