"""Stores a learner's calendar, which remembers errors by the hour of the day.

A round changes only its own hour. So the calendar is stored apart from the learner's record, in pages of a few hours,
and a commit writes only the pages that have changed.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.records import HoursRecord, Key
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored
from hedgerow.rules.base.calendar import PAGE_SLOTS
from hedgerow.rules.learner import Learner

_SLOT_BYTES: Final = 64  # Roughly, beside a number for each expert.


@final
@mypyc_attr(acyclic=True)
class HoursPage(Stored):
    def __init__(self, stream: str, horizon: str, number: i64, learner: Learner) -> None:
        super().__init__(stream)
        self.horizon = horizon
        self.number = number
        self._learner = learner

    def follow(self, learner: Learner) -> None:
        """Have the next commit write this page of the learner's calendar."""
        self._learner = learner
        self.changed()

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + PAGE_SLOTS * (_SLOT_BYTES + 8 * self._learner.ledger.experts())

    def key(self) -> Key:
        return records.HOURS, self.stream, self.horizon, self.number

    def to_record(self) -> HoursRecord:
        return HoursRecord(self.stream, self.horizon, self.number, self._learner.calendar.save_page(self.number))
