"""`auto` for quantiles: screen the advice, and average it level by level under one set of weights."""

from typing import Final

from hedgerow.rules.auto import blend, guard, screen
from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import loss

NOISE: Final = 1.0
FORM_MEMORY: Final = 30.0
QUICK_MEMORY: Final = 2.0
FORM_PATIENCE: Final = 1.0
FORM_POWER: Final = 6  # Pinball losses differ less between experts than errors do, since each pays for its width.


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    screen.survey(learner, round_)
    screen.admit(round_, screen.ABSURD)
    if not guard.takes_over(learner, round_):
        for i in range(len(round_.awake)):
            k = round_.awake[i]
            form = blend.relative_loss(learner, k, at.FORM) + blend.relative_loss(learner, k, at.QUICK_FORM)
            round_.scratch[i] = 1 / form**FORM_POWER
        blend.weigh(learner, round_, NOISE)
    return 0.0


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    screen.admit(round_, screen.ABSURD)
    bound = guard.learn(tuning, learner, round_, outcome)
    if screen.judge(learner, round_, outcome) != screen.FALSE:
        for i in range(len(round_.awake)):
            round_.scratch[i] = loss(tuning, round_.forecasts[i], outcome)
        blend.learn_form(learner, round_, at.QUICK_FORM, QUICK_MEMORY, FORM_PATIENCE)
        usual = blend.learn_form(learner, round_, at.FORM, FORM_MEMORY, FORM_PATIENCE)
        if usual > 0:
            blend.learn_vectors(tuning, learner, round_, outcome, usual, NOISE)
    return bound


RULE: Final = Rule(predict, learn, scalars=at.BLEND_ERROR, columns=at.COLUMNS + 1, memo=at.BLEND, memo_per_component=1)
