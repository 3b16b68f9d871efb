"""The inbox's records: an event or a command as the value, and a header that says what it is."""

from typing import Literal

import msgspec
from confluent_kafka import murmur2

from hedgerow.events.types import Integer
from hedgerow.ports import Headers, Message

HEADER = "hedgerow.1"  # The number is the format's version.

Kind = Literal[
    "advice",
    "outcome",
    "reset",
    "delete",
    "import",
    "clone",
    "receipt",
    "override",
    "exclusion",
    "imported_exclusion",
    "parts",
]


class Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    kind: Kind
    stamp: Integer  # Not the record's own timestamp, since retention would delete one that is dated last year.
    partition: Integer | None = None  # Where a forwarded event was sent. Replayed history has none.
    offset: int | None = None
    quiet: bool = False  # Advice that is not to be published, or an outcome that its own history goes on to revise.
    replay: int = 0  # The number of the run of `hedgerow replay` that wants a receipt.

    def headers(self) -> Headers:
        return [(HEADER, msgspec.json.encode(self))]


_decoder = msgspec.json.Decoder(Envelope)


def envelope_of(message: Message) -> Envelope | None:
    try:
        return _decoder.decode(dict(message.headers() or ())[HEADER])
    except (KeyError, ValueError, TypeError, RecursionError):
        return None


def home_of(stream: str, partitions: int) -> int:
    """The partition that owns a stream: where Java's producer would put it."""
    return murmur2(stream.encode(), partitions)


def other_home(partition: int, partitions: int, stream: str) -> int | None:
    """The partition that owns a stream, unless it is this one."""
    home = home_of(stream, partitions)
    return None if home == partition else home
