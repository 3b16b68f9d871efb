"""The gate, and what overrides and exclusions do around it."""

from datetime import datetime

import pytest

from hedgerow import Combiner
from hedgerow.cli.rounds import print_explanation, print_forecasts
from hedgerow.errors import ConfigError
from tests.driver import Driver, rejected

BOTH = {"good": 100, "broken": 50}
NOON, ONE = "2026-01-06T12:00Z", "2026-01-06T13:00Z"


def ms(time):
    return round(1000 * datetime.fromisoformat(time).timestamp())


GATE = ms("2026-01-05T11:00Z")


def desk(**keys):
    return Driver(**{"rule": "mean", "gate": "D-1 11:00"} | keys).set_clock(GATE - 3_600_000)


def values(driver):
    return [each.value for each in driver.published()]


@pytest.mark.parametrize(
    ("gate", "target", "closes"),
    [
        ("D-1 11:00", "2026-03-29T00:00+01:00", "2026-03-28T10:00Z"),  # The day of 23 hours,
        ("D-1 11:00", "2026-03-29T23:00+02:00", "2026-03-28T10:00Z"),
        ("D-1 11:00", "2026-03-30T00:00+02:00", "2026-03-29T09:00Z"),  # and the day after it.
        ("D-1 11:00", "2026-10-25T00:00+02:00", "2026-10-24T09:00Z"),  # The day of 25 hours,
        ("D-1 11:00", "2026-10-25T23:00+01:00", "2026-10-24T09:00Z"),
        ("D-1 11:00", "2026-10-26T00:00+01:00", "2026-10-25T10:00Z"),  # and the day after it.
        ("D-1 02:30", "2026-03-30T12:00+02:00", "2026-03-29T01:30Z"),  # A time that is skipped.
        ("D-1 02:30", "2026-10-26T12:00+01:00", "2026-10-25T00:30Z"),  # A time that happens twice.
        ("45m", "2026-03-29T03:00+02:00", "2026-03-29T00:15Z"),
        ("45m", "2026-10-25T02:00+01:00", "2026-10-25T00:15Z"),
        ("D-2 11:00", "2026-01-06", "2026-01-04T10:00Z"),
    ],
)
def test_advice_is_in_time_up_to_the_gate(gate, target, closes):
    driver = desk(gate=gate, timezone="Europe/Paris")
    with rejected("late_advice", "after the round's gate"):
        driver.advise(target, {"a": 1}, stamp=ms(closes) + 1)
    [prediction] = driver.advise(target, {"a": 1}, stamp=ms(closes), complete=True).published()
    assert ms(prediction.issued) == ms(closes)


@pytest.mark.parametrize("gate", ["D+1 11:00", "D-1 25:00", "11:00", "-1h", "", {"x": "soon"}])
def test_a_bad_gate_is_refused(gate):
    with pytest.raises(ConfigError, match="is not a gate"):
        Combiner(gate=gate)


def test_each_horizon_has_its_own_gate():
    driver = desk(gate={"day-ahead": "D-1 11:00", "intraday": "45m"})
    for horizon, last in [("day-ahead", GATE), ("intraday", ms("2026-01-06T11:15Z"))]:
        driver.advise(NOON, {"a": 1}, horizon=horizon, stamp=last)
        with rejected("late_advice"):
            driver.advise(NOON, {"a": 2}, horizon=horizon, stamp=last + 1)
    assert len(driver.advise(NOON, {"a": 1}, horizon="other", stamp=ms(NOON)).wait().published()) == 3


@pytest.mark.parametrize("restarts", [False, True])
def test_a_round_that_still_waits_is_published_at_its_gate(restarts):
    driver = desk(experts=["a", "vendor"], wait="6h").advise(NOON, {"a": 1}, stamp=GATE - 3_600_000)
    if restarts:
        driver.restart()
    assert not driver.wait(3_599_999).published()
    [bid] = driver.wait(1).published()
    assert (bid.missing, bid.complete, ms(bid.issued)) == (["vendor"], False, GATE - 3_600_000)
    assert not driver.has_timers_due()


def test_nothing_changes_a_frozen_round_and_its_bid_is_scored():
    driver = desk().advise(NOON, BOTH, stamp=GATE - 1, complete=True).override(NOON, 7, stamp=GATE)
    assert values(driver) == [75, 7]
    for value in (8, None):
        with rejected("late_advice", "gate"):
            driver.override(NOON, value, stamp=GATE + 1)
    driver.exclude("broken").advise(NOON, BOTH).restart(rule="mean", gate="D-1 11:00")  # That advice is a mere repeat.
    assert values(driver.settle(NOON, 70, stamp=ms(NOON)).wait()) == []
    assert driver.learner().loss == 25


def test_advice_that_was_sent_in_time_is_not_undone_by_a_later_command():
    driver = desk().advise(NOON, BOTH, stamp=GATE - 2, complete=True).exclude("broken", stamp=GATE + 1)
    assert values(driver.advise(NOON, {"broken": 60}, stamp=GATE - 1)) == [75, 80]


@pytest.mark.parametrize(("before", "after", "refreshed"), [("include", "exclude", 100), ("exclude", "include", 75)])
def test_refresh_goes_on_past_the_gate_under_the_exclusions_of_its_time(before, after, refreshed):
    driver = desk(refresh=["1h"])
    getattr(driver, before)("broken")
    for target in (NOON, ONE):
        driver.advise(target, BOTH, stamp=GATE, complete=True)
    driver.published()
    getattr(driver, after)("broken", stamp=GATE + 1)
    [prediction] = driver.settle(NOON, 90, stamp=ms(NOON)).published()
    assert (prediction.horizon, prediction.value) == ("refresh-1h", refreshed)
    getattr(driver, before)("broken")
    assert values(driver) == [175 - refreshed]


def test_include_brings_no_hindsight_into_a_round_that_only_that_expert_forecast():
    driver = desk(gate=None).exclude("broken").advise(NOON, {"broken": 50}, stamp=GATE)
    with rejected("late_advice", "deadline"):
        driver.advise(NOON, {"broken": 70}, stamp=ms(ONE))
    assert values(driver.include("broken", stamp=ms(ONE)).wait()) == []


def test_an_excluded_expert_sets_no_deadline_for_a_backfill():
    driver = desk(gate=None).exclude("broken").advise(NOON, {"broken": 50}, stamp=GATE)
    for value in (1, 2):
        driver.advise(NOON, {"good": value}, stamp=ms(ONE), complete=True)
    assert values(driver) == [1, 2]


def test_excluding_an_expert_who_sat_the_round_out_revises_nothing():
    assert values(Driver(rule="mean").advise(1, {"good": 1, "broken": None}, complete=True).exclude("broken")) == [1]


def test_a_round_waits_no_longer_for_an_excluded_expert():
    driver = Driver(rule="mean", experts=["good", "vendor"]).advise(1, {"good": 1})
    [prediction] = driver.exclude("vendor").published()
    assert (prediction.complete, prediction.missing) == (True, None)


def test_clearing_finds_the_horizon_that_was_overridden():
    driver = Driver(rule="mean").advise(1, BOTH, horizon="day-ahead", complete=True).override(1, 7)
    driver.advise(1, BOTH, horizon="intraday", complete=True).published()
    assert [(each.horizon, each.value) for each in driver.override(1, None).published()] == [("day-ahead", 75)]


@pytest.mark.parametrize(
    ("keys", "saying"),
    [({"loss": "log"}, "only numbers"), ({"range": [0, 1]}, "from 0 to 1"), ({"loss": "relative_entropy"}, "0 to 1")],
)
def test_an_override_must_suit_the_policy(keys, saying):
    driver = Driver(rule="mean", **keys).advise(1, {"a": 0.5}, complete=True)
    with rejected("invalid_value", saying):
        driver.override(1, 2)


@pytest.mark.parametrize("pattern", ["*", "air/*", "air/paris"])
def test_include_says_that_a_policy_keeps_the_expert_out(pattern):
    driver = Driver({"streams": "air/*", "exclude": ["broken"]}).include("broken", "load/*")
    with rejected("invalid_value", "the policy for 'air/\\*' still excludes 'broken'"):
        driver.include("broken", pattern)


def test_the_terminal_names_who_is_missing(capsys):
    look_up = desk(experts=["a", "vendor"]).advise(NOON, {"a": 1}, stamp=GATE).wait().look_up()
    print_forecasts(look_up.forecasts())
    print_explanation(look_up.explain(NOON))
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split()[-2:] == ["2026-01-05T11:00:00Z", "vendor"]
    assert lines[-2:] == ["Issued: 2026-01-05T11:00:00Z", "Missing: vendor"]


def test_no_clip_is_blamed_for_a_prediction_whose_only_expert_is_excluded(capsys):
    driver = Driver(rule="mean").advise(1, {"broken": 50}, complete=True).exclude("broken").advise(1, {"broken": 60})
    print_explanation(driver.look_up().explain(1))
    printed = capsys.readouterr().out
    assert "stands until another expert forecasts" in printed and "clipped" not in printed


def test_an_expert_who_was_excluded_from_the_start_is_reported_with_the_weight_that_it_returns_to():
    driver = Driver(rule="auto").exclude("b")
    for target in range(2):
        driver.play(target, {"a": 1.0, "b": 2.0}, 1.5)
    [report] = driver.include("b").engine.state.reports()
    prediction = driver.advise(2, {"a": 1.0, "b": 1.0}, complete=True).published()[-1]
    assert {name: expert.weight for name, expert in report.experts.items()} == pytest.approx(prediction.weights)
    assert prediction.weights["b"] > 0.3


def test_advice_that_is_long_past_the_gate_is_told_so_in_days():
    with rejected("late_advice", "is 362.0 days after the round's gate"):
        desk().advise(NOON, BOTH, stamp=GATE + 362 * 86_400_000)
