"""The records of format 2. Each is encoded as an array that starts with its tag."""

from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

HEAD: Final = 0
LEARNER: Final = 1
ROUND: Final = 2
PAGE: Final = 3
OUTCOME: Final = 4
IMPORT_PART: Final = 5
ACTIVITY: Final = 6
JOURNAL: Final = 7
INDEX: Final = 8
APPENDIX: Final = 9


Key = tuple[int | str, ...]
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Number = Annotated[float, Meta(ge=-1e50, le=1e50)]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Count = Annotated[int, Meta(ge=0, lt=2**53)]
Position = Annotated[int, Meta(ge=-1, lt=2**53)]
NameOrEmpty = Annotated[str, Meta(max_length=256)]


class _Record(Struct, array_like=True, gc=False):
    stream: NameOrEmpty


class DropsRecord(Struct, array_like=True, gc=False):
    counts: dict[Name, Count]
    last_at: Integer
    highest: Integer | None
    revisions: Count


SpanFields = tuple[Integer, Integer, Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=1, le=2**63 - 1)]]


class HeadRecord(_Record, tag=HEAD):
    timed: bool
    horizons: tuple[NameOrEmpty, ...] = ()
    spans: tuple[SpanFields, ...] = ()
    origin: Integer | None = None
    scattered_until: Integer | None = None
    drops: DropsRecord | None = None
    with_rounds: Count = 0
    kept_from: Count = 0
    amendable_from: Count | None = None
    targets: tuple[Integer, ...] = ()
    their_horizons: tuple[NameOrEmpty, ...] = ()
    index: Count | None = None
    timezone: Name = "UTC"

    @property
    def key(self) -> Key:
        return HEAD, self.stream


class LearnerRecord(_Record, tag=LEARNER):
    horizon: NameOrEmpty
    signature: str
    state: bytes
    experts: tuple[Name, ...]
    expected: tuple[Name, ...] | None
    missed: dict[Name, Count] | None
    scored_at: Integer | None
    first_page: Count = 0
    pages: Count = 0
    stale_from: Position = -1

    @property
    def key(self) -> Key:
        return LEARNER, self.stream, self.horizon


class RoundRecord(_Record, tag=ROUND):
    target: Integer
    horizon: NameOrEmpty
    label: Name | Integer | None
    serial: Count
    stamp: Integer
    deadline: Integer | None
    declared: bool
    unpublished: bool
    revisions: Count
    experts: tuple[Name, ...]
    classes: tuple[Name, ...]
    binary: bool
    forecasts: bytes
    memo: bytes
    heard_at: Integer = 0
    publication: bytes = b""
    published_classes: tuple[Name, ...] | None = None
    predicted_at: Position = -1
    refreshed_by: Integer | None = None
    is_void: bool = False
    turn: Count = 0

    @property
    def key(self) -> Key:
        return ROUND, self.stream, self.target, self.horizon


class PageRecord(_Record, tag=PAGE):
    number: Count
    entries: bytes

    @property
    def key(self) -> Key:
        return PAGE, self.stream, self.number


class OutcomeRecord(_Record, tag=OUTCOME):
    target: Integer
    value: Number | Name | None
    stamp: Integer
    serial: Count
    arrived_at: Integer
    held: bool
    overtook: bool
    valued_at: Integer = 0
    is_corrected: bool = False

    @property
    def key(self) -> Key:
        return OUTCOME, self.stream, self.target


class ImportPartRecord(_Record, tag=IMPORT_PART):
    number: Count
    text: str

    @property
    def key(self) -> Key:
        return IMPORT_PART, self.stream, self.number


class ActivityRecord(_Record, tag=ACTIVITY):
    expire_ms: Annotated[int, Meta(gt=0, le=2**63 - 1)]
    clock: Integer
    arrived_at: Integer
    since: Integer
    experts: dict[Name, Integer]

    @property
    def key(self) -> Key:
        return ACTIVITY, self.stream


class SnapshotRecord(Struct, array_like=True, gc=False):
    state: bytes
    experts: tuple[Name, ...]
    expected: tuple[Name, ...] | None
    missed: dict[Name, Count] | None


class JournalRecord(_Record, tag=JOURNAL):
    horizon: NameOrEmpty
    number: Count
    settings: str
    names: tuple[Name, ...]
    entries: bytes
    count: Count
    first_target: Integer
    first_ordinal: Count
    first_stamp: Integer
    low: Integer
    high: Integer
    last_ordinal: Position
    earliest_prediction: Position
    earlier_high: Integer | None
    snapshot: SnapshotRecord | None
    is_fresh: bool
    retired: tuple[Name, ...]
    lateness: Annotated[int, Meta(ge=0)] = 0

    @property
    def key(self) -> Key:
        return JOURNAL, self.stream, self.horizon, self.number


class Appendix(_Record, tag=APPENDIX):
    horizon: NameOrEmpty
    number: Count
    start: Count
    entries: bytes
    count: Count
    low: Integer
    high: Integer
    last_ordinal: Position
    earliest_prediction: Position

    @property
    def key(self) -> Key:
        return JOURNAL, self.stream, self.horizon, self.number

    def added_to(self, page: JournalRecord) -> JournalRecord:
        """The page may have these rounds already, and later ones."""
        return replace(
            page,
            entries=page.entries[: self.start] + self.entries,
            count=self.count,
            low=self.low,
            high=self.high,
            last_ordinal=self.last_ordinal,
            earliest_prediction=self.earliest_prediction,
        )


class IndexRecord(_Record, tag=INDEX):
    number: Count
    targets: Annotated[tuple[Integer, ...], Meta(min_length=1)]
    horizons: tuple[NameOrEmpty, ...]
    previous: Count | None
    earlier_high: Integer | None
    ordinal: Count = 1
    skip: tuple[Count, Integer] | None = None

    @property
    def key(self) -> Key:
        return INDEX, self.stream, self.number


Record = (
    HeadRecord
    | LearnerRecord
    | RoundRecord
    | PageRecord
    | OutcomeRecord
    | ImportPartRecord
    | ActivityRecord
    | JournalRecord
    | IndexRecord
)
