"""Turns the driver's results into predictions. It works by columns, so that Python takes no step for each one."""

import math
import struct
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import compress, repeat, starmap
from operator import attrgetter
from typing import Any, NamedTuple

from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Round
from hedgerow.engine.roster import Roster
from hedgerow.engine.shapes import Forecasts
from hedgerow.events.targets import spell_time
from hedgerow.events.types import Prediction

_WORTH_A_STRUCT = 32  # Predictions. Making the type costs as much as a few hundred dicts, and it is kept.

_stream, _target, _label = attrgetter("stream"), attrgetter("target"), attrgetter("label")


class Heading(NamedTuple):
    """What a sheet's predictions have in common."""

    roster: Roster
    memo_size: int
    timed: bool
    revision: int
    complete: bool
    quiet: bool


class Sheet:
    """Like predictions whose results lie side by side from `start`. See `hedgerow.rules.driver` for their layout."""

    def __init__(self, heading: Heading, start: int) -> None:
        self.heading, self._start = heading, start
        self.memo_at = 2 + heading.roster.size
        self.stride = self.memo_at + heading.memo_size
        self.rounds: list[Round] = []
        self.forecasts: list[Forecasts] = []  # Empty where the round is packed.

    def read(
        self, results: "memoryview[Any]", plan: Plan, set_aside: Counter[str], to_encode: bool
    ) -> list[Prediction]:
        """Give each round its memo, and return what is to be published."""
        roster, memo_size, timed, revision, complete, quiet = self.heading
        rounds, stride = self.rounds, self.stride
        numbers = results[self._start : self._start + stride * len(rounds)]
        weights_of, memos_of = _readers(roster.size, memo_size)
        for round_, (memo,) in zip(rounds, memos_of.iter_unpack(numbers), strict=True):
            round_.memo = memo
        if quiet:
            return []
        lacking = list(map(float(roster.size).__ne__, numbers[::stride]))
        as_struct = to_encode and len(rounds) >= _WORTH_A_STRUCT and not any(lacking)
        weights = _name(weights_of.iter_unpack(numbers), roster, as_struct)
        targets = map(spell_time, map(_target, rounds)) if timed else map(_target, rounds)
        values, biases = numbers[self.memo_at + 1 :: stride], numbers[1::stride]
        columns = map(_stream, rounds), targets, repeat(revision), values, weights, biases, repeat(complete)
        predictions = list(map(Prediction, *columns, map(_label, rounds)))
        for prediction, forecasts in compress(zip(predictions, self.forecasts, strict=True), lacking):
            _leave_out(prediction, forecasts or roster.names, set_aside)
        if plan.policy.intervals or not plan.shape.is_one_number:
            for row, prediction in enumerate(predictions):
                _elaborate(prediction, plan, self.forecasts[row], numbers[row * stride + self.memo_at + 1 :])
        return predictions


@lru_cache(maxsize=256)
def _readers(experts: int, memo_size: int) -> tuple[struct.Struct, struct.Struct]:
    return struct.Struct(f"16x{experts}d{8 * memo_size}x"), struct.Struct(f"{16 + 8 * experts}x{8 * memo_size}s")


def _name(rows: Iterable[tuple[float, ...]], roster: Roster, as_struct: bool) -> Iterable[Any]:
    if as_struct and roster.struct:
        return starmap(roster.struct, rows)
    return map(dict, map(zip, repeat(roster.experts), rows))


def _leave_out(prediction: Prediction, awake: Collection[str], set_aside: Counter[str]) -> None:
    """Remove the experts with no weight: sleepers, and those whom the rule set aside."""
    for expert in [expert for expert, weight in prediction.weights.items() if math.isnan(weight)]:
        del prediction.weights[expert]
    if len(prediction.weights) < len(awake):
        prediction.set_aside = sorted(set(awake).difference(prediction.weights))
        set_aside.update(prediction.set_aside)


def _elaborate(prediction: Prediction, plan: Plan, forecasts: Forecasts, numbers: "memoryview[float]") -> None:
    """Give the prediction the forecasts' shape, and its intervals."""
    prediction.value, bounds = plan.shape.value(forecasts, numbers), iter(numbers[1:])
    if coverages := plan.policy.intervals:
        prediction.intervals = {str(coverage): (next(bounds), next(bounds)) for coverage in coverages}
