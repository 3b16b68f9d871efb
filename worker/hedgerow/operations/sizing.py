"""Projects how large a deployment's state will be once its streams keep all the rounds that they may.

A young stream says little by its size, but much by its shape: how far apart its targets are, how many rounds each has,
and how large a round and a learner are. The projection reads that from a sample of the streams in Redis.
"""

import random
from dataclasses import dataclass

from hedgerow.engine import Read, Size, full_size
from hedgerow.engine.policy import Plans
from hedgerow.engine.records import HeadRecord
from hedgerow.ports import Store
from hedgerow.storage.redis_copy import ask, read_heads

SAMPLED_STREAMS = 200
# The most that a stored byte took in memory, over the shapes of stream in `docs/background/performance.md`.
IN_REDIS = 1.2
IN_A_WORKER = 2.4
SPILLED_IN_A_WORKER = 0.1  # What stays behind of a page that is spilled.
IN_SCRATCH = 1.2


@dataclass
class Projection:
    size: Size
    largest: str  # The stream that will store most, of those that were sampled.
    largest_bytes: float

    @property
    def redis_bytes(self) -> float:
        return IN_REDIS * self.size.stored

    @property
    def worker_bytes(self) -> float:
        """Over all workers, and besides what each needs with no streams."""
        return IN_A_WORKER * self.size.resident + SPILLED_IN_A_WORKER * self.size.spilled

    @property
    def scratch_bytes(self) -> float:
        """Over all workers."""
        return IN_SCRATCH * self.size.spilled


def project(store: Store, plans: Plans) -> Projection | None:
    """Returns None if Redis has no stream. Raises `HedgerowError` if it cannot be asked."""
    heads = [head for partition in range(store.partitions() or 0) for head in read_heads(store, partition)]
    if not heads:
        return None
    # The few streams with the most horizons may be most of the state, so they all count. The others are sampled.
    heads.sort(key=lambda head: -len(head.horizons))
    widest, others = heads[: SAMPLED_STREAMS // 2], heads[SAMPLED_STREAMS // 2 :]
    sample = random.Random(0).sample(others, min(len(others), SAMPLED_STREAMS // 2))
    sizes = {head.stream: _full_size(store, head, plans) for head in widest + sample}
    total = sum((sizes[head.stream] for head in widest), Size())
    total += sum((sizes[head.stream].times(len(others) / len(sample)) for head in sample), Size())
    largest = max(sizes, key=lambda stream: sizes[stream].stored)
    return Projection(total, largest, sizes[largest].stored)


def _full_size(store: Store, head: HeadRecord, plans: Plans) -> Size:
    def question(read: Read) -> Size:
        return full_size(read, head, plans.match(head.stream).keep)

    return ask(store, head.stream, question).answer
