"""Tells a passing failure of a service from a lasting one, so that only the second is logged as a warning.

A healthy cluster fails requests every day: a leader moves, a topic is new, a group rebalances. The worker tries again,
and within seconds all is well. Nobody needs to act on that, so it is logged as information.
"""

import logging

WARN_AFTER_MS = 10_000
OVER_AFTER_MS = 5000


class Outage:
    """Follows one caller's failures. They belong to one outage until the service has worked for a while."""

    def __init__(self) -> None:
        self._failing_since_ms: int | None = None
        self._working_since_ms: int | None = None

    def note_failure(self, now_ms: int) -> int:
        """Return the level at which to log this failure."""
        self._working_since_ms = None
        if self._failing_since_ms is None:
            self._failing_since_ms = now_ms
        return logging.WARNING if now_ms >= self._failing_since_ms + WARN_AFTER_MS else logging.INFO

    def note_success(self, now_ms: int) -> None:
        """One success ends nothing: a worker that cannot commit may well restore between its failures."""
        if self._working_since_ms is None:
            self._working_since_ms = now_ms
        if now_ms >= self._working_since_ms + OVER_AFTER_MS:
            self._failing_since_ms = None
