"""The state, as the records in which it is stored. The engine works on these very objects.

They are small and separate, so that what one event rewrites does not grow with the stream. Each is encoded as an
array that starts with its tag, so the order of fields is part of the stored format.
"""

from typing import Any, Final

from msgspec import Struct

FORMAT: Final = 1

HEAD: Final = 0
LEARNER: Final = 1
ROUND: Final = 2
PAGE: Final = 3
PENDING: Final = 4

Key = tuple[int | str, ...]  # A tag, the stream, and what tells the record from the stream's others.
Place = int | tuple[int, str]  # Of a round in its stream: the target, with the horizon where there is one.

PACKED: Final[dict[str, Any]] = {}  # The forecasts of every packed round. Never written to.


class _Record(Struct, array_like=True, gc=False, eq=False):
    stream: str


class Head(_Record, tag=HEAD):
    """What a stream knows about itself."""

    timed: bool  # Whether its targets are times.
    horizons: tuple[str, ...] = ()  # Of its learners. "" stands for none.
    floor: int | None = None  # The newest past target that it has forgotten.
    origin: int | None = None  # The partition that its last event was sent to.
    scattered_until: int | None = None  # Up to this stamp, its events are taken to come from several partitions.
    highest_dropped: int | None = None  # No round with a higher target was dropped at a limit,
    dropped_revisions: int = 0  # and none of those had more revisions than this.

    @property
    def key(self) -> Key:
        return HEAD, self.stream


class Learner(_Record, tag=LEARNER):
    horizon: str
    signature: str  # The settings that made `state`, as JSON.
    state: bytearray  # See `hedgerow.rules.ledger`. Learning changes it in place.
    experts: tuple[str, ...] = ()  # In the order of their rows in `state`.
    expected: frozenset[str] = frozenset()  # Those who reported in one of the last three settled rounds.
    missed: dict[str, int] | None = None  # How many rounds in a row some of those have missed.
    scored_at: int | None = None  # The stamp of the last outcome.

    @property
    def key(self) -> Key:
        return LEARNER, self.stream, self.horizon


class Round(_Record, tag=ROUND):
    """An open round."""

    target: int
    horizon: str
    label: str | int | None  # The horizon as the advice spelled it.
    serial: int  # Orders a stream's rounds by when they opened.
    stamp: int  # Of the advice that opened it.
    forecasts: dict[str, Any]  # Empty while the round is packed.
    passes: set[str] | None  # The experts who sent null.
    deadline: int | None = None  # Set once it has advice stamped in time.
    declared: bool = False  # Some advice said that it is complete.
    unpublished: bool = False
    revisions: int = 0
    memo: bytes | int = b""  # The last prediction. Until its batch has run, where in the results it will be.
    # A published round with one number from each of its learner's experts, and any newcomers, is packed as the rule
    # reads it, since it will most likely only be stored and scored.
    experts: tuple[str, ...] = ()
    row: bytes = b""

    @property
    def key(self) -> Key:
        return ROUND, self.stream, self.target, self.horizon

    @property
    def place(self) -> Place:
        return place_of(self.target, self.horizon)

    def unpacked(self) -> dict[str, Any]:
        """The forecasts, in whichever form they are."""
        return dict(zip(self.experts, memoryview(self.row).cast("d"), strict=True)) if self.row else self.forecasts

    def unpack(self) -> None:
        self.forecasts, self.experts, self.row = self.unpacked(), (), b""


class Page(_Record, tag=PAGE):
    """Some settled targets with their outcomes. See `hedgerow.engine.settled`."""

    number: int
    entries: bytes

    @property
    def key(self) -> Key:
        return PAGE, self.stream, self.number


class Pending(_Record, tag=PENDING):
    """An outcome that has not been learned from, since advice stamped before it may yet arrive."""

    target: int
    value: float | str
    stamp: int
    serial: int
    arrived_at: int
    held: bool = False  # Whether it has an open round. If not, it is only remembered.
    overtook: bool = False  # Whether it came before any advice for its target.

    @property
    def key(self) -> Key:
        return PENDING, self.stream, self.target


Record = Head | Learner | Round | Page | Pending


def place_of(target: int, horizon: str) -> Place:
    return (target, horizon) if horizon else target
