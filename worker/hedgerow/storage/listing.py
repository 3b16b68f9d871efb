"""Finds streams by a pattern of names, in Redis's copy of the state.

Each stream's head says all that a list shows. A page scans the partitions' hashes for heads, from where the page before
it stopped, until it is full. So its cost depends on its own length, and not on how many streams there are. A pattern
that few streams match cannot fill a page, so a page also ends once it has scanned for a while.

A scan has no order, and workers write meanwhile. A stream that exists throughout is on some page, and rarely on two.
"""

import re
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

import msgspec

from hedgerow.engine import Forecasts, StreamList, forecasts, line_of
from hedgerow.engine.records import FORMAT, HeadRecord
from hedgerow.errors import NotFoundError
from hedgerow.events import limits
from hedgerow.events.envelope import home_of
from hedgerow.events.types import Prediction, RejectedError
from hedgerow.ports import Store
from hedgerow.storage.freshness import Freshness
from hedgerow.storage.redis_copy import (
    Found,
    NoCopyError,
    OlderCopyError,
    ask,
    decode_heads,
    decode_position,
    head_prefix,
    read_head,
    trusted_age,
)

SCAN_S = 2.0  # A page ends after this long, however few streams it has.

_WILDCARD = re.compile(r"[*?[]")
_CURSOR = re.compile(r"([0-9]{1,9})-([0-9]{1,20})")  # A partition, and Redis's cursor within it.


def list_streams(
    store: Store, pattern: str = "*", after: str | None = None, worker_behind_s: float = 0.0
) -> Found[StreamList]:
    """One page of the streams that match. `after` is the `next` of the page before.

    Raises `RejectedError` for a wrong argument, and otherwise as `ask` does.
    """
    if len(pattern) > 4 * limits.NAME_LENGTH or pattern.encode(errors="ignore").decode() != pattern:
        raise RejectedError("invalid_value", f"a pattern is text of at most {4 * limits.NAME_LENGTH:,} characters")
    if (count := store.partitions()) is None:
        raise NoCopyError
    partition, cursor = _place_of(after, count)
    if not _WILDCARD.search(pattern):
        age_s = _age_of(store, home_of(pattern, count), worker_behind_s)
        head = read_head(store, pattern)
        return Found(StreamList([] if head is None else [line_of(head)], None), age_s)

    prefix = head_prefix(_WILDCARD.split(pattern)[0])
    heads: dict[str, HeadRecord] = {}
    ages: dict[int, float | None] = {}
    until_s = time.monotonic() + SCAN_S
    while partition < count and len(heads) < limits.LISTED_STREAMS and not (ages and time.monotonic() > until_s):
        if partition not in ages:
            ages[partition] = _age_of(store, partition, worker_behind_s)
        cursor, entries = store.some_starting_with(partition, prefix, cursor)
        heads |= {each.stream: each for each in decode_heads(entries, FORMAT) if fnmatchcase(each.stream, pattern)}
        if not cursor:
            partition += 1
    page = StreamList([line_of(heads[name]) for name in sorted(heads)], None)
    page.next = f"{partition}-{cursor}" if partition < count else None
    return Found(page, _oldest(list(ages.values())))


def forecasts_matching(
    store: Store,
    pattern: str,
    start: str | None,
    end: str | None,
    horizon: str | None,
    worker_behind_s: float = 0.0,
    is_limited: bool = False,
) -> Found[Forecasts]:
    """The look-up `forecasts` for the stream of this name or, if there is none, for each that the pattern matches.

    Each stream's answer is one committed state. With `is_limited`, all of them together must fit a look-up's limits.
    """

    def ask_for(stream: str) -> Found[list[Prediction]]:
        return ask(store, stream, lambda read: forecasts(read, stream, start, end, horizon), worker_behind_s)

    if not _WILDCARD.search(pattern) or read_head(store, pattern) is not None:
        found = ask_for(pattern)
        return Found(Forecasts(found.answer), found.age_s)

    most = limits.LISTED_STREAMS if is_limited else None
    names = sorted(islice(_names(store, pattern, worker_behind_s), most and most + 1))
    if most and len(names) > most:
        raise _too_wide(f"{most:,} streams")
    predictions: list[Prediction] = []
    ages: list[float | None] = []
    absence = NotFoundError(f"no stream is named {pattern!r}, or matches it")
    size = 0
    for name in names:
        try:
            found = ask_for(name)
        except NotFoundError as error:  # It lacks the horizon, or was deleted just now.
            absence = error
            continue
        predictions += found.answer
        ages.append(found.age_s)
        if is_limited:
            size += len(msgspec.json.encode(found.answer))
            if len(predictions) > limits.LOOKUP_PREDICTIONS or size > limits.LOOKUP_BYTES:
                raise _too_wide(f"{limits.LOOKUP_PREDICTIONS:,} predictions in {limits.LOOKUP_BYTES // 10**6} MB")
    if not ages:
        raise absence
    return Found(Forecasts(predictions), _oldest(ages))


def _names(store: Store, pattern: str, worker_behind_s: float) -> Iterator[str]:
    """The streams on all pages, each once."""
    seen: set[str] = set()
    after = None
    while True:
        page = list_streams(store, pattern, after, worker_behind_s).answer
        yield from (line.stream for line in page.streams if line.stream not in seen)
        seen.update(line.stream for line in page.streams)
        if (after := page.next) is None:
            return


def _place_of(after: str | None, partitions: int) -> tuple[int, int]:
    found = _CURSOR.fullmatch(after or "0-0")
    if found is None or int(found[1]) >= partitions or int(found[2]) >= 2**64:
        raise RejectedError("invalid_value", "`after` must be the `next` that the page before gave")
    return int(found[1]), int(found[2])


def _age_of(store: Store, partition: int, worker_behind_s: float) -> float | None:
    """Raises `UnavailableError` unless the partition has a copy that can be listed."""
    position = decode_position(store.position(partition))
    if position is None:
        raise NoCopyError
    if position.format < FORMAT:
        raise OlderCopyError
    return trusted_age(Freshness.read(store, partition), worker_behind_s)


def _oldest(ages: list[float | None]) -> float | None:
    return None if None in ages else max(age or 0.0 for age in ages)


def _too_wide(what: str) -> RejectedError:
    return RejectedError("limit", f"a look-up may give at most {what}: narrow the pattern, or use `hedgerow forecast`")
