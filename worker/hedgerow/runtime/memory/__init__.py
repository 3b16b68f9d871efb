"""Kafka and Redis in memory, for the demo and for simulations. One contract suite holds them to the real ones."""

from hedgerow.runtime.memory.broker import MemoryBroker
from hedgerow.runtime.memory.cluster import Cluster
from hedgerow.runtime.memory.embedded import Embedded, InlineExecutor
from hedgerow.runtime.memory.store import MemoryStore

__all__ = ["Cluster", "Embedded", "InlineExecutor", "MemoryBroker", "MemoryStore"]
