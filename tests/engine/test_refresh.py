"""`refresh`: an outcome has the rounds that lie one lead ahead of it predicted again."""

import random

import pytest

from hedgerow import Combiner, ConfigError
from hedgerow.events.targets import parse_time
from tests.driver import Driver

NOON = parse_time("2026-01-05T12:00Z", "UTC")[1]


def refreshed(driver):
    return [(each.horizon, each.target, each.value) for each in driver.published() if "refresh" in str(each.horizon)]


def days_ahead(combiner, days=12):
    """Each day's 24 forecasts come before its first reading, and share an error that drifts."""
    noise = random.Random(0)
    drift = 0.0
    outcomes = {}
    predictions = []
    for first in range(0, 24 * days, 24):
        for hour in range(first, first + 24):
            predictions.append(combiner.advise(hour, {"a": 99.0 + hour % 5, "b": 101.0 + hour % 5}))
        for hour in range(first, first + 24):
            drift = 0.95 * drift + noise.gauss(0, 1)
            outcomes[hour] = 100 + hour % 5 + drift
            predictions += combiner.observe(hour, outcomes[hour]) or []
    return predictions, outcomes


def test_a_shorter_lead_is_sharper_and_the_first_predictions_are_untouched():
    plain, _ = days_ahead(Combiner())
    combiner = Combiner(refresh=[1, 3])
    predictions, outcomes = days_ahead(combiner)
    assert [each for each in predictions if each.horizon is None] == plain
    reports = [combiner.report(horizon=horizon) for horizon in ("refresh-1", "refresh-3", None)]
    assert [report.rounds for report in reports] == [12 * 23, 12 * 21, 12 * 24]
    errors = [report.loss / report.rounds for report in reports]
    assert errors == sorted(errors)
    assert errors[0] < errors[2] / 2
    losses = [(each.value - outcomes[each.target]) ** 2 for each in predictions if each.horizon == "refresh-1"]
    assert reports[0].loss == pytest.approx(sum(losses))


def test_each_expert_counts_with_its_newest_forecast_at_any_horizon():
    driver = Driver(rule="mean", refresh=[1, 2])
    driver.advise(2, {"a": 100, "b": 20, "c": 30}, horizon=24).advise(2, {"a": 10, "c": None}, horizon=6)
    assert refreshed(driver.play(0, {"a": 1}, 1)) == [("refresh-2", 2, pytest.approx(20))]
    driver.advise(2, {"a": 40}, horizon=6)  # The refreshed round is newer, but is no source of forecasts.
    assert refreshed(driver.restart().play(1, {"a": 1}, 1)) == [("refresh-1", 2, pytest.approx(30))]
    assert not driver.settle(2, 5).wait().open_rounds()


def test_classes_are_refreshed_and_forecasts_that_cannot_share_a_round_are_left_out():
    driver = Driver(rule="mean", loss="brier", refresh=[1])
    driver.advise(1, {"a": 0.5}, horizon=3).advise(1, {"b": {"x": 1.0}}, horizon=2)
    driver.advise(1, {"c": {"y": 1.0}}, horizon=1)
    assert refreshed(driver.play(0, {"a": 0.5}, 1)) == [("refresh-1", 1, {"x": 0.5, "y": 0.5})]


@pytest.mark.parametrize(
    ("minutes_late", "deadline", "count"), [(5, "0s", 1), (60, "0s", 1), (61, "0s", 0), (5, "-1h", 0)]
)
def test_a_round_that_is_past_its_deadline_is_not_refreshed(minutes_late, deadline, count):
    driver = Driver(refresh=["1h", 1], deadline=deadline)
    for target in ("2026-01-05T12:00Z", "2026-01-05T13:00Z"):
        driver.advise(target, {"a": 7}, stamp=0, complete=True)
    driver.settle("2026-01-05T12:00Z", 7, stamp=NOON + 60_000 * minutes_late)
    assert refreshed(driver) == count * [("refresh-1h", "2026-01-05T13:00:00Z", 7)]


def test_a_lead_of_a_day_reaches_the_next_date_when_the_clocks_change():
    combiner = Combiner(refresh=["1d"], timezone="Europe/Paris")
    for day in ("2026-03-29", "2026-03-30", "9999-12-31"):
        combiner.advise(day, {"a": 1})
    assert [each.target for each in combiner.observe("2026-03-29", 1)] == ["2026-03-29T22:00:00Z"]
    assert combiner.observe("9999-12-31", 1) is None


def test_replayed_history_trains_the_lead_and_publishes_nothing():
    driver = Driver(refresh=[1])
    for target in (0, 1):
        driver.advise(target, {"a": 1.0}, stamp=0, origin=None, complete=True, quiet=True)
    assert not driver.settle(0, 1, origin=None).settle(1, 1, origin=None).published()
    assert driver.learner("refresh-1").rounds == 1


def test_an_outcome_that_releases_a_held_one_settles_the_round_which_that_refreshes():
    driver = Driver(refresh=[1]).advise(0, {"a": 1}).advise(1, {"a": 1}).settle(0, 1)
    assert driver.settle(1, 1, origin=None).learner("refresh-1").rounds == 1


def test_a_refresh_pushes_no_round_out_at_the_limit():
    driver = Driver(refresh=[1, 2], open_rounds=3).advise(1, {"a": 1}).advise(2, {"a": 1}).play(0, {"a": 1}, 1)
    assert refreshed(driver) == [("refresh-1", 1, 1)]
    assert not driver.tally.dropped


def test_leads_come_and_go_with_the_policy_and_the_first_learner_keeps_its_bound():
    driver = Driver().advise(1, {"a": 1}).advise(2, {"a": 1}).play(0, {"a": 1}, 2)
    assert refreshed(driver.restart(refresh=[1]).settle(1, 2).wait()) == [("refresh-1", 2, 1)]
    assert not refreshed(driver.restart(refresh=[]).advise(3, {"a": 1}).settle(2, 2).wait())
    assert driver.learner("refresh-1").rounds == 1
    assert driver.learner().regret_bound is not None


@pytest.mark.parametrize("leads", [[0], [-1], ["0s"], ["-1h"], ["soon"], ["1"], [1.5], [1, 1], "1h"])
def test_bad_leads_are_refused(leads):
    with pytest.raises(ConfigError):
        Combiner(refresh=leads)


def test_a_class_that_only_a_superseded_forecast_named_is_left_out():
    driver = Driver(rule="mean", loss="brier", refresh=[1])
    driver.advise(1, {"a": {"x": 1.0}}, horizon=2).advise(1, {"a": {"y": 1.0}}, horizon=1)
    assert refreshed(driver.play(0, {"a": 0.5}, 1)) == [("refresh-1", 1, {"y": 1.0})]

    # An exclusion sheds such classes, and the stored prediction must still fit the round.
    driver.restart(rule="mean", loss="brier", refresh=[1], exclude=["z"]).advise(
        1, {"b": None}, horizon="refresh-1"
    ).restart().settle(1, "y").wait()
    assert driver.learner("refresh-1").rounds == 1
