"""What stands behind `hedgerow.ports`: Kafka, Redis, and both in memory. Also the schema registry."""
