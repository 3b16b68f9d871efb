"""The look-ups that a worker serves.

They read Redis and never the worker's own engines, so any worker answers for any stream, and only from committed state.
Each answer says how old it is.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from hedgerow.engine import Learners, explain, report_of
from hedgerow.errors import NotFoundError
from hedgerow.events import limits
from hedgerow.events.spreadsheets import predictions_csv
from hedgerow.events.types import RejectedError
from hedgerow.monitoring.monitor import Monitor
from hedgerow.ports import Store, UnavailableError
from hedgerow.storage.freshness import with_age
from hedgerow.storage.listing import forecasts_matching, list_streams
from hedgerow.storage.redis_copy import ask, ask_for_learners

WAIT_S = 5.0  # For a turn.
NAP_S = 0.02
BUSY_SHARE = 0.1  # Of a core: the most that look-ups take while the worker is behind.

# In a query, an offset's "+" that was not encoded arrives as a space.
_LOST_PLUS = re.compile(r"([T ]\d\d[\d:.,]*) (\d\d(:?\d\d)?)$")


class Csv(NamedTuple):
    text: str
    age_s: float | None


class LookUps:
    """Each look-up takes a URL's query, and most take a stream's name. It blocks, and returns a JSON object or CSV.

    It raises `RejectedError` for a wrong query, `NotFoundError` for what does not exist, and another `HedgerowError` if
    Redis has no answer that can be trusted.
    """

    def __init__(self, store: Store, monitor: Monitor) -> None:
        self._store = store
        self._monitor = monitor
        self._rested_at_s = 0.0
        self._turns = threading.Semaphore(limits.LOOKUPS_AT_ONCE)

    def forecasts(self, stream: str, query: str) -> dict[str, Any] | Csv:
        given = _parameters(query, "from", "to", "horizon", "format")
        if given.get("format", "json") not in ("json", "csv"):
            raise RejectedError("malformed", "`format` must be json or csv")
        arguments = stream, _target(given.get("from")), _target(given.get("to")), given.get("horizon")
        with self._turn():
            found = forecasts_matching(self._store, *arguments, self._monitor.redis_behind_s, is_limited=True)
            if given.get("format") == "csv":
                return Csv(predictions_csv(found.answer.predictions), found.age_s)
            return with_age(found.answer, found.age_s)

    def rounds(self, stream: str, query: str) -> dict[str, Any]:
        given = _parameters(query, "target", "horizon")
        target = _target(given.get("target"))
        if target is None:
            raise RejectedError("malformed", "`target` is missing: add one, as in ?target=2026-01-05T18:00Z")
        question = partial(explain, stream=stream, target=target, horizon=given.get("horizon"))
        with self._turn():
            found = ask(self._store, stream, question, self._monitor.redis_behind_s)
            return with_age(found.answer, found.age_s)

    def streams(self, stream: str, _query: str) -> dict[str, Any]:
        with self._turn():
            found = ask_for_learners(self._store, stream, self._monitor.redis_behind_s)
            if not found.answer:
                raise NotFoundError(f"unknown stream {stream!r}: Redis has no learner for it")
            return with_age(Learners(list(map(report_of, found.answer))), found.age_s)

    def stream_list(self, query: str) -> dict[str, Any]:
        given = _parameters(query, "match", "after")
        with self._turn():
            found = list_streams(
                self._store, given.get("match") or "*", given.get("after"), self._monitor.redis_behind_s
            )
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
