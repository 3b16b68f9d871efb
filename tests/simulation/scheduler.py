"""Tasks that take turns on a virtual clock, so that a seed decides every interleaving."""

import heapq
from itertools import count

from greenlet import getcurrent, greenlet

START_MS = 1_800_000_000_000


class Scheduler:
    """It is also the workers' `Clock`."""

    def __init__(self):
        self.time_ms = START_MS
        self._main, self._queue, self._order = getcurrent(), [], count()

    def now_ms(self):
        return self.time_ms

    def spawn(self, task):
        heapq.heappush(self._queue, (self.time_ms, next(self._order), greenlet(task, self._main)))

    def sleep(self, seconds):
        wake_ms = self.time_ms + round(1000 * seconds)
        if self._queue and self._queue[0][0] <= wake_ms:
            heapq.heappush(self._queue, (wake_ms, next(self._order), getcurrent()))
            self._main.switch()
        self.time_ms = wake_ms

    def run(self, until):
        """Whatever a task raises is raised here."""
        while self._queue and not until():
            self.time_ms, _, task = heapq.heappop(self._queue)
            task.switch()

    def close(self):
        while self._queue:
            self._queue.pop()[2].throw()
