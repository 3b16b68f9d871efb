"""The look-ups that a worker serves.

They read Redis and never the worker's own engines, so any worker answers for any stream, and only from committed state.
Each answer says how old it is.
"""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

from hedgerow.engine import Forecasts, Learners, explain, forecasts, report_of
from hedgerow.errors import NotFoundError
from hedgerow.events import limits
from hedgerow.events.types import RejectedError
from hedgerow.monitoring.monitor import Monitor
from hedgerow.ports import Store, UnavailableError
from hedgerow.storage.freshness import with_age
from hedgerow.storage.redis_copy import ask, ask_for_learners

WAIT_S = 5.0  # For a turn.
NAP_S = 0.02
BUSY_SHARE = 0.1  # Of a core: the most that look-ups take while the worker is behind.

# In a query, an offset's "+" that was not encoded arrives as a space.
_LOST_PLUS = re.compile(r"([T ]\d\d[\d:.,]*) (\d\d(:?\d\d)?)$")


class LookUps:
    """Each look-up takes a stream's name and a URL's query, blocks, and returns a JSON object.

    It raises `RejectedError` for a wrong query, `NotFoundError` for what does not exist, and another `HedgerowError` if
    Redis has no answer that can be trusted.
    """

    def __init__(self, store: Store, monitor: Monitor) -> None:
        self._store = store
        self._monitor = monitor
        self._rested_at_s = 0.0
        self._turns = threading.Semaphore(limits.LOOKUPS_AT_ONCE)

    def forecasts(self, stream: str, query: str) -> dict[str, Any]:
        given = _parameters(query, "from", "to", "horizon")
        arguments = stream, _target(given.get("from")), _target(given.get("to")), given.get("horizon")
        return self._ask(stream, lambda read: Forecasts(forecasts(read, *arguments)))

    def rounds(self, stream: str, query: str) -> dict[str, Any]:
        given = _parameters(query, "target", "horizon")
        target = _target(given.get("target"))
        if target is None:
            raise RejectedError("malformed", "`target` is missing: add one, as in ?target=2026-01-05T18:00Z")
        return self._ask(stream, lambda read: explain(read, stream, target, given.get("horizon")))

    def streams(self, stream: str, _query: str) -> dict[str, Any]:
        with self._turn():
            found = ask_for_learners(self._store, stream, self._monitor.redis_behind_s)
            if not found.answer:
                raise NotFoundError(f"unknown stream {stream!r}: Redis has no learner for it")
            return with_age(Learners(list(map(report_of, found.answer))), found.age_s)

    def _ask(self, stream: str, question: Callable[[Any], object]) -> dict[str, Any]:
        with self._turn():
            found = ask(self._store, stream, question, self._monitor.redis_behind_s)
            return with_age(found.answer, found.age_s)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Look-ups share the interpreter with the worker's loop, so a busy loop is owed a rest after each."""
        if not self._turns.acquire(timeout=WAIT_S):
            raise UnavailableError("this worker is busy with other look-ups, or they wait for Redis: try again")
        while (owed_s := self._rested_at_s - time.monotonic()) > 0 and self._monitor.is_behind():
            time.sleep(min(owed_s, NAP_S))
        started_s = time.thread_time()
        try:
            yield
        finally:
            if self._monitor.is_behind():
                rest_s = (time.thread_time() - started_s) / BUSY_SHARE
                self._rested_at_s = max(self._rested_at_s, time.monotonic()) + rest_s
            self._turns.release()


def _parameters(query: str, *names: str) -> dict[str, str]:
    """Parse a query, and refuse unknown parameters: a mistyped one would silently change the answer."""
    given: dict[str, str] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name not in names:
            raise RejectedError("malformed", f"unknown parameter {name[:64]!r}: use {', '.join(names)}")
        if name in given:
            raise RejectedError("malformed", f"the parameter {name!r} is given twice")
        given[name] = value
    return given


def _target(text: str | None) -> str | None:
    return _LOST_PLUS.sub(r"\1+\2", text[:65]) if text else None
