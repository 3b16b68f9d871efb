"""Saving, loading and reshaping a learner."""

import contextlib
import math
import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import ConfigError
from tests.rules.cases import HIGH, LOSSES, LOW, PAIRS, WITH_UNITS, pairs, policy
from tests.rules.helpers import method_for, panel_of

NAMES = ["a", "b", "c", "d"]


def random_round(loss, random, asleep=()):
    """The forecasts of four experts, and an outcome."""
    forecasts = np.sort(random.uniform(LOW, HIGH, (4, 3 if loss in ("quantiles", "log", "brier") else 1)))
    outcome = random.uniform(LOW, HIGH)
    if loss in ("log", "brier"):
        forecasts /= forecasts.sum(axis=1, keepdims=True)
    if loss in ("log", "brier", "zero_one"):
        outcome = float(round(outcome))
    forecasts[list(asleep)] = np.nan
    return (forecasts.round() if loss == "zero_one" else forecasts), outcome


def trained(rule, loss, **more):
    """A learner, and a memo of its next prediction."""
    if loss == "square":
        more["intervals"] = [0.5, 0.9]
    learner = method_for(policy(rule, loss) | more).start()
    learner.welcome(NAMES)
    random = np.random.default_rng(0)
    for _ in range(12):
        forecasts, outcome = random_round(loss, random)
        panel = panel_of(forecasts)
        learner.learn(panel, learner.predict(panel), outcome)
    return learner, learner.predict(panel)


def with_number(data, place, number):
    return data[: 8 * place] + struct.pack("<d", number) + data[8 * place + 8 :]


@pairs()
def test_a_visit_leaves_out_no_field(rule, loss):
    """What was loaded equals what was saved, field by field, and not only in what it saves again."""

    def fields(thing):
        if not type(thing).__module__.startswith("hedgerow"):
            return repr(thing)
        names = {name for name in dir(thing) if not name.startswith("_")} - {"method", "tuning"}
        return {name: fields(value) for name in names if not callable(value := getattr(thing, name))}

    learner, memo = trained(rule, loss)
    assert fields(learner)["ledger"]["rounds"] == "12"
    assert fields(learner.method.load(learner.save(), 4)) == fields(learner.copy()) == fields(learner)
    assert fields(learner.method.load_memo(memo.save(), len(memo.value))) == fields(memo)


@pairs()
def test_state_of_the_wrong_size_is_refused(rule, loss):
    learner, memo = trained(rule, loss)
    method, state, width = learner.method, learner.save(), len(memo.value)
    for data, experts in [(b"", 4), (state[:-1], 4), (state + bytes(8), 4), (state, 3), (state, 5), (state, 10**9)]:
        with pytest.raises(ValueError, match="stored state"):
            method.load(data, experts)
    for data, wrong_width in [(b"", width), (memo.save()[:-1], width), (memo.save(), width + 1)]:
        with pytest.raises(ValueError, match="stored state"):
            method.load_memo(data, wrong_width)


@pairs()
def test_nan_is_refused_wherever_it_does_not_stand_for_no_bound(rule, loss):
    learner, memo = trained(rule, loss)
    state = learner.save()
    for place in range(len(state) // 8):
        with contextlib.suppress(ValueError):
            loaded = learner.method.load(with_number(state, place, math.nan), 4)
            loaded.ledger.bound = learner.ledger.bound
            if hasattr(loaded.rule, "ceiling"):
                loaded.rule.ceiling = learner.rule.ceiling
            assert loaded.save() == state
    for place in range(len(memo.save()) // 8):
        with pytest.raises(ValueError, match="impossible"):
            learner.method.load_memo(with_number(memo.save(), place, math.nan), len(memo.value))


@pytest.mark.parametrize(
    ("column", "number"), [("prior", 0.0), ("regret", math.inf), ("awake_rounds", -1.0), ("last_awake", 2.0**53)]
)
def test_an_impossible_ledger_is_refused(column, number):
    learner, _ = trained("auto", "square")
    getattr(learner.ledger, column)[2] = number
    with pytest.raises(ValueError, match="impossible"):
        learner.method.load(learner.save(), 4)


@pytest.mark.parametrize(("loss", "value"), [("square", 1e52), ("log", 0.0), ("relative_entropy", 1.0)])
def test_a_prediction_that_cannot_be_scored_is_refused(loss, value):
    learner, memo = trained("auto", loss)
    memo.value[0] = value
    with pytest.raises(ValueError, match="impossible"):
        learner.method.load_memo(memo.save(), len(memo.value))


@pairs()
def test_experts_who_come_and_go_leave_the_others_as_they_were(rule, loss):
    learner, _ = trained(rule, loss)
    visited = learner.copy()
    visited.welcome(["e", "f"])
    visited.retain([0, 1, 2, 3])
    learner.ledger.void_bound()
    assert visited.save() == learner.save()


@pytest.mark.parametrize("rule", ["ml_poly", "ridge"])
def test_dropping_an_expert_is_as_if_it_slept(rule):
    learner, _ = trained(rule, "square")
    forecasts, _ = random_round("square", np.random.default_rng(1), asleep=[1])
    expected = learner.predict(panel_of(forecasts)).value[0]
    learner.retain([0, 2, 3])
    assert learner.predict(panel_of(forecasts[[0, 2, 3]])).value[0] == expected


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ({"a": 6, "b": 2}, None),
        ({"a": 6, "b": 2, "absent": 9}, None),
        ({"a": 6, "b": 4}, [6, 4, 5, 5]),
        ({"a": 6}, [6, 6, 6, 6]),
        ({}, [1, 1, 1, 1]),
    ],
)
def test_a_change_of_prior_is_followed_once(prior, expected):
    old, _ = trained("adahedge", "absolute", prior={"a": 6, "b": 2})
    learner = method_for(policy("adahedge", "absolute") | {"prior": prior}).load(old.save(), 4)
    assert learner.follow_prior(NAMES) == (expected is not None) == math.isnan(learner.ledger.bound)
    assert list(learner.ledger.prior) == (expected or [6, 2, 4, 4])
    assert not learner.follow_prior(NAMES)


SIZES = [0.0, 5e-324, 1e-300, 1e-160, 1e-50, 1.0, 1e50]
NUMBERS = st.sampled_from([*SIZES, *(-size for size in SIZES)])
EXTREMES = {
    "range": [[0, 5e-324], [0, 1e-200], [1e-50, 1e50], [-1e50, 1e50]],
    "eta": [1e-100, 1e100],
    "alpha": [0, 5e-324, 1],
    "lambda": [1e-100, 1e100],
    "tau": [5e-324, 1 - 1e-16],
    "gradient": [True],
    "prior": [{"a": 1e-100, "b": 1e100}],
    "intervals": [[5e-324, 1 - 1e-16]],
}


def extreme_methods(rule, loss):
    """The usual policy, with each extreme value that it accepts."""
    for key, values in EXTREMES.items():
        if key != "tau" or "tau" in LOSSES[loss]:
            for value in values:
                with contextlib.suppress(ConfigError, msgspec.ValidationError):
                    yield method_for(policy(rule, loss, 1e-50, 1e50) | {key: value})


@pytest.mark.parametrize("rule", sorted({rule for rule, loss in PAIRS if loss in WITH_UNITS}))
@settings(max_examples=8)
@given(rounds=st.lists(st.lists(NUMBERS, min_size=4, max_size=4), min_size=8, max_size=8))
def test_extreme_settings_and_numbers_raise_nothing_and_leave_a_state_that_loads(rule, rounds):
    """Python raises on a division by 0 or an overflow, and a restore refuses NaN."""
    for loss in [loss for name, loss in PAIRS if name == rule and loss in WITH_UNITS and loss != "quantiles"]:
        for method in extreme_methods(rule, loss):
            learner = method.start()
            learner.welcome(NAMES[:3])
            for outcome, *forecasts in rounds:
                panel = panel_of(forecasts)
                memo = method.load_memo(learner.predict(panel).save(), 1)
                outcome = method.tuning.clip(outcome)
                if loss != "percentage" or abs(outcome) >= 1e-50:
                    learner.learn(panel, memo, outcome)
            method.load(learner.save(), 3)
