"""`auto`'s bound is a theorem about its guard: it holds behind the worst blend, and fails behind a broken guard."""

import os
import subprocess
import sys
from math import log, sqrt
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from librt.vecs import vec

from hedgerow import native
from hedgerow.rules.method import Method
from hedgerow.rules.settings import Settings
from tests.rules.helpers import panel_of


class Guarded:
    """The guard alone, under absolute loss. Where it does not take over, the caller's prediction stands."""

    def __init__(self):
        self.learner = Method(Settings(loss="absolute")).start()
        self.learner.welcome(["first", "second"])
        self.ledger = self.learner.ledger
        self.guard = self.learner.rule.guard
        self.regret = self.bound = 0.0

    def predict(self, forecasts, free, set_aside=False):
        panel = panel_of(forecasts)
        screen = np.where(set_aside, np.nan, np.ones(len(forecasts)))[~np.isnan(forecasts)]
        memo = self.learner.method.blank_memo(1)
        memo.rounds_before = self.ledger.rounds
        memo.value[0] = free
        panel.weights = vec[float](screen)
        self.let_the_guard_act(panel, memo)
        panel.weights = vec[float](screen)
        return panel, memo

    def let_the_guard_act(self, panel, memo):
        self.guard.takes_over(self.ledger, panel, memo)

    def settle(self, panel, memo, outcome):
        tuning = self.learner.method.tuning
        panel.score(tuning.loss, memo.value, outcome)
        self.ledger.record(tuning, panel, memo, outcome)
        self.bound = self.ledger.bound = self.guard.learn(tuning.loss, self.ledger, panel, memo, outcome)
        self.regret = max(self.ledger.regret)


class NeverTakesOver(Guarded):
    def let_the_guard_act(self, panel, memo):
        pass


class HedgesTheWrongWay(Guarded):
    def let_the_guard_act(self, panel, memo):
        if self.guard.takes_over(self.ledger, panel, memo):
            memo.value[0] = panel.forecasts[0]


def contradict(game, rounds, lag, low=0.0, high=1.0):
    """Two experts disagree, and each outcome is the one farther from the prediction. Yields after each outcome."""
    for _ in range(rounds // lag):
        for panel, memo in [game.predict([low, high], free=low) for _ in range(lag)]:
            game.settle(panel, memo, high if memo.value[0] - low < high - memo.value[0] else low)
            yield game


@pytest.mark.parametrize("lag", [1, 2, 30])
def test_the_bound_holds_and_grows_as_a_root_behind_a_blend_that_never_learns(lag):
    lags = 0
    for t, game in enumerate(contradict(Guarded(), 3000, lag)):
        lags += 1 + t % lag
        root = sqrt(lags * log(2))
        assert game.regret <= game.bound <= (5 * root + 3 if lag == 1 else 8 * root + lag + 2)
    assert game.guard.gap > 0
    assert game.regret > game.bound / 4


@pytest.mark.parametrize(("low", "high"), [(0.3, 0.1 + 0.2), (0.0, 1e-200), (0.0, 1e-305)])
def test_rounding_and_underflow_do_not_take_the_regret_past_the_bound(low, high):
    assert all(game.regret <= game.bound for game in contradict(Guarded(), 2000, 2, low, high))


@pytest.mark.parametrize("fault", [NeverTakesOver, HedgesTheWrongWay])
@pytest.mark.parametrize("lag", [1, 5])
def test_a_broken_guard_exceeds_the_bound(fault, lag):
    *_, game = contradict(fault(), 3000, lag)
    assert game.regret > 2 * game.bound


WITHOUT_THE_GUARD = """
import numpy as np
from hedgerow.rules.auto.guard import Guard
from tests.rules.play import Game

Guard.takes_over = lambda *_: False
outcomes = np.random.default_rng(0).integers(0, 2, 5000)
game = Game(loss="absolute", prior={"e00": 1e-100, "e01": 1})
game.play(np.column_stack([outcomes, np.full(5000, 0.5)]), outcomes)
print(game.report.regret, game.report.regret_bound)
"""


def test_the_whole_rule_without_its_guard_reports_a_regret_over_its_bound():
    """With its guard, it stays within the bound on this very sequence: see test_auto_guard.py."""
    interpreted = os.environ | {native.SWITCH: "1"}  # Compiled code cannot be patched.
    command = [sys.executable, "-c", WITHOUT_THE_GUARD]
    regret, bound = subprocess.check_output(command, env=interpreted, cwd=Path(__file__).parents[2]).split()
    assert float(regret) > 2 * float(bound)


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
    game, random, pending = Guarded(), np.random.default_rng(seed), []
    for t in range(300):
        if random.random() < joining:
            game.learner.welcome(["newcomer"])
        count, size = game.ledger.experts(), growth**t
        forecasts, set_aside = size * (np.arange(count) % 2), random.random(count) < screened
        forecasts = np.where(random.random(count) < asleep, np.nan, forecasts)
        forecasts[0], set_aside[0] = 0, False
        panel, memo = game.predict(forecasts, -size, set_aside)
        pending.append((panel, memo, size * (memo.value[0] < size / 2)))
        while len(pending) > in_flight:
            game.settle(*pending.pop(random.integers(len(pending))))
            on_hedge = game.guard.bound.rise + game.guard.bound.spread
            assert game.guard.gap <= on_hedge * (1 + 1e-9) + 1e-12 * game.bound
            assert max(game.guard.debt) <= game.bound - 2 * on_hedge
            assert game.regret <= game.bound
