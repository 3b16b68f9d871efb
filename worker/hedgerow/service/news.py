"""News of parts, on its way to the partitions of their totals and periods.

Each turn of the worker's loop sends a partition all its news in one record of the inbox, or in a few if it is much.
"""

from collections.abc import Iterator

import msgspec

from hedgerow.engine.records import PartNews
from hedgerow.events.envelope import Envelope
from hedgerow.events.types import RejectedError
from hedgerow.ports import Output, Topic

MOST_IN_A_RECORD = 1000  # A record is taken whole, so this bounds how far it can overfill a commit.

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[PartNews]).decode


def news_outputs(by_partition: dict[int, list[PartNews]], largest_bytes: int) -> list[Output]:
    """Each record is due at its latest timestamp, so none of its news is taken before an event that preceded it."""
    return [
        Output(Topic.INBOX, partition, None, value, Envelope("parts", timestamp).headers())
        for partition, news in by_partition.items()
        for start in range(0, len(news), MOST_IN_A_RECORD)
        for timestamp, value in _records(news[start : start + MOST_IN_A_RECORD], largest_bytes)
    ]


def read_news(value: bytes) -> list[PartNews]:
    try:
        return _decode(value)
    except (ValueError, RecursionError):
        raise RejectedError("malformed", "this is not news of parts: only workers write that") from None


def _records(news: list[PartNews], largest_bytes: int) -> Iterator[tuple[int, bytes]]:
    value = _encode(news)
    if len(value) <= largest_bytes or len(news) == 1:
        yield max([each.timestamp for each in news]), value
    else:
        yield from _records(news[: len(news) // 2], largest_bytes)
        yield from _records(news[len(news) // 2 :], largest_bytes)
