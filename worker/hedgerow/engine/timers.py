"""Timers, on a clock that the caller reads."""

from collections import defaultdict
from itertools import takewhile
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Timers(Generic[Item]):
    """Timers of one length fall due in the order in which they were set, so each length is a plain queue."""

    def __init__(self) -> None:
        self._queues: defaultdict[int, dict[Item, int]] = defaultdict(dict)

    def start(self, item: Item, length_ms: int, now_ms: int) -> None:
        self._queues[length_ms][item] = now_ms + length_ms

    def cancel(self, item: Item, length_ms: int) -> None:
        self._queues[length_ms].pop(item, None)

    def due(self, now_ms: int) -> list[Item]:
        """They stay set until they are cancelled."""
        queues = self._queues.values()
        return [item for queue in queues for item, _ in takewhile(lambda timer: timer[1] <= now_ms, queue.items())]

    def any_due(self, now_ms: int) -> bool:
        return any(queue and next(iter(queue.values())) <= now_ms for queue in self._queues.values())
