"""The adapter for Kafka, on confluent-kafka.

A worker uses `broker`: one member of the consumer group, with `transactions` to commit its work and `admin` to create
and check its `topics`. Commands use `view`, which only asks, and so is safe while workers run.

Both rest on `clients` and `connection`, which make librdkafka's clients and explain their errors. `backlog` reads a
topic to its true end, and `stalls` finds out why a consumer has stopped short of it.
"""
