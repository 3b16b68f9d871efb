"""A limit on everything that input can grow."""

EVENT_BYTES = 1_000_000
NAME_LENGTH = 256
LARGEST_NUMBER = 1e50  # Rules square a squared error, and that must stay finite.

CLASSES = 256  # In a round.
EXPERTS = 1024  # Of a learner, and in a round.
HORIZONS = 1024  # Of a stream.
OPEN_ROUNDS = 10_000  # Of a stream, over all its horizons.
UNSCORED_OUTCOMES = 10_000  # Of a stream: those that wait for advice, and those that have no round.
SETTLED_TARGETS = 128  # A stream remembers at least this many.
STREAMS = 1_000_000  # In a partition.
