"""The scores of excluded experts.

An excluded expert must be as if asleep, so the rule never meets its forecasts. They are scored here instead, against
the same outcomes and the same published predictions. That shows whether the expert has healed.
"""

from librt.vecs import vec
from mypy_extensions import i64

from hedgerow.engine.model.forecasts import Forecasts
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.records import BenchScores
from hedgerow.events import limits
from hedgerow.rules.base.arithmetic import clip
from hedgerow.rules.base.ledger import RECENT
from hedgerow.rules.base.tuning import Tuning


def scored(
    before: BenchScores, forecasts: Forecasts, outcome: Value, our_loss: float, rounds: int, tuning: Tuning
) -> BenchScores:
    """The scores after one more round, which is the learner's `rounds`th. Those before stay as they are."""
    after = dict(before)
    for row, name in enumerate(forecasts.experts.names):
        if forecasts.is_awake(row) and (name in after or len(after) < limits.EXPERTS):
            loss = _loss_of(forecasts, row, outcome, tuning)
            count, total, regret, recent_regret, _ = after.get(name, (0, 0.0, 0.0, 0.0, 0))
            excess = our_loss - loss
            after[name] = count + 1, total + loss, regret + excess, RECENT * recent_regret + excess, rounds
    return after


def _loss_of(forecasts: Forecasts, row: i64, outcome: Value, tuning: Tuning) -> float:
    numbers = [forecasts.numbers[row * forecasts.width + column] for column in range(forecasts.width)]
    if isinstance(outcome, str):
        column = forecasts.classes.find(outcome)
        if column < 0:  # No excluded expert named the class, so they all gave it 0.
            column = len(numbers)
            numbers.append(0.0)
        outcome = float(column)
    clipped = vec[float]([clip(number, tuning.low, tuning.high) for number in numbers])
    return tuning.loss.total(clipped, 0, len(clipped), outcome)
