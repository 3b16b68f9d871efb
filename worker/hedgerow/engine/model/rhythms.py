"""When the experts who skip rounds are due. An hourly vendor is not missing from the quarter past.

An expert's *pause* runs from the first settled target that it skips to the next that it reports for. Three equal pauses
in a row, evenly spaced, make a *rhythm*, and the expert is then not due in the pauses that would follow:

    Expert                       Pause          Period
    hourly, among quarter hours  45 minutes     an hour
    by day only                  the night      a day
    on weekdays only             the weekend    a week

A rhythm outlasts an outage. It ends when the expert reports within a pause, or when three pauses show another.
Only settled rounds count, so relearning finds the same rhythms.
"""

from typing import Any, Final, final

from mypy_extensions import mypyc_attr

from hedgerow.engine.model.forecasts import Forecasts
from hedgerow.engine.records import Pause, RhythmsRecord
from hedgerow.events import limits

_LONGEST: Final = 2**63 - 1  # The most that a record can hold.


@final
@mypyc_attr(acyclic=True)
class Rhythms:
    """A learner has these only once one of its experts has skipped a round."""

    def __init__(self) -> None:
        self._away_since: dict[str, int] = {}  # The first target of each pause that is under way.
        self._last_pauses: dict[str, Pause] = {}  # The period is 0 unless the pause before was as long.
        self._known: dict[str, Pause] = {}  # One pause of each rhythm.

    def is_due(self, name: str, target: int) -> bool:
        rhythm = self._known.get(name)
        if rhythm is None:
            return True
        start, length, period = rhythm
        return period <= 0 or (target - start) % period >= length

    def note_reports(self, target: int, forecasts: Forecasts) -> None:
        """Take note of who reported in a round that was just settled."""
        if self._known:
            for name in [name for name in self._known if forecasts.has_heard(name) and not self.is_due(name, target)]:
                del self._known[name]
        if self._away_since:
            for name in [name for name in self._away_since if forecasts.has_heard(name)]:
                self._end_pause(name, target)

    def note_absence(self, name: str, target: int) -> None:
        if name not in self._away_since:
            _put(self._away_since, name, target)

    def forget(self, names: set[str]) -> None:
        for name in names:
            self._away_since.pop(name, None)
            self._last_pauses.pop(name, None)
            self._known.pop(name, None)

    def to_record(self) -> RhythmsRecord:
        return RhythmsRecord(self._away_since.copy(), self._last_pauses.copy(), self._known.copy())

    @staticmethod
    def from_record(record: RhythmsRecord) -> "Rhythms":
        rhythms = Rhythms()
        rhythms._away_since = record.away_since.copy()
        rhythms._last_pauses = record.last_pauses.copy()
        rhythms._known = record.known.copy()
        return rhythms

    def _end_pause(self, name: str, target: int) -> None:
        start = self._away_since.pop(name)
        length = target - start
        if not 0 < length <= _LONGEST:  # The outcomes came out of order.
            return
        last_start, last_length, last_period = self._last_pauses.get(name, (start, 0, 0))
        period = start - last_start if length == last_length and length < start - last_start <= _LONGEST else 0
        _put(self._last_pauses, name, (start, length, period))
        if period and period == last_period:
            _put(self._known, name, (start, length, period))


def _put(table: dict[str, Any], name: str, value: object) -> None:
    """Experts may come and go without end, so a full table forgets the one who has been in it longest."""
    table[name] = value
    if len(table) > limits.EXPERTS:
        del table[next(iter(table))]
