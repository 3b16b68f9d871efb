"""Asks Redis a question about one stream, so that the answer is of one committed state.

A question takes several reads, and a worker may write between them. So each read also brings the hash's position. If
that moved, the question is asked again, and all that it has needed so far is fetched in one read.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from hedgerow.engine.finding import Read
from hedgerow.engine.lookup import too_large
from hedgerow.engine.records import FORMAT, HEAD, Key, Record
from hedgerow.errors import NotFoundError, UnsoundError
from hedgerow.events import limits
from hedgerow.events.envelope import home_of
from hedgerow.ports import Store, UnavailableError
from hedgerow.storage.encoding import encode_field
from hedgerow.storage.formats import State
from hedgerow.storage.mirror import is_whole
from hedgerow.storage.redis_copy import decode_position

PATIENCE_S = 4.0
LEAST_TRIES = 3
PAUSE_S = 0.05
FIELDS_A_READ = 1024

Answer = TypeVar("Answer")


class _UnsteadyError(UnavailableError):
    """Redis answers, but has no whole state to give just now."""


def ask(store: Store, stream: str, question: Callable[[Read], Answer]) -> Answer:
    """Raises `UnavailableError` if Redis is away, or gives no whole state in time."""
    if not stream or stream.encode(errors="ignore").decode() != stream:  # A name from a command line need not be text.
        raise NotFoundError(f"unknown stream {stream!r}: no event can have that name")
    deadline = time.monotonic() + PATIENCE_S
    fields = {encode_field((HEAD, stream))}
    tries = 0
    while True:
        tries += 1
        try:
            return _Reading(store, stream, fields).answer(question)
        except _UnsteadyError:
            if tries >= LEAST_TRIES and time.monotonic() > deadline:
                raise
        time.sleep(PAUSE_S)


class _Reading:
    """One try. It starts with these fields, and adds to them those that it comes to need."""

    def __init__(self, store: Store, stream: str, fields: set[bytes]) -> None:
        self._store = store
        self._fields = fields
        self._values: dict[bytes, bytes | None] = {}
        self._size = 0
        self._has_moved = False
        partitions = store.partitions()
        if partitions is None:
            raise _no_copy()
        self._partition = home_of(stream, partitions)
        self._position = self._fetch(list(fields))
        _check_position(self._position)

    def answer(self, question: Callable[[Read], Answer]) -> Answer:
        """After a write it still goes on, to learn which records the next try will need."""
        try:
            answer = question(self._read)
        except NotFoundError:
            self._check_steady()
            raise
        except (UnsoundError, ValueError) as error:
            self._check_steady()
            raise UnsoundError(f"Redis's copy of the stream is damaged: {error}") from None
        self._check_steady()
        return answer

    def _read(self, keys: list[Key]) -> list[Record]:
        fields = list(map(encode_field, keys))
        missing = [field for field in fields if field not in self._values]
        for start in range(0, len(missing), FIELDS_A_READ):
            self._has_moved |= self._fetch(missing[start : start + FIELDS_A_READ]) != self._position
        state = State()
        state.add_hash_entries((field, value) for field in fields if (value := self._values[field]))
        return list(state.records().values())

    def _fetch(self, fields: list[bytes]) -> bytes | None:
        """Returns the position at which they were read."""
        position, values = self._store.get_with_position(self._partition, fields)
        self._fields.update(fields)
        self._values.update(zip(fields, values, strict=True))
        self._size += sum(len(value) for value in values if value)
        if self._size > limits.LOOKUP_BYTES:
            raise too_large(f"read at most {limits.LOOKUP_BYTES // 10**6} MB of records")
        return position

    def _check_steady(self) -> None:
        if self._has_moved:
            raise _UnsteadyError("the stream changes faster than it can be read: try again, or ask for less")


def _check_position(raw: bytes | None) -> None:
    position = decode_position(raw)
    if position is None:
        raise _no_copy()
    if position.format < FORMAT:
        raise UnavailableError("Redis's copy is still as an earlier release wrote it: start a worker of this one")
    if not is_whole(position):
        raise _UnsteadyError("Redis's copy is halfway between two commits: try again, and check that a worker runs")


def _no_copy() -> UnavailableError:
    return _UnsteadyError("Redis has no copy of the state: check the deployment's name, and that a worker runs")
