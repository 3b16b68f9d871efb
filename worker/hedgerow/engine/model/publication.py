"""A round's last prediction, as its readers saw it. A correction changes what is learned, but never this."""

import math
from typing import Final, final

from librt.strings import BytesWriter, write_f64_le, write_u32_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr, u8, u32

from hedgerow.engine.model.forecasts import Forecasts
from hedgerow.engine.model.roster import NOBODY, Roster
from hedgerow.engine.stored.packing import Unpacker, write_count, write_difference, write_gap, write_numbers
from hedgerow.rules.base.memo import IntervalMemo, Memo, ThresholdMemo
from hedgerow.rules.base.panel import Panel

ASLEEP: Final = math.inf  # The weight of an expert who had no forecast. One who was set aside has NaN.

# A rounded weight takes five bytes: its twelve decimals, or one of these codes.
_SCALE: Final = 1e12
_ASLEEP: Final = 2**40 - 1
_SET_ASIDE: Final = 2**40 - 2

# Flags.
_COMPLETE: Final = 1
_BINARY: Final = 2
_HAS_BIAS: Final = 4
_HAS_INTERVALS: Final = 8
_HAS_CHANCES: Final = 16
_EXACT: Final = 32
_FOLLOWS_DISSENTER: Final = 64
_HAS_TIMESTAMP: Final = 128
_ISSUED: Final = 256
_HAS_AHEAD: Final = 512


@final
@mypyc_attr(acyclic=True)
class Override:
    """A value that was set by hand. It is published in place of the combined one, and teaches nothing."""

    def __init__(self, value: float | None, reason: str, timestamp: int) -> None:
        self.value = value  # None once it is cleared.
        self.reason = reason
        self.timestamp = timestamp  # Of the command.


@final
@mypyc_attr(acyclic=True)
class Publication:
    def __init__(self, memo: Memo, weights: vec[float], classes: Roster, binary: bool, is_complete: bool) -> None:
        self.memo = memo  # Only its value, its intervals and its chances were published.
        self.weights = weights  # One for each row of the round's forecasts. Rows that came later have none.
        self.classes = classes  # The classes that the forecasts had at the time.
        self.binary = binary
        self.is_complete = is_complete  # Whether every expected expert had reported.
        self.bias = 0.0
        self.follows_dissenter = False  # If so, that is why any expert was set aside.
        self.missing = NOBODY  # The expected experts who had not reported.
        self.timestamp: int | None = None  # Of the event that led to it.
        self.is_issued = False  # Whether a worker made it. Otherwise that timestamp is only nominal.
        self.ahead: int | None = None  # How far its target lay beyond the highest that its learner had settled.

    @staticmethod
    def of(memo: Memo, forecasts: Forecasts, experts: Roster, panel: Panel, is_complete: bool) -> "Publication":
        """Capture the prediction that a rule has just made. `experts` names the learner's rows, as on the panel."""
        weights = vec[float]([ASLEEP] * forecasts.rows)
        for seat in range(panel.count):
            weights[experts.place_in(forecasts.experts, panel.rows[seat])] = panel.weights[seat]
        publication = Publication(memo, weights, forecasts.classes, forecasts.binary, is_complete)
        publication.bias = panel.bias
        publication.follows_dissenter = panel.follows_dissenter
        return publication

    def was_awake(self, row: i64) -> bool:
        """Whether the expert in this row had a forecast, be it used or set aside."""
        return self.weights[row] != ASLEEP

    def weights_by_name(self, experts: Roster) -> dict[str, float]:
        """The weights of the experts who were used. `experts` is the roster of the round's forecasts."""
        weights: dict[str, float] = {}
        for row in range(len(self.weights)):
            if self.weights[row] < ASLEEP:  # NaN is not.
                weights[experts.names[row]] = self.weights[row]
        return weights

    def set_aside(self, experts: Roster) -> list[str] | None:
        """The sorted names of the experts whose forecasts the rule judged absurd, or None if there are none."""
        names: list[str] | None = None
        for row in range(len(self.weights)):
            if math.isnan(self.weights[row]):
                names = names or []
                names.append(experts.names[row])
        return None if names is None else sorted(names)

    def trimmed(self, keeps_intervals: bool, keeps_chances: bool) -> "Publication":
        """A copy without the numbers whose levels or thresholds a new policy no longer names."""
        memo = Memo(0)
        memo.value = self.memo.value
        memo.intervals = self.memo.intervals if keeps_intervals else None
        memo.thresholds = self.memo.thresholds if keeps_chances else None
        copy = Publication(memo, self.weights, self.classes, self.binary, self.is_complete)
        copy.bias = self.bias
        copy.follows_dissenter = self.follows_dissenter
        copy.missing = self.missing
        copy.timestamp = self.timestamp
        copy.is_issued = self.is_issued
        copy.ahead = self.ahead
        return copy

    def save(self) -> bytes:
        output = BytesWriter()
        self.write(output, exact=True, near=0)
        return output.getvalue()

    def write(self, output: BytesWriter, exact: bool, near: int) -> None:
        """Write all but the names. Unless `exact`, weights from 0 to 1 are rounded to twelve decimals.

        The timestamp is written as its difference from `near`.
        """
        for weight in self.weights:
            exact = exact or weight < 0 or 1 < weight < ASLEEP
        intervals = self.memo.intervals
        thresholds = self.memo.thresholds
        has_chances = thresholds is not None and thresholds.is_made
        flags: i64 = (_COMPLETE if self.is_complete else 0) | (_BINARY if self.binary else 0)
        flags |= (_HAS_BIAS if self.bias else 0) | (0 if intervals is None else _HAS_INTERVALS)
        flags |= _FOLLOWS_DISSENTER if self.follows_dissenter else 0
        flags |= (0 if self.timestamp is None else _HAS_TIMESTAMP) | (_ISSUED if self.is_issued else 0)
        flags |= 0 if self.ahead is None else _HAS_AHEAD
        write_count(output, flags | (_HAS_CHANCES if has_chances else 0) | (_EXACT if exact else 0))
        if self.timestamp is not None:
            write_difference(output, self.timestamp - near)
        if self.ahead is not None:
            write_gap(output, self.ahead)
        write_numbers(output, self.memo.value)
        if self.bias:
            write_f64_le(output, self.bias)
        if intervals is not None:
            write_count(output, len(intervals.ends) // 2)
            write_numbers(output, intervals.ends)
        if thresholds is not None and has_chances:
            write_count(output, len(thresholds.chances))
            write_numbers(output, thresholds.chances)
        write_count(output, len(self.weights))
        for weight in self.weights:
            if exact:
                write_f64_le(output, weight)
            else:
                _write_rounded(output, weight)

    @staticmethod
    def read(data: Unpacker, width: i64, classes: Roster, near: int) -> "Publication":
        """Read what `write` wrote. Raises `ValueError` if it is cut short."""
        flags = data.count()
        timestamp = near + data.difference() if flags & _HAS_TIMESTAMP else None
        ahead = data.gap() if flags & _HAS_AHEAD else None
        memo = Memo(0)
        memo.value = data.numbers(width)
        bias = data.number() if flags & _HAS_BIAS else 0.0
        if flags & _HAS_INTERVALS:
            intervals = memo.intervals = IntervalMemo(0, 0)
            intervals.ends = data.numbers(2 * data.size())
        if flags & _HAS_CHANCES:
            thresholds = memo.thresholds = ThresholdMemo(0, IntervalMemo(0, 0))
            thresholds.is_made = True
            thresholds.chances = data.numbers(data.size())
        weights = vec[float]([ASLEEP] * data.size())
        for row in range(len(weights)):
            weights[row] = data.number() if flags & _EXACT else _read_rounded(data)
        publication = Publication(memo, weights, classes, bool(flags & _BINARY), bool(flags & _COMPLETE))
        publication.bias = bias
        publication.follows_dissenter = bool(flags & _FOLLOWS_DISSENTER)
        publication.timestamp = timestamp
        publication.ahead = ahead
        publication.is_issued = bool(flags & _ISSUED)
        return publication


def _write_rounded(output: BytesWriter, weight: float) -> None:
    code: i64 = _ASLEEP
    if math.isnan(weight):
        code = _SET_ASIDE
    elif weight != ASLEEP:
        code = int(weight * _SCALE + 0.5)
    write_u32_le(output, u32(code & 0xFFFFFFFF))
    output.append(u8(code >> 32))


def _read_rounded(data: Unpacker) -> float:
    code = data.forty_bits()
    if code == _ASLEEP:
        return ASLEEP
    return math.nan if code == _SET_ASIDE else float(code) / _SCALE
