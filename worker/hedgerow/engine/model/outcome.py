"""An outcome between its arrival and its being learned."""

from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.records import Key, OutcomeRecord
from hedgerow.engine.stored.changes import Stored


@final
@mypyc_attr(acyclic=True)
class ReceivedOutcome(Stored):
    """Most are learned at once, and never stored. One that may have overtaken its advice waits in `Targets`."""

    def __init__(self, stream: str, target: int, value: Value | None, timestamp: int, arrived_at: int) -> None:
        super().__init__(stream)
        self.target = target
        self.value = value  # None for a withdrawal.
        self.timestamp = timestamp  # Of its first value. Advice sent after this is late.
        self.arrived_at = arrived_at  # By the worker's clock, or 0 where there is none.
        self.valued_at = timestamp  # The timestamp of its latest value.
        self.is_corrected = False
        self.replaced: float | None = None  # See `Known.replaced`.
        self.serial: i64 = 0  # Orders a stream's waiting outcomes.
        self.is_held = False  # Whether it waits with an open round. Otherwise it is unmatched.
        self.overtook = False  # Whether it came before any advice for its target.

    def wait(self, serial: i64, is_held: bool) -> None:
        self.serial = serial
        self.is_held = is_held
        self.overtook |= not is_held
        self.changed()

    def mark_as_correction(self, valued_at: int, replaced: float | None) -> None:
        self.valued_at = valued_at
        self.is_corrected = True
        self.replaced = replaced

    def correct(self, correction: "ReceivedOutcome") -> None:
        self.mark_as_correction(correction.valued_at, correction.replaced)
        self.set_value(correction.value)

    def renew(self, valued_at: int) -> None:
        self.valued_at = valued_at
        self.changed()

    def set_value(self, value: Value | None) -> None:
        self.value = value
        self.changed()

    def leaves_vacant(self, advice_timestamp: int) -> bool:
        """Whether it was withdrawn from a target with no round, before advice with this timestamp was sent."""
        return self.value is None and not self.is_held and advice_timestamp > max(self.timestamp, self.valued_at)

    def key(self) -> Key:
        return records.OUTCOME, self.stream, self.target

    def to_record(self) -> OutcomeRecord:
        return OutcomeRecord(
            self.stream,
            self.target,
            self.value,
            self.timestamp,
            self.serial,
            self.arrived_at,
            self.is_held,
            self.overtook,
            self.valued_at,
            self.is_corrected,
            self.replaced,
        )

    @staticmethod
    def from_record(record: OutcomeRecord, stream: str) -> "ReceivedOutcome":
        outcome = ReceivedOutcome(stream, record.target, record.value, record.timestamp, record.arrived_at)
        outcome.serial = record.serial
        outcome.is_held = record.held
        outcome.overtook = record.overtook
        outcome.valued_at = record.valued_at
        outcome.is_corrected = record.is_corrected
        outcome.replaced = record.replaced
        return outcome
