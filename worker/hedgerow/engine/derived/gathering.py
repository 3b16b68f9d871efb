"""What a derived stream has heard from its parts about one target."""

import math
from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.model.round import horizon_of
from hedgerow.engine.records import GatheringRecord, Key, TrayRecord
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored, require
from hedgerow.engine.stored.packing import Unpacker, write_numbers
from hedgerow.events import limits

UNSETTLED: Final = -1


@final
@mypyc_attr(acyclic=True)
class Tray:
    """A number from each part: their predictions at one horizon, or their outcomes. Only its gathering changes it."""

    def __init__(self, parts: i64, label: str | int | None) -> None:
        self.label = label
        self.values = vec[float]([math.nan] * parts)  # NaN where a part has given none.
        self.present: i64 = 0
        self.timestamp = 0  # The latest of the events behind the values.
        self.deadline: int | None = None  # The latest of the parts' rounds.
        self.is_quiet = True  # All of it is replayed history.
        self.was_used = False  # The stream has had advice or an outcome from it.
        self.turn = 0  # If it is due, which is to say that the stream has yet to hear of it, its place in line from 1.

    def is_due(self) -> bool:
        return self.turn > 0

    def is_full(self) -> bool:
        return self.present == len(self.values)

    def has(self, place: i64) -> bool:
        return not math.isnan(self.values[place])

    def holds(self, place: i64, value: float | None) -> bool:
        return not self.has(place) if value is None else self.values[place] == value

    def numbers(self) -> list[float]:
        return [value for value in self.values if not math.isnan(value)]

    def fill(self, values: vec[float]) -> None:
        self.values = values
        self.present = len(self.numbers())

    def to_record(self) -> TrayRecord:
        data = BytesWriter()
        write_numbers(data, self.values)
        return TrayRecord(
            self.label, data.getvalue(), self.timestamp, self.deadline, self.is_quiet, self.was_used, self.turn
        )

    @staticmethod
    def from_record(record: TrayRecord, parts: i64) -> "Tray":
        require(len(record.values) == 8 * parts, "a derived round has the wrong number of parts")
        tray = Tray(0, record.label)
        tray.fill(Unpacker(record.values).numbers(parts))
        require(all(abs(value) <= 10 * limits.LARGEST_NUMBER for value in tray.numbers()), "a part is impossible")
        tray.timestamp = record.timestamp
        tray.deadline = record.deadline
        tray.is_quiet = record.is_quiet
        tray.was_used = record.was_used
        tray.turn = record.turn
        return tray


@final
@mypyc_attr(acyclic=True)
class Gathering(Stored):
    """It outlives the target's rounds, so that a part's correction can be combined with the other parts' outcomes."""

    def __init__(self, stream: str, target: int, parts: i64, serial: int) -> None:
        super().__init__(stream)
        self.target = target
        self.serial = serial  # Orders a stream's gatherings by when they began.
        self.predictions: dict[str, Tray] = {}  # By horizon.
        self.outcomes = Tray(parts, None)
        self.has_own_outcome = False  # An event has given the target an outcome, which beats the parts'.
        self.ordinal = UNSETTLED  # How many of the stream's gatherings were settled before this one.
        self.lesson: int | None = None  # Its number among those that the shares have learned from.
        self.is_taught = False  # Whether the shares hold that lesson now. A correction takes it out for a while.

    def is_settled(self) -> bool:
        return self.ordinal != UNSETTLED

    def trays(self) -> list[Tray]:
        return [*self.predictions.values(), self.outcomes]

    def tray_at(self, label: str | int | None) -> Tray:
        horizon = horizon_of(label)
        tray = self.predictions.get(horizon)
        if tray is None:
            tray = self.predictions[horizon] = Tray(len(self.outcomes.values), label)
        return tray

    def put(self, tray: Tray, place: i64, value: float | None, timestamp: int) -> None:
        """Take a part's number in the place of its last. None takes that away."""
        tray.present += int(value is not None) - int(tray.has(place))
        tray.values[place] = math.nan if value is None else value
        tray.timestamp = max(tray.timestamp, timestamp)
        self.changed()

    def note_terms(self, tray: Tray, deadline: int | None, is_quiet: bool) -> None:
        if deadline is not None:
            tray.deadline = max(deadline, tray.deadline or deadline)
        tray.is_quiet &= is_quiet
        self.changed()

    def set_turn(self, tray: Tray, turn: int) -> None:
        tray.turn = turn
        self.changed()

    def set_used(self, tray: Tray) -> None:
        tray.was_used = True
        self.changed()

    def set_own_outcome(self, has_own_outcome: bool) -> None:
        self.has_own_outcome = has_own_outcome
        self.changed()

    def settle(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.changed()

    def forget_predictions(self) -> None:
        self.predictions = {}
        self.changed()

    def set_lesson(self, lesson: int, is_taught: bool) -> None:
        self.lesson = lesson
        self.is_taught = is_taught
        self.changed()

    def rearrange(self, places: list[int]) -> None:
        """Lay the trays out for new parts. `places` has each one's old place, or -1."""
        for tray in self.trays():
            tray.fill(vec[float]([math.nan if place < 0 else tray.values[place] for place in places]))
            tray.turn = int(tray.is_full())
        self.is_taught = False
        self.changed()

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + 8 * len(self.outcomes.values) * (1 + len(self.predictions))

    def key(self) -> Key:
        return records.GATHERING, self.stream, self.target

    def to_record(self) -> GatheringRecord:
        return GatheringRecord(
            self.stream,
            self.target,
            self.serial,
            tuple([tray.to_record() for tray in self.predictions.values()]),
            self.outcomes.to_record(),
            self.has_own_outcome,
            self.ordinal,
            self.lesson,
            self.is_taught,
        )

    @staticmethod
    def from_record(record: GatheringRecord, stream: str) -> "Gathering":
        """Raises `ValueError` if the record is impossible."""
        parts = len(record.outcomes.values) // 8
        require(0 < parts <= 2 * limits.PARTS, "a derived round has the wrong number of parts")
        gathering = Gathering(stream, record.target, 0, record.serial)
        gathering.outcomes = Tray.from_record(record.outcomes, parts)
        for tray in record.predictions:
            gathering.predictions[horizon_of(tray.label)] = Tray.from_record(tray, parts)
        gathering.has_own_outcome = record.has_own_outcome
        gathering.ordinal = record.ordinal
        gathering.lesson = record.lesson
        gathering.is_taught = record.is_taught
        return gathering
