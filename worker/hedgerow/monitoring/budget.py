"""A scrape's budget. Names are the users', so a count of series alone would not bound its size."""

from collections.abc import Iterable

from hedgerow.monitoring.catalogue import Sample

SERIES_BYTES = 200  # The least that a series is charged, so that the bytes also bound the time to write them.
_FRAME_BYTES = 110  # A metric's name, its labels' names and a value.


def cost(samples: Iterable[Sample]) -> int:
    """At least the bytes that they take in a scrape."""
    return sum(max(SERIES_BYTES, _FRAME_BYTES + _escaped_bytes("".join(labels))) for _, labels, _ in samples)


def _escaped_bytes(text: str) -> int:
    return len(text.encode()) + text.count("\\") + text.count('"') + text.count("\n")
