"""Rearranges learners' states and memos, which are arrays of doubles in both formats.

Format 1 has all the single numbers first, and then a row for each expert. Format 2 has each part of a learner whole,
with a column for whatever it knows of each expert. What format 2 added starts at 0, unless the code says otherwise.

    a state in format 1:  layout | ledger | intervals | rule, and then for each expert:  ledger | rule
    a state in format 2:  ledger | rule | intervals | whether it has a scorecard
    a memo in format 1:   rounds before | prediction | intervals | rule
    a memo in format 2:   whether it is only scored | rounds before | prediction | intervals | rule
"""

import math
import struct
from array import array
from functools import lru_cache
from itertools import chain

import msgspec
from msgspec import Struct

Numbers = list[float]

_LEDGER_NUMBERS = 10
_LEDGER_COLUMNS = 7
_INTERVAL_NUMBERS = 11  # Beside those that it has for each level.
_INTERVAL_MEMO_NUMBERS = 6  # Likewise.
_BIAS_NUMBERS = 19
_SCORE_ONLY = -1.0  # In place of a memo's rounds.
_NO_COLUMN = 0.0  # Format 2 writes this for an optional column that is absent.
_OUTWEIGHED = 10.0  # The most new rounds that a past round's squared regret may count for.
_TINY = 1e-300

# The rules with exponential weights, and how many single numbers each had. Format 2 gives each at least three.
_EXPONENTIAL = {
    "adahedge": 4,
    "aggregating": 1,
    "bayes": 1,
    "fixed_share": 3,
    "flipflop": 6,
    "follow_the_leader": 0,
    "halving": 0,
    "hedge": 4,
    "randomized_weighted_majority": 0,
    "weighted_majority": 0,
}
_WITH_UNUSED_MEMO = ("aggregating", "bayes", "fixed_share", "hedge")


class Settings(Struct, frozen=True):
    """The settings on which the layouts depend."""

    rule: str = "auto"
    loss: str = "square"
    quantiles: tuple[float, ...] = ()
    intervals: tuple[float, ...] = ()

    @property
    def has_classes(self) -> bool:
        return self.loss in ("log", "brier")

    @property
    def has_probabilities(self) -> bool:
        return self.has_classes or self.loss == "relative_entropy"


@lru_cache(maxsize=1024)
def settings_of(signature: str) -> Settings:
    return msgspec.json.decode(signature, type=Settings)


def packed(numbers: Numbers) -> bytes:
    return struct.pack(f"<{len(numbers)}d", *numbers)


class _Cursor:
    """Takes numbers from an array, in order."""

    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers
        self._position = 0

    def take(self, count: int) -> Numbers:
        taken = self._numbers[self._position : self._position + count]
        self._position += count
        if len(taken) != count:
            raise ValueError("stored state is too short for its rule and experts")
        return taken

    def finish(self) -> None:
        if self._position < len(self._numbers):
            raise ValueError("stored state is too long for its rule and experts")


def learner_state(state: bytes, settings: Settings) -> bytes:
    """Convert a learner's state. Raises ValueError if it is malformed."""
    numbers = array("d", state).tolist()
    first_row, row_size, experts = map(int, numbers[:3])
    rows = numbers[first_row:]
    # A row has a few numbers, and under `ridge` one more for each expert.
    if experts < 0 or len(rows) != row_size * experts or not _LEDGER_COLUMNS <= row_size <= 16 + experts:
        raise ValueError("a learner's state has the wrong layout")
    columns = [rows[place::row_size] for place in range(row_size)]
    singles = _Cursor(numbers[3:first_row])
    ledger = _ledger(singles, columns[:_LEDGER_COLUMNS])
    intervals = _intervals(singles, len(settings.intervals)) if settings.intervals else []
    rule = _rule(singles, columns[_LEDGER_COLUMNS:], settings)
    singles.finish()
    return packed([*ledger, *rule, *intervals, False])


def memo(data: bytes, settings: Settings, width: int) -> bytes:
    """Convert the memo of a prediction of `width` numbers. Raises ValueError if it is malformed."""
    old = _Cursor(array("d", data).tolist())
    (rounds_before,) = old.take(1)
    value = old.take(width)
    intervals = old.take(2 * len(settings.intervals) + _INTERVAL_MEMO_NUMBERS) if settings.intervals else []
    rule = _auto_memo(old, settings, width) if settings.rule == "auto" else []
    if settings.rule in _WITH_UNUSED_MEMO:
        old.take(1)
    old.finish()
    if rounds_before == _SCORE_ONLY:
        return packed([True, 0, *value])
    return packed([False, rounds_before, *value, *intervals, *rule])


def _ledger(singles: _Cursor, columns: list[Numbers]) -> Numbers:
    prior, _, awake_rounds, *scores = columns
    totals = singles.take(_LEDGER_NUMBERS)
    return [*totals, *prior, _NO_COLUMN, _NO_COLUMN, *awake_rounds, _NO_COLUMN, *chain(*scores)]


def _intervals(singles: _Cursor, levels: int) -> Numbers:
    scored, *held = singles.take(1 + levels)
    learned, unanimity = scored, [0, 0]
    return [scored, *held, learned, *singles.take(_INTERVAL_NUMBERS + 2 * levels), *unanimity]


def _rule(singles: _Cursor, columns: list[Numbers], settings: Settings) -> Numbers:
    match settings.rule:
        case "auto":
            return _auto(singles, columns, settings)
        case "boa" | "mean" | "median" | "ml_ewa":
            return [*chain(*columns)]
        case "ml_poly":
            return [*chain(*columns), *singles.take(1)]
        case "ridge":  # Two columns, and then a table of experts by experts, which format 2 has row by row.
            table = zip(*columns[2:], strict=True)
            return [*singles.take(2), *chain(*columns[:2]), *chain(*table)]
        case rule if rule in _EXPONENTIAL:
            regret, *others = columns
            count = _EXPONENTIAL[rule]
            return [*regret, *singles.take(count), *[0] * (3 - count), *chain(*others)]
    raise ValueError(f"release 0.1 had no rule {settings.rule!r}")


def _auto(singles: _Cursor, columns: list[Numbers], settings: Settings) -> Numbers:
    debt, record, record_squares, *forms = columns
    guard = [*singles.take(3), *debt, *singles.take(3)]
    lean, lean_squares = singles.take(2)
    blend = [lean, lean_squares, *record, *record_squares]
    if settings.has_probabilities:
        return [*guard, *blend, *chain(*forms)]

    believed, median_error, doubt, last, lowest, highest = singles.take(6)
    latest, experience = last, believed
    screen = [believed, median_error, doubt, 0, 0, last, lowest, highest, latest, False, 0, _NO_COLUMN]
    if settings.quantiles:
        return [*screen, *guard, *blend, experience, *chain(*forms)]

    # The blend's records were in the data's unit. Format 2 has them in RMS errors, which leaves the weights as they
    # were, unless the errors have since become so small that nothing new could outweigh the records.
    bias = singles.take(_BIAS_NUMBERS)
    blend_error = bias[0]
    typical_square = max(record_squares, default=0.0) / max(believed, 1.0)
    unit_square = max(blend_error, typical_square / _OUTWEIGHED, _TINY)
    unit = math.sqrt(unit_square)
    blend = [lean / unit, lean_squares / unit_square]
    blend += [each / unit for each in record] + [each / unit_square for each in record_squares]
    unanimity = [0, 0]
    return [*screen, *guard, *blend, *bias, experience, *unanimity, *chain(*forms)]


def _auto_memo(old: _Cursor, settings: Settings, width: int) -> Numbers:
    mode, _, known_experts, median = old.take(4)
    (reach,) = [0.0] if settings.has_probabilities else old.take(1)
    centre = median
    common = [mode, known_experts, median, reach, centre]
    if settings.has_probabilities or settings.quantiles:
        return [*common, *old.take(width)]
    blend, *bias_signals, contrast = old.take(7)
    return [*common, blend, contrast, *bias_signals]
