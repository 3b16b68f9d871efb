"""`auto`'s bound is a theorem about its guard: it holds behind the worst blend, and fails behind a broken guard."""

from dataclasses import replace
from math import log, sqrt

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.rules import ledger
from hedgerow.rules.auto import guard, numbers
from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Learner, Round
from hedgerow.rules.method import Method
from hedgerow.rules.settings import Settings
from tests.rules.play import Game


class Guarded:
    """The guard, uncompiled, under absolute loss. Where it does not take over, the caller's prediction stands."""

    def __init__(self, experts):
        self.tuning = Method(Settings(loss="absolute")).tuning
        rows = np.zeros((experts, ledger.LEDGER_COLUMNS + at.COLUMNS))
        self.learner = Learner(np.zeros(ledger.LEDGER_SCALARS), np.zeros(at.SCALARS), rows)
        self.regret = self.bound = 0.0

    def welcome(self):
        self.learner = self.learner._replace(experts=np.pad(self.learner.experts, ((0, 1), (0, 0))))

    def predict(self, forecasts, free, set_aside=False):
        awake = np.flatnonzero(~np.isnan(forecasts))
        screen = np.where(set_aside, np.nan, np.ones(len(forecasts)))[awake]
        advice, memo = np.array(forecasts, float)[awake, None], np.zeros(at.MEMO)
        round_ = Round(awake, advice, screen.copy(), np.array([free], float), memo, 0.0, np.zeros(len(awake)))
        guard.takes_over(self.learner, round_)
        return round_._replace(weights=screen)

    def settle(self, round_, outcome):
        regrets = abs(round_.prediction[0] - outcome) - abs(round_.forecasts[:, 0] - outcome)
        self.learner.ledger[ledger.ROUNDS] += 1
        self.learner.experts[round_.awake, ledger.REGRET] += regrets
        self.bound = guard.learn(self.tuning, self.learner, round_, float(outcome))
        self.learner.ledger[ledger.BOUND] = self.bound
        self.regret = self.learner.experts[:, ledger.REGRET].max()


def never_takes_over(learner, round_):
    round_.memo[at.MODE], round_.memo[at.ROUNDS_BEFORE] = guard.FREE, learner.ledger[ledger.ROUNDS]
    return False


def contradict(rounds, lag, low=0.0, high=1.0):
    """Two experts disagree, and each outcome is the one farther from the prediction. Yields after each outcome."""
    game = Guarded(2)
    for _ in range(rounds // lag):
        for round_ in [game.predict([low, high], free=low) for _ in range(lag)]:
            game.settle(round_, high if round_.prediction[0] - low < high - round_.prediction[0] else low)
            yield game


@pytest.mark.parametrize("lag", [1, 2, 30])
def test_the_bound_holds_and_grows_as_a_root_behind_a_blend_that_never_learns(lag):
    lags = 0
    for t, game in enumerate(contradict(3000, lag)):
        lags += 1 + t % lag
        root = sqrt(lags * log(2))
        assert game.regret <= game.bound <= (5 * root + 3 if lag == 1 else 8 * root + lag + 2)
    assert game.learner.state[at.GAP] > 0
    assert game.regret > game.bound / 4


@pytest.mark.parametrize(("low", "high"), [(0.3, 0.1 + 0.2), (0.0, 1e-200), (0.0, 1e-305)])
def test_rounding_and_underflow_do_not_take_the_regret_past_the_bound(low, high):
    assert all(game.regret <= game.bound for game in contradict(2000, 2, low, high))


@pytest.mark.parametrize("lag", [1, 5])
def test_a_guard_that_never_takes_over_exceeds_the_bound(monkeypatch, lag):
    monkeypatch.setattr(guard, "takes_over", never_takes_over)
    *_, game = contradict(3000, lag)
    assert game.regret > 2 * game.bound


@pytest.mark.parametrize("lag", [1, 5])
def test_a_guard_that_hedges_the_wrong_way_exceeds_the_bound(monkeypatch, lag):
    def follow_the_first(_, round_):
        round_.prediction[:] = round_.forecasts[0]

    monkeypatch.setattr(guard, "_hedge", follow_the_first)
    *_, game = contradict(3000, lag)
    assert game.regret > 2 * game.bound


def test_the_whole_rule_without_its_guard_reports_a_regret_over_its_bound(monkeypatch):
    """With its guard, it stays within the bound on this very sequence: see test_auto_guard.py."""
    monkeypatch.setattr(guard, "takes_over", numba.njit(never_takes_over))
    unguarded = numba.njit(error_model="numpy")(numbers.predict.py_func)
    monkeypatch.setattr(numbers, "RULE", replace(numbers.RULE, predict=unguarded))
    outcomes = np.random.default_rng(0).integers(0, 2, 5000)
    game = Game(loss="absolute", prior={"e00": 1e-100, "e01": 1})
    game.play(np.column_stack([outcomes, np.full(5000, 0.5)]), outcomes)
    assert game.report.regret > 2 * game.report.regret_bound


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    in_flight=st.sampled_from([0, 1, 5, 40]),
    asleep=st.sampled_from([0, 0.5]),
    joining=st.sampled_from([0, 0.05]),
    screened=st.sampled_from([0, 0.3, 1]),
    growth=st.sampled_from([0.98, 1, 1.02]),
)
def test_each_step_of_the_proof_holds_with_outcomes_in_any_order(seed, in_flight, asleep, joining, screened, growth):
    game, random, pending = Guarded(2), np.random.default_rng(seed), []
    for t in range(300):
        if random.random() < joining:
            game.welcome()
        count, size = len(game.learner.experts), growth**t
        forecasts, set_aside = size * (np.arange(count) % 2), random.random(count) < screened
        forecasts = np.where(random.random(count) < asleep, np.nan, forecasts)
        forecasts[0], set_aside[0] = 0, False
        round_ = game.predict(forecasts, -size, set_aside)
        pending.append((round_, size * (round_.prediction[0] < size / 2)))
        while len(pending) > in_flight:
            game.settle(*pending.pop(random.integers(len(pending))))
            state, debt = game.learner.state, game.learner.experts[:, at.DEBT].max()
            on_hedge = state[at.RISE] + state[at.SPREAD]
            assert state[at.GAP] <= on_hedge * (1 + 1e-9) + 1e-12 * game.bound
            assert debt <= game.bound - 2 * on_hedge
            assert game.regret <= game.bound
