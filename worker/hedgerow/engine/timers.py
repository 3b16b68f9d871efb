"""Timers, on a clock that the caller reads."""

from typing import Generic, TypeVar, final

Item = TypeVar("Item")


@final
class Timers(Generic[Item]):
    """Timers of one length fall due in the order in which they were set, so each length is a plain queue."""

    def __init__(self) -> None:
        self._queues: dict[int, dict[Item, int]] = {}

    def start(self, item: Item, length_ms: int, now_ms: int) -> None:
        """Set a timer for an item that has none."""
        self._queue(length_ms)[item] = now_ms + length_ms

    def cancel(self, item: Item, length_ms: int) -> None:
        """Remove the item's timer, if it has one."""
        self._queue(length_ms).pop(item, None)

    def start_at(self, item: Item, due_ms: int) -> None:
        """Set a timer for a fixed time. Items that are due together share a queue."""
        self.start(item, due_ms, 0)

    def cancel_at(self, item: Item, due_ms: int) -> None:
        self.cancel(item, due_ms)
        if not self._queues[due_ms]:
            del self._queues[due_ms]

    def due(self, now_ms: int) -> list[Item]:
        """The items whose time has come. Their timers stay set until they are cancelled."""
        items: list[Item] = []
        for queue in self._queues.values():
            for item, due_ms in queue.items():
                if due_ms > now_ms:
                    break
                items.append(item)
        return items

    def any_due(self, now_ms: int) -> bool:
        return any(next(iter(queue.values())) <= now_ms for queue in self._queues.values() if queue)

    def _queue(self, length_ms: int) -> dict[Item, int]:
        queue = self._queues.get(length_ms)
        if queue is None:
            queue = self._queues[length_ms] = {}
        return queue
