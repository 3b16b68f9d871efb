"""The median of the awake experts, level by level or class by class: the baseline that no outlier moves."""

from hedgerow.rules import mean
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import BRIER, LOG
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import normalise


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    count = len(round_.awake)
    for i in range(count):
        round_.weights[i] = 0
    for component in range(len(round_.prediction)):
        ordered = round_.forecasts[:, component].copy()
        ordered.sort()
        lower, upper = ordered[(count - 1) // 2], ordered[count // 2]
        round_.prediction[component] = (lower + upper) / 2
        _credit(round_, component, lower)
        _credit(round_, component, upper)
    normalise(round_.weights)
    if tuning.loss in (LOG, BRIER):
        normalise(round_.prediction)
    return 0.0


@kernel
def _credit(round_: Round, component: int, value: float) -> None:
    """Share a unit of weight among the experts who forecast this value."""
    equal = 0
    for i in range(len(round_.awake)):
        equal += round_.forecasts[i, component] == value
    for i in range(len(round_.awake)):
        round_.weights[i] += (round_.forecasts[i, component] == value) / equal


def build(settings: Settings) -> Rule:
    settings.allow_only()
    return mean.build(settings) if settings.shape == "vote" else Rule(predict, mean.learn)
