"""The state, as the records in which it is stored.

They are small and separate, so that what one event rewrites does not grow with the stream. Each is encoded as an
array that starts with its tag, so the order of fields is part of the stored format. Each names the class of the model
that writes and reads it, and that class explains the fields.
"""

from collections.abc import Iterable
from typing import Annotated, Final

from msgspec import Meta, Struct
from msgspec.structs import replace

from hedgerow.events.limits import EXCLUSIONS as MOST_EXCLUSIONS
from hedgerow.events.limits import LARGEST_NUMBER, NAME_LENGTH, REASON_LENGTH
from hedgerow.events.types import Integer, Name, Number

FORMAT: Final = 3

HEAD: Final = 0
LEARNER: Final = 1
ROUND: Final = 2
FINGERPRINTS: Final = 3
OUTCOME: Final = 4
IMPORT_PART: Final = 5
ACTIVITY: Final = 6
JOURNAL: Final = 7
INDEX: Final = 8
APPENDIX: Final = 9
EXCLUSIONS: Final = 10
HOURS: Final = 11
CHECKSUMS: Final = 12
ASSEMBLY: Final = 13
GATHERING: Final = 14
QUEUED: Final = 15

NO_STREAM: Final = ""  # Stands for the stream in a record that belongs to none. No event can name it.
NOT_STALE: Final = -1  # The `stale_from` of a learner that has no correction to learn.

Key = tuple[int | str, ...]  # A tag, the stream, and what tells the record from the stream's others.
Count = Annotated[int, Meta(ge=0, lt=2**53)]
Position = Annotated[int, Meta(ge=-1, lt=2**53)]  # In a journal.
Predicted = Annotated[float, Meta(ge=-10 * LARGEST_NUMBER, le=10 * LARGEST_NUMBER)]  # A bias may add to a forecast.
NameOrEmpty = Annotated[str, Meta(max_length=NAME_LENGTH)]


class _Record(Struct, array_like=True, gc=False):
    stream: NameOrEmpty


class Reach(Struct, array_like=True, frozen=True, gc=False):
    """How far back a `keep` must go: in days where targets are times, and otherwise in targets."""

    length: Annotated[int, Meta(ge=0)]
    timed: bool

    def setting(self) -> str:
        """As a policy would say it."""
        return f'keep = "{self.length}d"' if self.timed else f"keep = {self.length}"

    def further(self, other: "Reach | None") -> "Reach":
        """Whichever of the two goes further back. A duration counts as further than a number."""
        return self if other is None or (self.timed, self.length) >= (other.timed, other.length) else other


class LateRecord(Struct, array_like=True, frozen=True, gc=False):
    """Part of a stream's drops: the corrections that came too late for `keep`."""

    count: Count
    reach: Reach  # It would have covered them all.
    last_at: Integer


class DropsRecord(Struct, array_like=True, gc=False):
    """Part of a head. See `Drops`."""

    counts: dict[Name, Count]
    last_at: Integer
    highest: Integer | None
    revisions: Count
    late: LateRecord | None = None


# The lowest and highest target, the step and the count. See `Span`.
SpanFields = tuple[Integer, Integer, Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=1, le=2**63 - 1)]]
# The lowest and highest target, the step, and the numbers of targets and of rounds. See `Stretch`.
StretchFields = tuple[Integer, Integer, Annotated[int, Meta(ge=-1)], Annotated[int, Meta(ge=1, lt=2**31)], Count]
# For each expert, over the rounds in which it was excluded: their number, its loss, the regret and the recent regret
# against it, and the learner's count of rounds at the last of them.
BenchScores = dict[Name, tuple[Count, float, float, float, Count]]
# The number of errors, the sums of their squares, sizes and values, and those sums discounted. See `ErrorSums`.
ErrorFields = tuple[Count, float, float, float, float, float, float]
# The first target that an expert skipped, how long it stayed away, and how often that recurs. See `Rhythms`.
Pause = tuple[Integer, Integer, Integer]


class RhythmsRecord(Struct, array_like=True, gc=False):
    """Part of a learner. See `Rhythms`."""

    away_since: dict[Name, Integer]
    last_pauses: dict[Name, Pause]
    known: dict[Name, Pause]


class HeadRecord(_Record, tag=HEAD):
    """What a stream knows about itself. See `Stream`."""

    timed: bool
    horizons: tuple[NameOrEmpty, ...] = ()
    spans: tuple[SpanFields, ...] = ()
    origin: Integer | None = None
    scattered_until: Integer | None = None
    drops: DropsRecord | None = None
    with_rounds: Count = 0  # This, the next and `stretches` belong to `Retention`.
    kept_from: Count = 0
    amendable_from: Count | None = None  # None where no outcome so far can be amended.
    targets: tuple[Integer, ...] = ()  # With `their_horizons`, the open rounds that no page of the index lists.
    their_horizons: tuple[NameOrEmpty, ...] = ()
    index: Count | None = None  # The number of its last page.
    timezone: Name = "UTC"
    stretches: tuple[StretchFields, ...] = ()
    excluded: tuple[Name, ...] = ()  # By the policy, or by hand.
    excluded_by_hand: tuple[Name, ...] = ()
    last_target: Integer | None = None
    last_outcome_target: Integer | None = None
    open_rounds: Count = 0  # This and the next only sum up the rounds' records, for the list of streams.
    missing: tuple[Name, ...] = ()

    @property
    def key(self) -> Key:
        return HEAD, self.stream


class LearnerRecord(_Record, tag=LEARNER):
    """See `Track` and `Ensemble`."""

    horizon: NameOrEmpty
    signature: str  # The settings that made `state`, as JSON.
    state: bytes
    experts: tuple[Name, ...]
    expected: tuple[Name, ...] | None  # None where they are the same as `experts`.
    missed: dict[Name, Count] | None
    scored_at: Integer | None
    first_page: Count = 0  # Of its journal.
    pages: Count = 0
    stale_from: Position = NOT_STALE
    bench: BenchScores | None = None
    excluded: tuple[Name, ...] = ()
    highest_settled: Integer | None = None
    errors: ErrorFields | None = None
    rhythms: RhythmsRecord | None = None
    returning: dict[Name, Count] | None = None
    revised: tuple[tuple[Count, Count], ...] = ()

    @property
    def key(self) -> Key:
        return LEARNER, self.stream, self.horizon


class HoursRecord(_Record, tag=HOURS):
    """See `HoursPage`."""

    horizon: NameOrEmpty
    number: Count
    state: bytes

    @property
    def key(self) -> Key:
        return HOURS, self.stream, self.horizon, self.number


class OverrideRecord(Struct, array_like=True, gc=False):
    """Part of a round. See `Override`."""

    value: Number | None
    reason: Annotated[str, Meta(max_length=REASON_LENGTH)]
    timestamp: Integer


class ForecastsRecord(Struct, array_like=True, gc=False):
    """Part of a round: the forecasts of its excluded experts."""

    experts: tuple[Name, ...]
    classes: tuple[Name, ...]
    binary: bool
    numbers: bytes


class Parts(Struct, array_like=True, frozen=True, gc=False):
    """Part of a derived round: its parts' predictions, from which the expert `parts` got its forecast."""

    values: tuple[Predicted, ...]
    is_exact: bool  # Whether that forecast needs no correction, as a sum or a mean does not.
    names: tuple[Name, ...]  # Of a total's parts.
    shares: tuple[Annotated[float, Meta(ge=0, le=1)], ...]  # Of any gap between their sum and the round's value.
    offsets: tuple[Annotated[int, Meta(ge=0, le=2**42)], ...] = ()  # Of a period's steps, from its start.


class RoundRecord(_Record, tag=ROUND):
    """An open round. See `Round` and `Forecasts`."""

    target: Integer
    horizon: NameOrEmpty
    label: Name | Integer | None
    serial: Count
    timestamp: Integer
    deadline: Integer | None
    declared: bool
    unpublished: bool
    revisions: Count
    experts: tuple[Name, ...]
    classes: tuple[Name, ...]
    binary: bool
    forecasts: bytes  # Little-endian doubles, expert by expert.
    memo: bytes  # Empty unless its last prediction can be scored.
    heard_at: Integer = 0
    publication: bytes = b""  # Empty before the first.
    published_classes: tuple[Name, ...] | None = None  # None where they are the same as `classes`.
    predicted_position: Position = -1
    refreshed_by: Integer | None = None
    is_void: bool = False
    turn: Count = 0
    advised_at: Integer | None = None  # None stands for `timestamp`.
    missing: tuple[Name, ...] = ()  # Of the publication.
    override: OverrideRecord | None = None
    excluded: ForecastsRecord | None = None
    lacks: tuple[Name, ...] = ()
    parts: Parts | None = None
    lead: Annotated[int, Meta(ge=0, le=2**62)] = 0
    earlier_bands: Count = 0

    @property
    def key(self) -> Key:
        return ROUND, self.stream, self.target, self.horizon


class FingerprintsRecord(_Record, tag=FINGERPRINTS):
    """Some settled targets with their outcomes. See `FingerprintPage`."""

    number: Count
    entries: bytes

    @property
    def key(self) -> Key:
        return FINGERPRINTS, self.stream, self.number


class ChecksumsRecord(_Record, tag=CHECKSUMS):
    """See `ChecksumPage`."""

    number: Count
    low: Integer
    high: Integer
    last: Integer
    gaps: bytes
    checksums: bytes
    earlier: tuple[Count, Count] | None
    last_earlier: Integer | None

    @property
    def key(self) -> Key:
        return CHECKSUMS, self.stream, self.number


class OutcomeRecord(_Record, tag=OUTCOME):
    """See `ReceivedOutcome`."""

    target: Integer
    value: Number | Name | None
    timestamp: Integer
    serial: Count
    arrived_at: Integer
    held: bool
    overtook: bool
    valued_at: Integer = 0
    is_corrected: bool = False
    replaced: float | None = None

    @property
    def key(self) -> Key:
        return OUTCOME, self.stream, self.target


class ImportPartRecord(_Record, tag=IMPORT_PART):
    """See `ImportPart`."""

    number: Count
    text: str

    @property
    def key(self) -> Key:
        return IMPORT_PART, self.stream, self.number


class ActivityRecord(_Record, tag=ACTIVITY):
    """See `Activity`."""

    expire_ms: Annotated[int, Meta(gt=0, le=2**63 - 1)]
    clock: Integer
    arrived_at: Integer
    since: Integer
    experts: dict[Name, Integer]

    @property
    def key(self) -> Key:
        return ACTIVITY, self.stream


class SnapshotRecord(Struct, array_like=True, gc=False):
    """Part of a journal's page. Its fields are those of a `LearnerRecord`."""

    state: bytes
    experts: tuple[Name, ...]
    expected: tuple[Name, ...] | None
    missed: dict[Name, Count] | None
    bench: BenchScores | None = None
    errors: ErrorFields | None = None
    rhythms: RhythmsRecord | None = None
    hours: tuple[bytes, ...] = ()  # The pages of the learner's calendar.


class JournalRecord(_Record, tag=JOURNAL):
    """See `JournalPage`."""

    horizon: NameOrEmpty
    number: Count
    settings: str
    names: tuple[Name, ...]
    entries: bytes
    count: Count
    first_target: Integer
    first_ordinal: Count
    first_timestamp: Integer
    low: Integer
    high: Integer
    last_ordinal: Position
    earlier_high: Integer | None
    snapshot: SnapshotRecord | None
    is_fresh: bool
    retired: tuple[Name, ...]
    lateness: Annotated[int, Meta(ge=0)] = 0

    @property
    def key(self) -> Key:
        return JOURNAL, self.stream, self.horizon, self.number


class Appendix(_Record, tag=APPENDIX):
    """Rounds that one commit added to a journal's page. Only the changelog has these."""

    horizon: NameOrEmpty
    number: Count
    start: Count  # Of these entries among the page's, in bytes.
    entries: bytes
    count: Count
    low: Integer
    high: Integer
    last_ordinal: Position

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
        )


class IndexRecord(_Record, tag=INDEX):
    """See `IndexPage`."""

    number: Count
    targets: Annotated[tuple[Integer, ...], Meta(min_length=1)]
    horizons: tuple[NameOrEmpty, ...]
    previous: Count | None
    earlier_high: Integer | None
    depth: Count = 1
    skip: tuple[Count, Integer] | None = None

    @property
    def key(self) -> Key:
        return INDEX, self.stream, self.number


class Exclusion(Struct, array_like=True, frozen=True, gc=False):
    """One `exclude` or `include` command."""

    expert: Name
    streams: Name  # A pattern.
    is_excluded: bool


class ExclusionsRecord(_Record, tag=EXCLUSIONS):
    """See `Exclusions`."""

    commands: Annotated[tuple[Exclusion, ...], Meta(max_length=MOST_EXCLUSIONS)]

    @property
    def key(self) -> Key:
        return EXCLUSIONS, self.stream


class AssemblyRecord(_Record, tag=ASSEMBLY):
    """See `Assembly` and `Shares`."""

    parts: Annotated[tuple[Name, ...], Meta(min_length=1)]
    signature: str
    covariances: tuple[Annotated[float, Meta(ge=-1e200, le=1e200)], ...]
    lessons: Count
    latest_period: Integer | None

    @property
    def key(self) -> Key:
        return ASSEMBLY, self.stream


class TrayRecord(Struct, array_like=True, gc=False):
    """Part of a gathering. See `Tray`."""

    label: Name | Integer | None
    values: bytes  # Little-endian doubles.
    timestamp: Integer
    deadline: Integer | None
    is_quiet: bool
    was_used: bool
    turn: Count


class GatheringRecord(_Record, tag=GATHERING):
    """See `Gathering`."""

    target: Integer
    serial: Count
    predictions: tuple[TrayRecord, ...]
    outcomes: TrayRecord
    has_own_outcome: bool
    ordinal: Position
    lesson: Count | None
    is_taught: bool

    @property
    def key(self) -> Key:
        return GATHERING, self.stream, self.target


class QueuedRecord(_Record, tag=QUEUED):
    """See `QueuedEvent`. It is advice if it has forecasts, and otherwise an outcome."""

    serial: Count
    target: Integer
    timestamp: Integer
    origin: Integer | None
    replayed_at: Integer
    is_quiet: bool
    value: Number | None = None
    forecasts: dict[Name, Number | None] | None = None
    label: Name | Integer | None = None
    deadline: Integer | None = None
    is_last: bool = False

    @property
    def key(self) -> Key:
        return QUEUED, self.stream, self.serial


class PartNews(Struct, array_like=True, gc=False, omit_defaults=True):
    """A part's prediction or outcome, on its way to a derived stream. It is no part of the state."""

    stream: Name  # The derived one.
    part: Name
    target: Integer  # The part's.
    timed: bool
    timestamp: Integer  # Of the event that led to it.
    value: Predicted | None  # None withdraws an outcome, or is no plain number.
    is_outcome: bool
    label: Name | Integer | None = None
    deadline: Integer | None = None
    is_quiet: bool = False


class HistoryRecord(Struct, array_like=True, gc=False):
    """Rounds that have left their stream for good, with all that is needed to read them. It is no part of the state."""

    timed: bool
    page: JournalRecord  # It has no snapshot.


Record = (
    HeadRecord
    | LearnerRecord
    | HoursRecord
    | RoundRecord
    | FingerprintsRecord
    | ChecksumsRecord
    | OutcomeRecord
    | ImportPartRecord
    | ActivityRecord
    | JournalRecord
    | IndexRecord
    | ExclusionsRecord
    | AssemblyRecord
    | GatheringRecord
    | QueuedRecord
)


def by_stream(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Group records by the name of their stream."""
    streams: dict[str, list[Record]] = {}
    for record in records:
        streams.setdefault(record.stream, []).append(record)
    return streams
