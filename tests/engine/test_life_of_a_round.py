from datetime import datetime

import pytest

from tests.driver import Driver, rejected

NOON = "2026-01-05T12:00:00Z"


def ms(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)


def test_with_nobody_to_expect_a_round_waits_from_its_first_advice():
    driver = Driver().advise(1, {"a": 1.0}).wait(1500).advise(1, {"b": 3.0}).wait(499)
    assert driver.published() == []
    [prediction] = driver.wait(1).published()
    assert (prediction.value, prediction.weights, prediction.complete) == (2.0, {"a": 0.5, "b": 0.5}, False)


def test_a_round_is_published_when_the_named_experts_have_reported():
    driver = Driver(experts=["a", "b", "c"]).advise(1, {"a": 1.0, "guest": 3.0}).advise(1, {"b": 5.0})
    assert driver.published() == []
    [prediction] = driver.advise(1, {"c": None}).published()
    assert (prediction.value, prediction.complete) == (pytest.approx(3.0), True)


def test_an_expert_is_expected_until_it_has_missed_three_settled_rounds():
    driver = Driver().play(0, {"a": 1.0, "b": 2.0}, 1.0)
    for target in (1, 2, 3):
        driver.published()
        assert driver.advise(target, {"a": 1.0}).published() == []
        driver.settle(target, 1.0).wait()
    driver.published()
    assert [prediction.complete for prediction in driver.advise(4, {"a": 1.0}).published()] == [True]


def test_a_round_with_no_forecast_publishes_and_scores_nothing():
    driver = Driver().advise(1, {"a": None}, complete=True).settle(1, 5.0).wait()
    assert (driver.published(), driver.learner().rounds) == ([], 0)


def test_changed_advice_is_a_revision_and_repeated_advice_is_nothing():
    driver = Driver(experts=["a"]).advise(1, {"a": 1.0}).advise(1, {"a": 1.0}).advise(1, {"a": None})
    driver.advise(1, {"a": 1.0}, complete=True).advise(1, {"a": 2.0}).advise(1, {"b": 4.0})
    assert [(each.revision, each.value) for each in driver.published()] == [(0, 1.0), (1, 2.0), (2, 3.0)]
    assert driver.tally.fates["repeated_advice"] == 3


def test_advice_after_the_deadline_is_late_only_where_some_came_in_time():
    driver = Driver(deadline="1m").advise(NOON, {"a": 1.0}, stamp=ms(NOON) + 60_000)
    with rejected("late_advice", "deadline"):
        driver.advise(NOON, {"b": 2.0})
    driver.advise(NOON, {"a": 1.0})  # A repeat is not late.
    driver.advise("2026-01-05T11:00:00Z", {"a": 1.0}).advise("2026-01-05T11:00:00Z", {"b": 2.0})
    assert [len(each.weights) for each in driver.wait().published()] == [1, 2]


def test_a_date_has_until_the_end_of_its_local_day():
    driver = Driver(timezone="Europe/Paris").advise("2026-01-05", {"a": 1.0}, stamp=ms("2026-01-05T22:59:59.998Z"))
    driver.advise("2026-01-05", {"b": 1.0})
    with rejected("late_advice"):
        driver.advise("2026-01-05", {"c": 1.0})
    assert driver.wait().published()[0].target == "2026-01-04T23:00:00Z"


@pytest.mark.parametrize(
    ("timezone", "day", "start"),
    [("America/Santiago", "2024-09-08", "04:00"), ("America/Havana", "2024-11-03", "04:00")],
    ids=["midnight is skipped", "midnight comes twice"],
)
def test_a_date_is_its_first_instant_where_the_clocks_change_at_midnight(timezone, day, start):
    [prediction] = Driver(timezone=timezone).advise(day, {"a": 1.0}).wait().published()
    assert prediction.target == f"{day}T{start}:00Z"


def test_a_day_that_a_timezone_skipped_is_not_taken_for_the_next():
    with rejected("invalid_value"):
        Driver(timezone="Pacific/Apia").advise("2011-12-30", {"a": 1.0})


def test_spellings_of_one_instant_or_horizon_are_one_round():
    driver = Driver(timezone="Europe/Paris").advise("2026-01-05T13:00:00.250", {"a": 1.0}, horizon=1)
    [prediction] = driver.advise("2026-01-05 07:00:00.25-05:00", {"b": 3.0}, horizon="1").wait().published()
    assert (prediction.target, prediction.horizon, prediction.value) == ("2026-01-05T12:00:00.25Z", 1, 2.0)


@pytest.mark.parametrize(
    "target",
    [
        "2026-03-29T02:30:00",
        "2026-10-25T02:30:00",
        "soon",
        "",
        "0001-01-01T00:00+09",
        "2026010518",
        "1701011200000",
        "2026-01-05+01:00",
        "2026-01-05T18.5Z",
    ],
)
def test_a_target_that_names_no_single_instant_is_invalid(target):
    with rejected("invalid_value"):
        Driver(timezone="Europe/Paris").advise(target, {"a": 1.0})


def test_a_stream_cannot_mix_times_and_integers():
    with rejected("invalid_value", "integers"):
        Driver().advise(1, {"a": 1.0}).advise(NOON, {"a": 1.0})


def test_an_outcome_first_publishes_its_streams_advice_and_only_then_teaches():
    driver = Driver().advise(1, {"a": 0.0, "b": 10.0}, complete=True).advise(2, {"a": 0.0, "b": 10.0}).settle(1, 0.0)
    assert [each.value for each in driver.published()] == [5.0, 5.0]
    assert driver.advise(3, {"a": 0.0, "b": 10.0}).published()[0].value < 5.0


def test_what_was_published_is_scored_and_never_a_recomputed_prediction():
    driver = Driver(experts=["a", "b"]).advise(1, {"a": 0.0, "b": 10.0}).advise(2, {"a": 0.0, "b": 10.0})
    learner = driver.settle(2, 0.0).settle(1, 0.0).learner()
    assert (learner.rounds, learner.loss, learner.regret, learner.experts["b"].regret) == (2, 50.0, 50.0, -150.0)


def test_predicting_changes_no_learner():
    driver = Driver().play(1, {"a": 1.0}, 1.0)
    before = driver.learner()
    assert driver.advise(2, {"a": 1.0, "new": 2.0}).learner() == before


def test_an_outcome_settles_every_horizon_and_each_has_its_own_learner():
    driver = Driver(experts=["a"]).advise(1, {"a": 1.0}, horizon=1).advise(1, {"a": 3.0}, horizon="day").settle(1, 0.0)
    assert (driver.learner("1").loss, driver.learner("day").loss) == (1.0, 9.0)


def test_outcomes_that_are_missing_repeated_or_in_conflict():
    driver = Driver(experts=["a"], keep=0).advise(1, {"a": 1.0})
    driver.settle(1, None).settle(1, 3.0).settle(1, 3.0).settle(7, 1.0)
    with rejected("conflicting_outcome", "3.0"):
        driver.settle(1, 4.0)
    with rejected("late_advice", "already has its outcome"):
        driver.advise(1, {"b": 1.0})
    assert (driver.learner().rounds, driver.learner().loss) == (1, 4.0)
    assert driver.tally.fates == {"missing_outcome": 1, "repeated_outcome": 1, "unmatched_outcome": 1}


def test_an_outcome_waits_for_advice_that_it_overtook():
    driver = Driver(experts=["a", "b"]).advise(1, {"a": 1.0}, stamp=10).settle(1, 0.0, stamp=30)
    assert driver.learner().rounds == 0
    assert driver.advise(1, {"b": 3.0}, stamp=20).learner().loss == 4.0


def test_an_outcome_with_no_round_is_kept_for_advice_stamped_before_it():
    driver = Driver().settle(1, 0.0, stamp=30).settle(2, 0.0, stamp=31).wait(3_600_000).restart()
    with rejected("late_advice"):
        driver.advise(2, {"a": 1.0}, stamp=32)
    assert driver.advise(1, {"a": 1.0}, stamp=10).advise(1, {"b": 3.0}, stamp=30).wait().learner().loss == 4.0


def test_later_advice_releases_an_outcome_only_where_one_partition_carries_the_stream():
    for origin, rounds in ((0, 1), (1, 0)):
        driver = Driver().advise(1, {"a": 1.0}).settle(1, 0.0, origin=origin).advise(2, {"a": 1.0})
        assert driver.learner().rounds == rounds


def test_an_outcome_waits_briefly_however_long_advice_may():
    assert Driver(wait="1h").advise(1, {"a": 1.0}).settle(1, 0.0).wait(5000).learner().rounds == 1


def test_a_sleeper_is_neither_used_nor_blamed():
    driver = Driver().play(1, {"a": 1.0, "b": 2.0}, 0.0)
    before = driver.learner().experts["b"]
    after = driver.play(2, {"a": 1.0, "b": None}, 0.0).learner().experts["b"]
    assert (after.rounds, after.loss, after.regret) == (before.rounds, before.loss, before.regret)
    assert driver.published()[-1].weights == {"a": 1.0}


def test_the_first_matching_policy_wins():
    driver = Driver({"streams": "air/*", "rule": "mean", "range": [0, 10], "exclude": ["old"]}, {"rule": "mean"})
    for stream in ("air/x", "Air/x"):
        driver.advise(1, {"a": -4.0, "b": 2.0, "old": 8.0}, stream, complete=True)
    assert sorted(each.value for each in driver.published()) == pytest.approx([1.0, 2.0])
    with rejected("invalid_value", "range"):
        driver.settle(1, 11.0, "air/x")


def test_one_bad_forecast_rejects_the_whole_event():
    driver = Driver()
    with rejected("invalid_value", "'b' must be a number"):
        driver.advise(1, {"a": 1.0, "b": {"H": 1.0}})
    assert driver.commit() == 0


def test_quiet_advice_is_published_where_readers_have_seen_its_round():
    driver = Driver().advise(1, {"a": 1.0}, complete=True)
    for target in (1, 2):
        driver.advise(target, {"a": 9.0}, stamp=5, origin=None, quiet=True)
    assert [(each.target, each.value) for each in driver.published()] == [(1, 1.0), (1, 9.0)]


def test_a_first_event_that_is_rejected_or_empty_creates_no_stream():
    driver = Driver(range=[0, 1]).advise(1, {})
    with rejected("invalid_value"):
        driver.advise(1, {"a": {"x": 1.0}})
    with rejected("invalid_value"):
        driver.settle(1, 2.0)
    assert driver.streams() == []
    assert driver.play(NOON, {"a": 1.0}, 1.0).learner().rounds == 1
