"""Turns the learners' states and memos of release 0.1, which were arrays of doubles, into today's.

    a state: [layout | ledger | intervals | the rule's scalars], then for each expert [ledger | the rule's columns]
    a memo:  [rounds before | prediction | intervals | the rule's]

The tables name the field that each place has become, in the arrays' order. A field that they omit starts blank,
unless `_complete` knows better.
"""

import math
from array import array
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from librt.vecs import vec

from hedgerow.rules.auto.memos import AutoMemo
from hedgerow.rules.auto.numbers import AutoForNumbers
from hedgerow.rules.auto.quantiles import AutoForQuantiles
from hedgerow.rules.base.arithmetic import TINY
from hedgerow.rules.base.fields import LARGEST_COUNT
from hedgerow.rules.learner import Learner
from hedgerow.rules.method import Method, method_of

_UNUSED = "-"
_SCORE_ONLY = -1.0  # In place of a memo's rounds.
_OUTWEIGHED = 10.0  # The most rounds of today that a past round's squared regret may count for.

_LEDGER = (
    "rounds loss average_loss recent_loss recent_average_loss bound is_textbook is_unbroken "
    "last_prediction last_outcome"
)
_LEDGER_COLUMNS = "prior - awake_rounds expert_loss regret recent_regret last_awake"
_INTERVALS = (
    "scored held recent_error usual_spread usual_size usual_error peak_error usual_delay offset lowest_outcome "
    "powers moves"
)
_INTERVAL_MEMO = "ends centre scale spread signs"

_CEILING = "covered_rounds ceiling ceiling_temperature"
_GUARD_AND_BLEND = (
    "guard.squares guard.largest_regret guard.gap guard.bound.spread guard.bound.rise guard.bound.known_experts "
    "blend.lean blend.lean_squares"
)
_SCREEN = "screen.believed screen.median_error screen.doubt screen.last screen.lowest screen.highest"
_BIAS = "bias.blend_error bias.quick_residual bias.slow_residual bias.payoff bias.stake bias.slopes bias.certainty"
_AUTO_COLUMNS = "guard.debt blend.record blend.record_squares form"
_AUTO_MEMO = "mode - known_experts median"


class _Layout(NamedTuple):
    scalars: str = ""
    columns: str = ""
    memo: str = ""
    table: str = ""  # Ends each expert's row with a number for every expert.


_LAYOUTS = {
    "AdaHedge": _Layout(f"{_CEILING} gaps", "regret"),
    "Aggregating": _Layout("covered_rounds", "regret", _UNUSED),
    "AutoForNumbers": _Layout(
        f"{_GUARD_AND_BLEND} {_SCREEN} {_BIAS}",
        _AUTO_COLUMNS,
        f"{_AUTO_MEMO} reach blend foreseen quick_residual slow_residual gap_to_last scale contrast",
    ),
    "AutoForProbabilities": _Layout(_GUARD_AND_BLEND, _AUTO_COLUMNS, f"{_AUTO_MEMO} contrasts"),
    "AutoForQuantiles": _Layout(
        f"{_GUARD_AND_BLEND} {_SCREEN}", f"{_AUTO_COLUMNS} quick_form", f"{_AUTO_MEMO} reach contrasts"
    ),
    "Bayes": _Layout("covered_rounds", "regret", _UNUSED),
    "Boa": _Layout(columns="penalised_regret squares"),
    "FixedShare": _Layout(_CEILING, "regret", _UNUSED),
    "FlipFlop": _Layout(f"{_CEILING} is_hedging leader_gaps hedge_gaps", "regret"),
    "FollowTheLeader": _Layout(columns="regret"),
    "Halving": _Layout(columns="regret mistakes"),
    "Hedge": _Layout(f"{_CEILING} learned_rounds", "regret", _UNUSED),
    "Mean": _Layout(),
    "Median": _Layout(),
    "MlEwa": _Layout(columns="regret squares"),
    "MlPoly": _Layout("largest_square", "regret squares"),
    "RandomizedWeightedMajority": _Layout(columns="regret"),
    "Ridge": _Layout("prediction_prediction prediction_error", "offset_prediction offset_error", table="offset_offset"),
    "WeightedMajority": _Layout(columns="regret"),
}


def learner_state(state: bytes, signature: str) -> bytes:
    """What `Method.load` takes. Raises ValueError if the array is malformed."""
    method = method_of(signature)
    layout = _layout(method)
    learner = method.start()
    reader = _StateReader(state)
    first_row, row_size, experts = map(_whole, reader.take(3))
    reader.fill(learner.ledger, _LEDGER)
    if learner.intervals is not None:
        reader.fill(learner.intervals, _INTERVALS)
    reader.fill(learner.rule, layout.scalars)

    columns = [f"ledger.{path}" for path in _LEDGER_COLUMNS.split()]
    columns += [f"rule.{path}" for path in layout.columns.split()]
    if first_row != reader.position or row_size != len(columns) + (experts if layout.table else 0):
        raise ValueError("a learner's state has the wrong layout")
    rows = [reader.take(row_size) for _ in range(experts)]
    reader.finish()
    for place, path in enumerate(columns):
        _assign(learner, path, vec[float]([row[place] for row in rows]))
    if layout.table:
        _assign(learner.rule, layout.table, vec[float]([cell for row in rows for cell in row[len(columns) :]]))
    _complete(learner)
    return learner.save()


def memo(memo: bytes, signature: str, width: int) -> bytes:
    """What `Method.load_memo` takes. Raises ValueError if the array is malformed."""
    method = method_of(signature)
    converted = method.blank_memo(width)
    reader = _StateReader(memo)
    (rounds_before,) = reader.take(1)
    reader.fill(converted, "value")
    if converted.intervals is not None:
        reader.fill(converted.intervals, _INTERVAL_MEMO)
    reader.fill(converted, _layout(method).memo)
    reader.finish()
    if rounds_before == _SCORE_ONLY:
        return method.score_only(converted.value, False).save()
    converted.rounds_before = _whole(rounds_before)
    if isinstance(converted, AutoMemo):
        converted.centre = converted.median
    return converted.save()


def _complete(learner: Learner) -> None:
    """Fill in what release 0.1 did not keep."""
    rule = learner.rule
    if learner.intervals is not None:
        learner.intervals.learned = learner.intervals.scored
    if isinstance(rule, AutoForNumbers | AutoForQuantiles):
        rule.caution.experience = rule.screen.believed
        rule.screen.latest = rule.screen.last
    if isinstance(rule, AutoForNumbers):
        # Records were in the data's unit. They are now in RMS errors, which leaves the weights as they were, unless
        # the errors have since become so small that nothing new could outweigh the records.
        blend = rule.blend
        typical_square = max(blend.record_squares, default=0.0) / max(rule.screen.believed, 1.0)
        unit_square = max(rule.bias.blend_error, typical_square / _OUTWEIGHED, TINY)
        blend.lean /= math.sqrt(unit_square)
        blend.lean_squares /= unit_square
        blend.record = vec[float]([record / math.sqrt(unit_square) for record in blend.record])
        blend.record_squares = vec[float]([squares / unit_square for squares in blend.record_squares])


class _StateReader:
    def __init__(self, data: bytes) -> None:
        self._numbers = array("d", data)
        self.position = 0

    def take(self, count: int) -> "array[float]":
        taken = self._numbers[self.position : self.position + count]
        self.position += count
        if len(taken) < count:
            raise ValueError("stored state is too short for its rule and experts")
        return taken

    def fill(self, owner: object, paths: str) -> None:
        """Read these fields. The blank value of each shows its type and size."""
        for path in paths.split():
            blank = 0.0 if path == _UNUSED else attrgetter(path)(owner)
            if isinstance(blank, float):
                _assign(owner, path, self.take(1)[0])
            elif isinstance(blank, int):
                _assign(owner, path, type(blank)(_whole(self.take(1)[0])))
            else:
                _assign(owner, path, vec[float](self.take(len(blank))))

    def finish(self) -> None:
        if self.position < len(self._numbers):
            raise ValueError("stored state is too long for its rule and experts")


def _layout(method: Method) -> _Layout:
    return _LAYOUTS[type(method.rule).__name__]


def _assign(owner: object, path: str, value: object) -> None:
    *parents, name = path.split(".")
    if name != _UNUSED:
        setattr(reduce(getattr, parents, owner), name, value)


def _whole(number: float) -> int:
    if not 0 <= number < LARGEST_COUNT:
        raise ValueError("stored state holds an impossible count")
    return int(number)
