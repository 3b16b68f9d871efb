"""Kafka and Redis in memory, for the demo and for simulations. One contract suite holds them to the real ones.

Kafka has two halves, so that a simulation can lose or delay what passes between them. `cluster` is the server, with a
`log` for each partition and one consumer `group`. `broker` is a worker's client of it. `store` is Redis.
"""

from hedgerow.adapters.memory.broker import MemoryBroker
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.adapters.memory.store import MemoryStore

__all__ = ["Cluster", "MemoryBroker", "MemoryStore"]
