"""`auto` for numbers: screen the advice, blend it, and add a bias."""

import math
from typing import Final

from hedgerow.rules.auto import bias, blend, guard, screen
from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, inline, kernel
from hedgerow.rules.losses import PERCENTAGE, PINBALL, SQUARE

SUSPECT: Final = 6.0  # In yardsticks from the centre.
NOISE: Final = 5.0  # Evidence counts against this many rounds of the blend's squared error.
FORM_MEMORY: Final = 10.0
FORM_PATIENCE: Final = 5.0
LARGEST_RESIDUAL: Final = 5.0  # In RMS errors.
LARGEST_PULL: Final = 2.0
CORNER: Final = 0.2  # A loss with a corner is rounded off within this many RMS errors of it.
STRIDE: Final = 1.25  # Newton's step under such a loss, for normal errors.


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    screen.survey(learner, round_)
    screen.admit(round_, SUSPECT)
    guarded, added = guard.takes_over(learner, round_), 0.0
    if not guarded:
        for i in range(len(round_.awake)):
            round_.scratch[i] = 1 / blend.relative_loss(learner, round_.awake[i], at.FORM) ** 2
        blend.weigh(learner, round_, NOISE * learner.state[at.BLEND_ERROR])
        added = bias.predict(learner.state, round_)
    round_.memo[at.BLEND] = round_.prediction[0]
    value = screen.confine(learner, round_, round_.prediction[0] + added)
    round_.prediction[0] = min(max(value, tuning.low), tuning.high)
    return added


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    screen.admit(round_, SUSPECT)
    bound, state = guard.learn(tuning, learner, round_, outcome), learner.state
    usual = math.sqrt(max(state[at.MEDIAN_ERROR], state[at.BLEND_ERROR]))
    verdict = screen.judge(learner, round_, outcome)
    if verdict == screen.FALSE:
        return bound
    blended = round_.memo[at.BLEND]
    if verdict == screen.NEW_LEVEL:
        bias.start_over(state)
    elif state[at.BELIEVED] > screen.SETTLED and usual > 0:
        limit = LARGEST_RESIDUAL * usual
        state[at.LAST] = min(max(state[at.LAST], blended - limit), blended + limit)
    _learn_from(tuning, learner, round_, state[at.LAST])
    return bound


@inline
def _learn_from(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> None:
    state, memo, blended = learner.state, round_.memo, round_.memo[at.BLEND]
    for i in range(len(round_.awake)):
        error = round_.forecasts[i, 0] - outcome
        round_.scratch[i] = abs(error) * _side(tuning, error)
    blend.learn_form(learner, round_, at.FORM, FORM_MEMORY, FORM_PATIENCE)
    scale = bias.observe(state, outcome - blended)
    if scale < 1e-150:  # The blend is exact, or too nearly so to square its error.
        return
    prediction = round_.prediction[0]
    pull = _pull(tuning, prediction, outcome, scale)
    for i in range(len(round_.awake)):
        if not math.isnan(round_.weights[i]):
            blend.credit(learner, round_.awake[i], round_.weights[i] * pull * (blended - round_.forecasts[i, 0]))
    blend.lean(learner, -pull * memo[at.MEMO], NOISE * scale**2)
    # Least squares minimises any loss if its target lies down that loss's gradient.
    target = prediction - scale * pull * (1.0 if tuning.loss == SQUARE else STRIDE)
    # Rounds that were open together tend to share one surprise, so together they count as one.
    bias.learn(state, memo, target - blended, prediction - blended, 1 / guard.lag(learner, round_))


@inline
def _pull(tuning: Tuning, prediction: float, outcome: float, scale: float) -> float:
    """The gradient of the policy's loss at the prediction, capped, and scaled to be about 1 in any unit."""
    error = (prediction - outcome) / scale
    if tuning.loss == SQUARE:
        return min(max(error, -LARGEST_PULL), LARGEST_PULL)
    pull = _side(tuning, error) * min(max(error / CORNER, -1.0), 1.0)
    if tuning.loss == PERCENTAGE:
        pull *= min(max(abs(prediction), scale) / abs(outcome), 10.0)
    return pull


@inline
def _side(tuning: Tuning, error: float) -> float:
    """Pinball loss weighs errors by their sign."""
    if tuning.loss != PINBALL:
        return 1.0
    tau = float(tuning.levels[0])
    return (1 - tau if error > 0 else tau) / math.sqrt(tau * (1 - tau))


RULE: Final = Rule(predict, learn, scalars=at.SCALARS, columns=at.COLUMNS, memo=at.MEMO, memo_per_component=1)
