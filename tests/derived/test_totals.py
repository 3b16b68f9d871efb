"""The life of a total's round, in one engine."""

import math
import random

import pytest

from hedgerow.events import limits
from tests.driver import Driver

EAST = {"totals": [{"stream": "east", "parts": ["a", "b"]}]}
NOON = "2026-01-05T12:00:00Z"
NOON_MS = 1_767_614_400_000


def east(**keys):
    return Driver({"rule": "auto", **keys}, derived=EAST)


def predict(driver, target, stamp=None, **values):
    for part, value in values.items():
        driver.advise(target, {"x": value}, stream=part, complete=True, stamp=stamp)
    return driver


def observe(driver, target, **values):
    for part, value in values.items():
        driver.settle(target, value, stream=part, withdraw=value is None)
    return driver


def totals(driver, stream="east"):
    return [each for each in driver.finish().published() if each.stream == stream]


def outcome(driver, target):
    return driver.finish().look_up_stored().explain(target, stream="east").outcome


def test_no_partial_sum_is_published_and_the_absent_part_is_named():
    driver = predict(east(), 1, a=10.0)
    assert totals(driver) == []
    assert driver.head("east").missing == ("b",)
    [total] = totals(predict(driver, 1, b=5.0))
    assert (total.value, total.parts, total.weights) == (15, {"a": 10, "b": 5}, {"parts": 1})
    assert driver.head("east").missing == ()


def test_horizons_are_added_up_apart():
    driver = east().advise(1, {"x": 1.0}, "a", horizon=1).advise(1, {"x": 2.0}, "b", horizon=2)
    assert totals(driver) == []
    assert [(each.horizon, each.value) for each in totals(driver.advise(1, {"x": 4.0}, "b", horizon=1))] == [(1, 5)]


@pytest.mark.parametrize("rule", ["auto", "ridge", "ml_poly"])
def test_with_no_experts_it_is_the_sum_however_far_off_its_own_outcomes_are(rule):
    driver, rng = east(rule=rule, intervals=[0.8]), random.Random(1)
    for target in range(60):
        predict(driver, target, a=rng.gauss(50, 3), b=rng.gauss(20, 3))
        a, b, total = driver.finish().published()
        assert (total.value, total.bias) == (math.fsum([a.value, b.value]), 0)
        observe(driver, target, a=50.0, b=20.0, east=rng.gauss(85, 1))
    assert total.intervals["0.8"][0] < 85 < total.intervals["0.8"][1]


def test_with_experts_the_parts_are_moved_to_add_up_and_the_part_that_errs_takes_the_gap():
    driver, rng = east(), random.Random(2)
    for target in range(80):
        noisy = rng.gauss(20, 8)
        predict(driver, target, a=100.0, b=20.0).advise(target, {"own": 100 + noisy}, "east", complete=True)
        *_, total = published = driver.finish().published()
        assert sum(total.parts.values()) == pytest.approx(total.value)
        observe(driver, target, a=100 + rng.gauss(0, 0.1), b=noisy)
    assert total.weights["own"] > 0.9
    assert total.parts == pytest.approx({"a": published[0].value, "b": noisy}, abs=1)


def test_overrides_and_exclusions_of_parts_reach_it_and_its_own_override_moves_the_parts():
    driver = predict(east(), 1, a=30.0).advise(1, {"x": 8.0, "y": 12.0}, "b", complete=True)
    assert totals(driver)[-1].value == 40
    assert totals(driver.override(1, 50.0, stream="a"))[-1].parts == {"a": 50, "b": 10}
    assert totals(driver.exclude("x", "b"))[-1].value == 62
    assert totals(driver.override(1, 124.0, stream="east"))[-1].parts == pytest.approx({"a": 100, "b": 24})


def test_a_revision_that_leaves_the_sum_alone_still_shows_in_the_parts():
    driver = predict(east().set_clock(1), 1, a=1.0, b=2.0)
    assert [each.parts for each in totals(predict(driver, 1, a=2.0, b=1.0))] == [{"a": 1, "b": 2}, {"a": 2, "b": 1}]


def test_a_curve_from_each_part_makes_one_prediction_of_each_round():
    parts = [f"p{number}" for number in range(20)]
    driver = Driver({}, derived={"totals": [{"stream": "east", "parts": parts}]}).set_clock(1)
    for run in (1.0, 2.0):
        for stamp, part in enumerate(parts):
            driver.send({"stream": part, "targets": [1, 2, 3], "forecasts": {"x": [run] * 3}, "complete": True}, stamp)
        assert [each.value for each in totals(driver.wait())] == [20 * run] * 3


def test_its_outcome_needs_every_part_and_follows_corrections_and_withdrawals():
    driver = observe(predict(east(), 1, a=1.0, b=2.0), 1, a=3.0)
    assert outcome(driver, 1) is None
    assert outcome(observe(driver, 1, b=4.0), 1) == 7
    assert outcome(observe(driver.restart(), 1, a=5.0), 1) == 9
    assert outcome(observe(driver, 1, b=None), 1) is None
    assert outcome(observe(driver, 1, b=1.0), 1) == 6
    assert driver.learner(stream="east").loss == 9
    assert driver.look_up_stored().explain(1, stream="east").parts == {"a": 1, "b": 2}


@pytest.mark.parametrize("own_stamp", [5, 500])
@pytest.mark.parametrize("own_is_first", [True, False])
def test_its_own_outcome_beats_its_parts_until_it_is_withdrawn(own_is_first, own_stamp):
    driver = predict(east(), 1, a=1.0, b=2.0)
    for is_own in (own_is_first, not own_is_first):
        if is_own:
            driver.settle(1, 10.0, "east", stamp=own_stamp).finish()
        else:
            driver.settle(1, 3.0, "a", stamp=100).settle(1, 4.0, "b", stamp=100).finish()
    assert outcome(driver, 1) == 10
    assert outcome(driver.settle(1, 5.0, "a", stamp=600), 1) == 10
    assert outcome(driver.withdraw(1, stream="east", stamp=700), 1) == 9


def test_a_corrected_reading_leaves_the_shares_as_if_it_had_been_right():
    def last_parts(glitch):
        driver, rng = east(rule="mean"), random.Random(3)
        for target in range(12):
            a, b = rng.gauss(10, 3), rng.gauss(10, 1)
            observe(predict(driver, target, a=10.0, b=10.0), target, a=a, b=b + glitch * (target == 4))
            if target == 4:
                true = b
        predict(observe(driver, 4, b=true), 12, a=10.0, b=10.0).advise(12, {"own": 40.0}, "east")
        return totals(driver)[-1].parts

    assert last_parts(900) == pytest.approx(last_parts(0))


def test_a_revision_from_before_the_gate_counts_though_it_arrives_after():
    gate = NOON_MS - 3_600_000
    parts, total = (east(gate="1h").set_clock(gate - 9).own_only(*own) for own in (["a", "b"], ["east"]))
    total.receive_news(predict(parts, NOON, gate - 9, a=1.0, b=2.0).take_news())
    total.wait(60_000).receive_news(predict(parts, NOON, gate, a=5.0).take_news())
    assert [each.value for each in totals(total)] == [3, 7]


def test_its_own_earlier_gate_freezes_it_and_that_is_counted():
    driver = Driver({"streams": "east", "gate": "2h"}, derived=EAST)
    predict(predict(driver, NOON, NOON_MS - 8_000_000, a=1.0, b=2.0), NOON, NOON_MS - 9, a=5.0)
    assert [each.value for each in totals(driver)] == [3]
    assert driver.tally.troubles == {("late_part", "east"): 1}


def test_a_total_of_totals():
    driver = Driver({}, derived={"totals": [{"stream": "all", "parts": ["east", "c"]}, *EAST["totals"]]})
    predict(driver, 1, c=4.0, a=1.0, b=2.0)
    assert totals(predict(driver, 1, a=11.0), "all")[-1].parts == {"east": 13, "c": 4}
    assert observe(driver, 1, a=1.0, b=1.0, c=1.0).finish().look_up().explain(1, stream="all").outcome == 3


def test_refreshed_parts_add_up_at_their_own_horizon():
    driver = east(refresh=[1])
    observe(predict(predict(driver, 1, a=1.0, b=2.0), 2, a=3.0, b=4.0), 1, a=2.0, b=3.0)
    a, b, total = [each for each in driver.finish().published() if each.horizon == "refresh-1"]
    assert (total.stream, total.value) == ("east", a.value + b.value)


def test_experts_that_a_wide_policy_names_are_not_missed_in_it():
    [total] = totals(predict(east(experts=["x"]).set_clock(1), 1, a=1.0, b=2.0))
    assert (total.complete, total.missing) == (True, None)


def test_replayed_history_is_learned_but_not_published():
    driver = east().set_clock(1).advise(1, {"x": 1.0}, "a", quiet=True).advise(1, {"x": 2.0}, "b", quiet=True)
    assert totals(observe(driver, 1, a=1.0, b=1.0)) == []
    assert driver.learner(stream="east").rounds == 1


def test_parts_can_be_changed_and_the_total_can_be_ended():
    driver = predict(east(), 1, a=1.0)
    driver.derived = {"totals": [{"stream": "east", "parts": ["c", "a"]}]}
    assert totals(predict(driver.restart(), 1, c=2.0))[-1].parts == {"c": 2, "a": 1}
    driver.derived = {}
    assert "no longer a total" in driver.restart().consequences[0]
    driver.assert_all_is_stored()


def test_parts_with_two_kinds_of_target_are_counted_as_unfit():
    driver = predict(predict(east(), 1, a=1.0), NOON, b=1.0)
    assert driver.tally.troubles == {("unfit_part", "east"): 1}


def test_the_state_stops_growing():
    driver, sizes = east(rule="mean", keep=4), []
    for target in range(600):
        observe(predict(driver, 2 * target, a=1.0, b=2.0), 2 * target, a=1.0, b=1.0)
        predict(driver, 2 * target + 1, a=1.0)  # Its other part never comes.
        if target in (343, 599):
            sizes.append(len([each for each in driver.records() if each.stream == "east"]))
    assert sizes[1] <= sizes[0] + 1


def test_its_own_events_wait_only_once_for_a_part_that_has_stopped():
    driver = predict(east().set_clock(1), 1, a=1.0).advise(1, {"own": 3.0}, "east", complete=True)
    driver.settle(1, 3.0, "east").advise(2, {"own": 4.0}, "east", complete=True)
    assert driver.restart().wait(limits.PARTS_PATIENCE_MS - 1).learner(stream="east").rounds == 0
    assert [each.value for each in driver.wait(1).published()] == [4]
    assert driver.settle(2, 4.0, "east").learner(stream="east").rounds == 2
    assert driver.tally.troubles == {("stalled_parts", "east"): 1}


def test_a_total_of_rolling_curves_is_their_sum_at_every_lead_and_its_outcomes_do_not_wait():
    driver, rng = east(intervals=[0.8]).set_clock(1), random.Random(4)
    for now in range(60):
        for target in range(now, now + 4):
            predict(driver, target, a=rng.gauss(50, 3), b=rng.gauss(20, 3))
        assert all(each.value == math.fsum(each.parts.values()) and not each.bias for each in totals(driver))
        observe(driver, now, a=50.0, b=20.0, east=rng.gauss(85, 1))
        assert driver.learner(stream="east").rounds == now + 1
    assert len(driver.head("east").horizons) > 1


@pytest.mark.parametrize("restarts", [False, True])
def test_its_wait_for_more_revisions_ends_at_the_gate(restarts):
    gate_ms = NOON_MS - 3_600_000
    driver = east(gate="1h", wait="10m").set_clock(gate_ms - 60_000)
    predict(driver, NOON, gate_ms - 60_000, a=100.0, b=200.0).override(NOON, 50.0, stream="a")
    assert [each.value for each in driver.published() if each.stream == "east"] == [300]
    driver = driver.restart() if restarts else driver
    assert driver.wait(59_000).published() == []
    assert [(each.stream, each.value) for each in driver.wait(1000).published()] == [("east", 250)]
