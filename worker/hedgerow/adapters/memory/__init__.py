"""Kafka and Redis in memory, for the demo and for simulations. One contract suite holds them to the real ones."""

from hedgerow.adapters.memory.broker import MemoryBroker
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.adapters.memory.store import MemoryStore

__all__ = ["Cluster", "MemoryBroker", "MemoryStore"]
