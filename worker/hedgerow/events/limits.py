"""A limit on everything that input can grow."""

from typing import Final

EVENT_BYTES = 1_000_000
CURVE_TARGETS = 10_000  # In one event.
NAME_LENGTH: Final = 256
LARGEST_NUMBER = 1e50  # Rules square a squared error, and that must stay finite.

CLASSES = 256  # In a round.
EXPERTS = 1024  # Of a learner, and in a round.
HORIZONS = 1024  # Of a stream.
OPEN_ROUNDS = 250_000  # Of a stream, over all its horizons, unless its policy has `open_rounds`.
MOST_OPEN_ROUNDS = 2_000_000  # That a policy may allow.
UNSCORED_OUTCOMES = 10_000  # Of a stream: those that wait for advice, and those that have no round.
KEPT_TARGETS = 200  # Of a stream with no `keep`: the settled ones whose outcomes can be corrected,
KEPT_DAYS = 10  # and further ones this far back,
KEPT_ROUNDS = 1000  # while it has at most this many kept rounds.
MOST_KEPT_TARGETS = 100_000  # That a policy may ask for.
SETTLED_TARGETS = 128  # A stream remembers at least this many with their outcomes,
CHECKED_TARGETS = 3072  # a checksum of the outcomes of this many more than it keeps,
SPANS = 16  # and the earlier targets as at most this many spans.
EXPORT_HEADER_BYTES = 16_000_000  # An export's first line, which holds the policies.
LARGEST_STREAM_BYTES = 750_000_000  # That an import can carry.
TIMED_EXPERTS = 4096  # Of a stream under `expire`: those whose last event it remembers.
EXCLUSIONS = 1000  # `exclude` and `include` commands in force.
REASON_LENGTH = 500  # Of an override.
PARTS = 10_000  # Of a total, and steps of a period.
QUEUED_EVENTS = 100_000  # Of a derived stream: its own, while they wait for its parts to catch up.
PARTS_PATIENCE_MS = 60_000  # How long those wait, once the parts have fallen silent.
STREAMS = 1_000_000  # In a partition.
REPORT_NUMBERS = 20_000_000  # Of the forecasts behind one page of `hedgerow report`.

LOOKUP_PREDICTIONS = 10_000  # In one answer.
LOOKUP_ROUNDS = 100_000  # In its range of targets, over all horizons.
LOOKUP_BYTES = 64_000_000  # Of the answer, and of the records that it reads from Redis.
LISTED_STREAMS = 1000  # About so many fill a page of the list. A pattern in a look-up over HTTP may match no more.
LOOKUPS_AT_ONCE = 2  # In a worker. Others wait their turn.
