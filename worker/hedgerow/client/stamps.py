"""Stamps that keep the order in which events were sent."""

import time


class Stamps:
    """A worker orders events by stamp, advice first on a tie. So advice must not share its forerunner outcome's."""

    def __init__(self) -> None:
        self._latest_ms = 0
        self._observed: set[str] = set()  # The streams that have an outcome with the latest stamp.

    def next(self, stream: str, is_outcome: bool) -> int:
        now_ms = time.time_ns() // 1_000_000
        if now_ms <= self._latest_ms and not is_outcome and stream in self._observed:
            time.sleep(0.001)  # Only counting up would run ahead of the clock, and past deadlines.
            now_ms = self._latest_ms + 1
        if now_ms > self._latest_ms:
            self._latest_ms = now_ms
            self._observed.clear()
        if is_outcome:
            self._observed.add(stream)
        return self._latest_ms
