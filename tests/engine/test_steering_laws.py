"""The two laws of steering: an override teaches nothing, and an excluded expert is as if asleep."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hedgerow.events.types import RejectedError
from tests.driver import Driver
from tests.events import advice, correction, outcome, withdrawal

NUMBERS = [
    {"rule": "auto"},
    {"rule": "auto", "refresh": [1], "intervals": [0.8], "thresholds": [0.5]},
    {"rule": "ml_poly", "refresh": [1, 2]},
    {"rule": "ridge", "experts": ["a", "c"]},
    {"rule": "median"},
]
EVERY_SHAPE = [
    *NUMBERS,
    {"rule": "auto", "loss": "log"},
    {"rule": "boa", "loss": "brier", "refresh": [1]},
    {"rule": "auto", "loss": "pinball", "quantiles": [0.1, 0.9]},
    {"rule": "weighted_majority", "loss": "zero_one"},
]

targets, horizons, experts = st.integers(0, 4), st.sampled_from([None, None, 1]), st.sampled_from("abc")
# Who reports, who of those sends null, and a seed for the numbers.
advising = st.tuples(
    st.just("advise"),
    targets,
    horizons,
    st.sets(experts, min_size=1),
    st.sets(experts, max_size=1),
    st.integers(0, 2),
    st.booleans(),
)
observing = st.tuples(st.sampled_from(["settle", "settle", "correct", "withdraw"]), targets)
disturbing = st.tuples(st.sampled_from(["wait", "commit", "restart"]))
overriding = st.tuples(st.just("override"), targets, horizons, st.sampled_from([None, 0.25, 9172.0]))
excluding = st.tuples(st.sampled_from(["exclude", "exclude", "include"]), experts)


def scripts(*further):
    """`one_of` would drop the repeats that make advice the most common step."""
    kinds = st.sampled_from([advising, advising, advising, observing, disturbing, *further])
    return st.lists(kinds.flatmap(lambda kind: kind), min_size=15, max_size=40)


def take(driver, policy, step, asleep=""):
    match step:
        case "advise", target, horizon, reporters, passers, seed, complete:
            numbers = advice(10 * target + seed, policy)["forecasts"]
            sent = {name: None if name in passers else numbers[name] for name in sorted(reporters - set(asleep))}
            driver.advise(target, sent, horizon=horizon, complete=complete)
        case "settle", target:
            driver.settle(**outcome(target, policy))
        case "correct", target:
            driver.settle(**correction(target, policy))
        case "withdraw", target:
            driver.settle(**withdrawal(target))
        case "override", target, horizon, value:
            driver.override(target, value, horizon=horizon)
        case name, *arguments:
            getattr(driver, name)(*arguments)


def play(driver, policy, script, asleep=""):
    for step in script:
        with suppress(RejectedError):
            take(driver, policy, step, asleep)
    driver.finish().assert_all_is_stored()
    return driver


def without_reopening(script):
    """Drop each withdrawal of an outcome that came when only `b` had advised its target.

    That outcome has settled a round, as it would had `b` sent null. With no round, withdrawing it lets advice in again.
    """
    advised, unadvised = set(), set()
    for step in script:
        if step[0] == "advise" and step[3] != {"b"}:
            advised.add(step[1])
        elif step[0] in ("settle", "correct") and step[1] not in advised:
            unadvised.add(step[1])
        if step[0] != "withdraw" or step[1] not in unadvised:
            yield step


def waiting_before_exclusions(script):
    """End every wait before each exclusion.

    A round whose experts are all excluded keeps its last prediction, which depends on when a wait ended.
    """
    for step in script:
        if step[0] == "exclude":
            yield ("wait",)
        yield step


def combined(driver):
    """Each round's last prediction, less what an override changes, and what depends on when a wait ended."""
    last = {}
    for each in driver.predictions:
        value = each.override.combined if each.override else each.value
        last[each.target, each.horizon] = value, each.weights, each.bias, each.intervals, each.exceedance
    return last


def learned(driver, but_for=""):
    """The reports of the learners that have scored a round. The figures of one expert may be left out.

    The errors of what was published are always left out, since they score overrides.
    """
    return {
        report.horizon: replace(
            report, published=None, experts={k: v for k, v in report.experts.items() if k != but_for}
        )
        for report in driver.reports()
        if report.rounds
    }


@pytest.mark.parametrize("policy", NUMBERS, ids=str)
@settings(max_examples=25)
@given(scripts(overriding, overriding, excluding).map(waiting_before_exclusions).map(list))
def test_an_override_teaches_nothing(policy, script):
    steered = play(Driver(policy), policy, script)
    plain = play(Driver(policy), policy, [step for step in script if step[0] != "override"])
    assert learned(steered) == learned(plain)
    assert combined(steered) == combined(plain)


@pytest.mark.parametrize("policy", EVERY_SHAPE, ids=str)
@settings(max_examples=20)
@given(scripts().map(without_reopening).map(list), st.booleans())
def test_an_excluded_expert_is_as_if_asleep(policy, script, by_hand):
    driver = Driver(policy).exclude("b") if by_hand else Driver(policy | {"exclude": ["b"]})
    excluded = play(driver, policy, script)
    asleep = play(Driver(policy), policy, script, asleep="b")
    assert combined(excluded) == combined(asleep)
    assert learned(excluded, but_for="b") == learned(asleep)


@pytest.mark.parametrize("policy", EVERY_SHAPE, ids=str)
@settings(max_examples=10)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.none() | st.integers(0, 3)), min_size=6, max_size=12))
def test_only_the_exclusions_at_a_rounds_last_prediction_count(policy, days):
    """Each day's advice is followed by a command, perhaps a restart, the outcome, and perhaps a correction."""
    steered, plain = Driver(policy), Driver(policy)
    for target, (is_excluded, restarts, corrected_back) in enumerate(days):
        step = "advise", target, None, set("abc"), set(), 0, True
        take(steered, policy, step)
        (steered.exclude if is_excluded else steered.include)("b")
        take(plain, policy, step, asleep="b" if is_excluded else "")
        if restarts:
            steered.restart()
        for driver in (steered, plain):
            driver.settle(**outcome(target, policy))
            if corrected_back is not None:
                driver.settle(**correction(max(target - corrected_back, 0), policy))
    steered.include("b")
    for driver in (steered, plain):
        play(driver, policy, [("advise", len(days), None, set("abc"), set(), 0, True)])
    assert combined(steered) == combined(plain)
    assert steered.learner().experts["b"].rounds == steered.learner().rounds


@pytest.mark.parametrize("policy", EVERY_SHAPE, ids=str)
@settings(max_examples=12)
@given(scripts(overriding, excluding, excluding))
def test_steering_ends_alike_whatever_the_timers_and_restarts_do(policy, script):
    calm = [step for step in script if step[0] not in ("wait", "commit", "restart")]
    disturbed, undisturbed = (play(Driver(policy), policy, steps) for steps in (script, calm))
    assert learned(disturbed) == learned(undisturbed)
    for name in disturbed.streams():
        Driver(policy).import_([record for record in disturbed.records() if record.stream == name])
