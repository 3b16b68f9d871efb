"""Long runs, which take minutes unless the rules are compiled."""

import math
from functools import cache

import numpy as np
import pytest

from tests.rules.cases import HIGH, LOW, PAIRS, RULES, policy
from tests.rules.helpers import method_for, panel_of


@cache
def rounds_for(loss):
    random = np.random.default_rng(0)
    outcomes = random.uniform(LOW, HIGH, 50_000)
    forecasts = (outcomes[:, None] + random.normal(size=(50_000, 2)) * [0.05, 0.4]).clip(LOW, HIGH)
    if loss == "zero_one":
        forecasts, outcomes = forecasts.round(), outcomes.round()
    if loss == "log":
        outcomes = 0 * outcomes  # One class is enough: the forecast is the outcome's probability.
    return list(zip(map(panel_of, forecasts), outcomes.tolist(), strict=True))


@pytest.mark.long
@pytest.mark.parametrize("rule", RULES)
def test_a_million_rounds_leave_the_state_small_and_sound(rule):
    loss = next(loss for name, loss in PAIRS if name == rule)
    learner = method_for(policy(rule, loss)).start()
    learner.welcome(["sharp", "blunt"])
    size = 0
    for panel, outcome in rounds_for(loss) * 20:
        learner.learn(panel, learner.predict(panel), outcome)
        size = size or len(learner.save())  # After the first round, which makes `auto`'s slot for errors.
    ledger = learner.ledger
    assert (len(learner.save()), ledger.rounds) == (size, 1_000_000)
    assert np.isfinite(learner.weights()).all()
    assert np.count_nonzero(~np.isfinite(np.frombuffer(learner.save()))) == math.isnan(ledger.bound)
    assert math.isnan(ledger.bound) or max(ledger.regret) <= ledger.bound
    if rule not in ("mean", "median"):
        assert ledger.loss < max(ledger.expert_loss)
