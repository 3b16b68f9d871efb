"""A stream's policy changes across a restart."""

from itertools import permutations

import msgspec
import numpy as np
import pytest

from hedgerow.engine.records import RoundRecord
from hedgerow.errors import HedgerowError
from hedgerow.events.types import RejectedError
from tests.driver import Driver
from tests.events import advice, outcome, rounds

POLY, HEDGE = {"rule": "ml_poly"}, {"rule": "hedge", "eta": 5.0}
POLICIES = [
    {},
    {"intervals": [0.8]},
    {"range": [0, 1], "intervals": [0.5, 0.9]},
    {"loss": "absolute"},
    {"loss": "log"},
    {"loss": "pinball", "quantiles": [0.1, 0.9]},
    {"loss": "pinball", "quantiles": [0.1, 0.5, 0.9]},
    {"rule": "ridge"},
    {"rule": "ridge", "lambda": 3.0, "prior": {"a": 2.0}},
    {"rule": "aggregating", "range": [0, 1]},
    {"rule": "aggregating", "range": [-1, 2], "exclude": ["b"]},
    {"rule": "aggregating", "loss": "brier"},
    {"rule": "weighted_majority", "loss": "zero_one"},
]


def taught(policy, open_rounds=()):
    driver = Driver(policy)
    driver.feed(rounds(range(30), policy))
    return driver, driver.feed([advice(target, policy) for target in open_rounds])


def future(driver, policy=None):
    return [prediction.value for prediction in driver.feed(rounds(range(100, 130), policy))]


@pytest.mark.parametrize(
    "same", [POLY, POLY | {"gradient": True}, POLY | {"wait": "1h", "experts": ["a"], "exclude": ["z"]}]
)
def test_a_policy_that_learns_alike_changes_nothing_and_says_nothing(same):
    driver, _ = taught(POLY, [30])
    restarted = driver.copy(same)

    assert restarted.consequences == []
    assert restarted.feed([outcome(30), *rounds([31])]) == driver.feed([outcome(30), *rounds([31])])
    assert restarted.only_report() == driver.only_report()


@pytest.mark.parametrize("rule", ["auto", "ml_poly", "adahedge", "ridge", "mean"])
def test_a_new_rule_predicts_as_if_the_stream_were_new(rule):
    restarted = taught(HEDGE | {"prior": {"a": 0.01, "c": 50.0}})[0].copy({"rule": rule})

    [line] = restarted.consequences
    assert f"`rule` changed from hedge to {rule}" in line
    assert "weights and regret start afresh" in line
    fresh = Driver({"rule": rule})
    assert future(restarted) == future(fresh)
    assert restarted.only_report() == fresh.only_report()


def test_a_new_rate_keeps_the_regrets_and_gives_up_the_bound():
    driver, _ = taught(HEDGE)
    restarted = driver.copy(HEDGE | {"eta": 10.0})

    assert restarted.consequences == [
        "`eta` changed from 5.0 to 10.0: what was learned is kept, and no bound applies any more"
    ]
    [before], [after] = driver.feed([advice(30)]), restarted.feed([advice(30)])
    assert after.weights["a"] / after.weights["b"] == pytest.approx((before.weights["a"] / before.weights["b"]) ** 2)
    driver.feed([outcome(30)]), restarted.feed([outcome(30)])
    assert driver.only_report().regret_bound is not None
    assert (restarted.only_report().rounds, restarted.only_report().regret_bound) == (31, None)


@pytest.mark.parametrize(
    ("old", "new", "factor"), [({}, {"a": 1.0, "b": 4.0}, 4), ({"a": 1.0, "b": 4.0}, {}, 1 / 4), ({"b": 2.0}, {}, 1)]
)
def test_a_new_prior_applies_to_the_experts_who_are_there(old, new, factor):
    driver, _ = taught(HEDGE | {"prior": old})
    restarted = driver.copy(HEDGE | {"prior": new})

    assert "the prior changed" in restarted.consequences[0]
    assert restarted.copy(HEDGE | {"prior": new}).consequences == []
    [before], [after] = driver.feed([advice(30)]), restarted.feed([advice(30)])
    assert after.weights["b"] / after.weights["a"] == pytest.approx(factor * before.weights["b"] / before.weights["a"])


@pytest.mark.parametrize(
    "new", [POLY | {"range": [0.7, 1]}, POLY | {"intervals": [0.9]}, {"rule": "mean", "range": [0.7, 1]}]
)
def test_the_prediction_that_was_published_is_the_one_that_is_scored(new):
    driver, [published] = taught(POLY, [30])
    restarted = driver.copy(new)
    before = restarted.only_report().loss

    assert restarted.feed([{"stream": "s", "target": 30, "value": 0.9}]) == []
    assert published.value < 0.7
    assert restarted.only_report().loss - before == pytest.approx((published.value - 0.9) ** 2)


def test_a_new_range_keeps_the_weights_and_clips_from_then_on():
    driver, _ = taught(POLY)
    restarted = driver.copy(POLY | {"range": [0.7, 1]})

    assert restarted.consequences[0].startswith("`range` changed from unset to [0.7, 1.0]: what was learned is kept")
    [before], [after] = driver.feed([advice(30)]), restarted.feed([advice(30)])
    assert after.weights == before.weights
    assert before.value < 0.7 <= after.value


def test_new_intervals_keep_the_weights():
    driver, _ = taught(POLY)
    restarted = driver.copy(POLY | {"intervals": [0.9]})

    assert future(restarted) == future(driver)
    [prediction] = restarted.feed([advice(200)])
    assert prediction.intervals.keys() == {"0.9"}


def test_a_waiting_outcome_that_the_new_range_forbids_is_dropped_and_its_round_stays_open():
    driver, _ = taught(POLY)
    driver.feed([{"stream": "s", "target": 30, "forecasts": {"a": 0.5}}])
    driver.settle(30, -999.0)
    restarted = driver.copy(POLY | {"range": [0, 1]})
    restarted.finish()

    assert any("are dropped" in line for line in restarted.consequences)
    assert restarted.only_report().rounds == 30
    restarted.feed([outcome(30)])
    assert restarted.only_report().rounds == 31


def test_an_excluded_expert_leaves_the_open_rounds_and_is_still_scored():
    driver, _ = taught(POLY, [30, 31])
    driver.feed([advice(32, complete=False) | {"forecasts": {"a": 9.0, "b": 0.5}}])
    restarted = driver.copy(POLY | {"exclude": ["a"]})
    restarted.finish()

    assert restarted.consequences == [
        "`exclude` changed: the open rounds that are not past their gate or deadline are revised"
    ]
    *revised, waited = restarted.published()
    assert [(each.target, each.revision, set(each.weights)) for each in revised] == [
        (30, 1, {"b", "c"}),
        (31, 1, {"b", "c"}),
    ]
    assert (waited.target, waited.value, waited.weights) == (32, 0.5, {"b": 1.0})
    restarted.feed(map(outcome, (30, 31, 32)))
    excluded = restarted.only_report().experts["a"]
    assert (restarted.only_report().rounds, excluded.rounds, excluded.weight, excluded.excluded) == (33, 33, 0, True)
    assert restarted.copy(POLY | {"exclude": ["a"]}).consequences == []


def test_a_class_that_only_an_excluded_expert_named_leaves_with_a_new_revision():
    policy = {"rule": "mean", "loss": "brier"}
    driver = Driver(policy)
    driver.feed([advice(0) | {"forecasts": {"a": {"D": 1.0}, "b": {"H": 0.75, "A": 0.25}}}])
    restarted = driver.copy(policy | {"exclude": ["a"]})

    [revised] = restarted.feed([{"stream": "s", "target": 0, "value": "H"}])
    assert (revised.revision, revised.value) == (1, {"A": 0.25, "H": 0.75})
    assert restarted.only_report().loss == pytest.approx(2 * 0.25**2)


def test_a_new_loss_scores_the_open_rounds_whose_forecasts_still_fit():
    driver, [published] = taught(POLY, [30])
    restarted = driver.copy(POLY | {"loss": "absolute"})
    restarted.feed([outcome(30)])

    assert "`loss` changed from square to absolute: weights and regret start afresh" in restarted.consequences[0]
    assert restarted.only_report().rounds == 1
    assert restarted.only_report().loss == pytest.approx(abs(published.value - outcome(30)["value"]))


def test_a_new_shape_empties_the_open_rounds_and_their_revisions_count_on():
    new = {"rule": "mean", "loss": "log"}
    restarted = taught(POLY, [30])[0].copy(new)

    assert "are emptied" in restarted.consequences[0]
    assert [prediction.revision for prediction in restarted.feed([advice(30, new)])] == [1]
    with pytest.raises(RejectedError, match="already has its outcome"):
        restarted.feed([advice(29, new)])


def test_after_any_change_the_state_is_sound_is_stored_and_goes_on_learning():
    for old, new in permutations(POLICIES, 2):
        driver, _ = taught(old, [30])
        driver.feed([advice(31, old, complete=False) | {"forecasts": {"b": advice(31, old)["forecasts"]["b"]}}])
        restarted = driver.copy(new)

        assert restarted.consequences, (old, new)
        restarted.assert_all_is_stored()
        assert restarted.copy().consequences == [], (old, new)
        restarted.feed([outcome(30, new), outcome(31, new)])
        assert b"null" not in msgspec.json.encode(future(restarted, new)), (old, new)


def test_a_change_is_refused_exactly_where_it_would_discard_something():
    def holdings(driver):
        [learner] = driver.status().learners()
        awake = [np.isfinite(np.frombuffer(each.forecasts)).any() for each in driver.records(RoundRecord)]
        return driver.learner().rounds, max((scored for *_, scored in learner.intervals()), default=0), awake

    policies = [*POLICIES, {"open_rounds": 1}, {"wait": "1h"}]
    for old in POLICIES:
        driver, _ = taught(old, [30, 31])
        for new in policies:
            careful = Driver(new)
            if holdings(driver.copy(new)) == holdings(driver):
                careful.load(driver.records(), may_discard=False)
                continue
            with pytest.raises(HedgerowError, match=r"In 's': `.*discards.*--accept-policy-change"):
                careful.load(driver.records(), may_discard=False)
            with pytest.raises(RejectedError, match=r"import --accept-policy-change.*In 's'"):
                careful.import_(driver.records())
            assert (careful.streams(), careful.has_changes()) == ([], False)


def test_thresholds_may_change_but_not_vanish_unasked():
    records = taught(POLY | {"thresholds": [0.5]})[0].records()
    assert Driver(POLY | {"thresholds": [0.6]}).load(records, may_discard=False).consequences
    with pytest.raises(HedgerowError, match="what the thresholds have learned"):
        Driver(POLY).load(records, may_discard=False)


def test_a_name_that_leaves_the_prior_is_like_any_other():
    restarted = taught(HEDGE | {"prior": {"a": 1.0, "b": 9.0}})[0].copy(HEDGE | {"prior": {"a": 1.0}})
    [after], [even] = restarted.feed([advice(30)]), taught(HEDGE)[0].feed([advice(30)])
    assert after.weights == pytest.approx(even.weights)


def test_a_reset_keeps_the_open_rounds_and_the_memory_of_settled_targets():
    driver, [published] = taught(POLY, [30])
    driver.reset()
    driver.feed([outcome(29), outcome(30)])

    assert driver.only_report().rounds == 1
    assert driver.only_report().loss == pytest.approx((published.value - outcome(30)["value"]) ** 2)
    assert future(driver) == future(Driver(POLY))
