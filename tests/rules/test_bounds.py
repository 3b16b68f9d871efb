"""A bound is reported exactly while a proof covers what has happened, and the regret never exceeds it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rules.cases import CONVEX, PAIRS, RULES, pairs, policy, sequence
from tests.rules.play import Game

# What each rule's proof can bear. The others report no bound.
BEARS = {
    "halving": {"textbook"},
    "weighted_majority": {"textbook"},
    **{rule: {"textbook", "sleepers", "newcomers"} for rule in ("bayes", "aggregating", "hedge", "fixed_share")},
    **{rule: {"textbook", "sleepers", "newcomers", "late"} for rule in ("adahedge", "flipflop", "auto")},
}
AVERAGING = [rule for rule in BEARS if "sleepers" in BEARS[rule]]


def usual_loss(rule):
    return next(loss for name, loss in PAIRS if name == rule)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("upset", ["textbook", "sleepers", "newcomers", "late"])
def test_a_bound_is_reported_while_its_premises_hold(rule, upset):
    loss = usual_loss(rule)
    advice, outcomes = sequence(loss, asleep=0.3 * (upset == "sleepers"), newcomers=upset == "newcomers")
    if rule == "halving":
        advice = [row | {"e03": y} for row, y in zip(advice, outcomes, strict=True)]
    game = Game(**policy(rule, loss))
    game.play(advice[:50], outcomes[:50], delay=upset == "late")
    game.play(advice[50:], outcomes[50:])  # Prompt outcomes do not make up for late ones.
    assert (game.report.regret_bound is not None) == (upset in BEARS.get(rule, ()))


@pairs(AVERAGING, ["zero_one"])
def test_a_loss_that_is_not_convex_has_no_bound(rule, loss):
    assert all(report.regret_bound is None for report in Game(**policy(rule, loss)).reports(*sequence(loss)))


@pairs(AVERAGING, CONVEX)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 1000),
    experts=st.integers(1, 5),
    asleep=st.sampled_from([0, 0.6]),
    newcomers=st.booleans(),
    delay=st.sampled_from([0, 0, 1, 10]),
    gradient=st.booleans(),
    prior=st.dictionaries(st.sampled_from(["e00", "e01", "e04"]), st.sampled_from([1e-100, 1e-3, 1.0, 1e100])),
)
def test_the_regret_never_exceeds_the_bound(rule, loss, seed, experts, asleep, newcomers, delay, gradient, prior):
    options = {"prior": prior} if rule != "auto" else {}
    if rule in ("hedge", "fixed_share", "adahedge", "flipflop"):
        options["gradient"] = gradient
    game, delay = Game(**policy(rule, loss), **options), delay if "late" in BEARS[rule] else 0
    for report in game.reports(*sequence(loss, seed, 30, experts, asleep, newcomers), delay):
        assert report.regret <= report.regret_bound


@pytest.mark.parametrize("rule", ["hedge", "adahedge", "flipflop", "fixed_share", "auto"])
@pytest.mark.parametrize("seed", range(3))
def test_an_adversary_who_wakes_experts_and_brings_new_ones_stays_within_the_bound(rule, seed):
    game, random = Game(**policy(rule, "absolute", 0, 1)), np.random.default_rng(seed)
    for t in range(300):
        awake = random.permutation(2 + t // 10)[: random.integers(2, 6)]
        game.settle(game.predict({f"e{k}": float(i % 2) for i, k in enumerate(awake)}).value < 0.5)
        assert game.report.regret <= game.report.regret_bound


@pytest.mark.parametrize("rule", ["adahedge", "flipflop", "auto"])
def test_an_adversary_who_holds_outcomes_back_stays_within_the_bound(rule):
    game = Game(rule=rule, loss="absolute")
    for first in range(0, 300, 25):
        outcomes = {target: game.predict((0, 1)).value < 0.5 for target in range(first, first + 25)}
        for target in reversed(outcomes):
            game.settle(outcomes[target], target)
            assert game.report.regret <= game.report.regret_bound


@pairs(["bayes", "aggregating"], ["log"])
def test_a_bound_that_is_attained_is_not_passed_by_rounding(rule, loss):
    for experts in range(2, 12):
        forecasts = np.random.default_rng(experts).uniform(0.1, 0.6, (150, experts))
        forecasts[:, 0] = 0.9
        reports = list(Game(**policy(rule, loss)).reports(forecasts, np.ones(150)))
        assert all(report.regret <= report.regret_bound for report in reports)
        assert reports[-1].regret == pytest.approx(np.log(experts), abs=1e-12)


@pairs(AVERAGING, CONVEX)
def test_a_lone_expert_leaves_no_regret(rule, loss):
    game = Game(**policy(rule, loss))
    game.play(*sequence(loss, experts=1))
    assert game.report.regret <= game.report.regret_bound
    assert rule == "auto" or game.report.regret == 0


@pytest.mark.parametrize("rule", BEARS)
def test_rounds_that_were_scored_and_not_learned_from_are_not_hidden_from_the_bound(rule):
    """A reset leaves open rounds whose predictions the new learner did not make."""
    loss = usual_loss(rule)
    game = Game(**policy(rule, loss))
    game.play([(1, 0)] * 20, [1] * 20)
    for _ in range(200):
        game.advise((0, 1))
    game.driver.reset()
    for target in range(20, 220):
        game.settle(1, target)
    game.play([(1, 1)], [1])
    assert game.report.regret_bound is None or game.report.regret <= game.report.regret_bound
