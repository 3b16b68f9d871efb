"""The default rule aims at the mean, or at the quantile that was asked for, at every hour."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.rules.play import Game, values


def rmse(predictions, outcomes):
    return np.sqrt(np.mean((predictions - outcomes) ** 2))


def daily(rounds):
    return 1000 + 200 * np.sin(np.arange(rounds) * np.pi / 12)


def timed(step=timedelta(hours=1), **policy):
    start = datetime(2026, 1, 5, tzinfo=UTC)
    return Game(target_of=lambda number: (start + number * step).isoformat(), **policy)


# Skewed outcomes.

SKEWED = {
    "rare events": (0.01, lambda random, mean: random.random(len(mean)) < mean),
    "small counts": (0.1, lambda random, mean: random.poisson(mean)),
    "rain": (0.2, lambda random, mean: (random.random(len(mean)) < mean / 2) * random.gamma(0.7, 2 / 0.7, len(mean))),
    "a long tail": (10, lambda random, mean: mean * random.lognormal(-0.5, 1, len(mean))),
}


@pytest.mark.parametrize("kind", SKEWED)
def test_experts_who_are_right_on_average_stay_so(kind):
    random, (size, draw) = np.random.default_rng(0), SKEWED[kind]
    mean = size * random.lognormal(-0.125, 0.5, 4000)
    game = Game()
    predictions = values(game.play(mean[:, None] * random.lognormal(-0.02, 0.2, (4000, 3)), draw(random, mean)))
    assert predictions[1000:].sum() == pytest.approx(mean[1000:].sum(), rel=0.07)
    assert game.driver.tally.fates["doubted_outcome"] <= (0 if kind == "rare events" else 3)


def test_a_glitch_is_still_doubted_among_rare_events():
    outcomes = 1.0 * (np.random.default_rng(0).random(500) < 0.05)
    outcomes[400] = 1000
    game = Game()
    game.play([(0.04, 0.05, 0.06)] * 500, outcomes)
    assert game.driver.tally.fates["doubted_outcome"] == 1


# Feeds that fail.


@pytest.mark.parametrize(
    ("errors", "failing", "code"),
    [((50, 80, 80), [0], 0), ((50, 80, 80), [0, 1], 0), ((4, 30, 30), [1, 2], 0), ((4, 30, 30), [1, 2], -999)],
)
def test_a_failed_feed_costs_what_a_silent_one_does(errors, failing, code):
    outcomes = daily(330)
    forecasts = outcomes[:, None] + np.random.default_rng(0).normal(size=(330, 3)) * errors
    runs = []
    for sent in (code, np.nan):
        forecasts[300:, failing] = sent
        runs.append(values(Game().play(forecasts, outcomes, delay=23))[300:])
    assert rmse(runs[0], outcomes[300:]) < 1.25 * rmse(runs[1], outcomes[300:])


def test_a_forecast_of_no_rain_is_no_failed_feed():
    random = np.random.default_rng(0)
    game = Game()
    game.play([(0.1, 0.2, 0.3)] * 200, (random.random(200) < 0.1) * random.uniform(1, 3, 200))
    assert game.predict((0, 3, 3)).set_aside is None


# Errors that repeat.


def test_a_lasting_offset_is_learned_though_outcomes_are_two_days_late():
    outcomes = daily(5000) + 10 + np.random.default_rng(0).normal(0, 10, 5000)
    predictions = values(Game().play(daily(5000)[:, None], outcomes, delay=47))
    assert rmse(predictions[3500:], outcomes[3500:]) < 1.05 * 10


@pytest.mark.parametrize(("step", "slots", "delay"), [(timedelta(hours=1), 24, 23), (timedelta(days=1), 7, 0)])
def test_a_lone_expert_s_errors_are_learned_by_hour_or_by_weekday(step, slots, delay):
    random = np.random.default_rng(0)
    outcomes = 1000 + np.resize(random.normal(0, 30, slots), 1200) + random.normal(0, 10, 1200)
    predictions = values(timed(step).play([(1000,)] * 1200, outcomes, delay))
    assert rmse(predictions[800:], outcomes[800:]) < 1.3 * 10


def test_an_expert_that_is_good_but_biased_by_hour_gets_the_weight():
    random = np.random.default_rng(0)
    outcomes = daily(1500) + random.normal(0, 50, 1500)
    forecasts = outcomes[:, None] + random.normal(size=(1500, 3)) * [5, 30, 30]
    forecasts[:, 0] += np.resize([60, -60], 1500)
    assert timed().play(forecasts, outcomes, delay=5)[-1].weights["e00"] > 0.7


@pytest.mark.parametrize(("length", "delay"), [(1, 0), (24, 23)])
def test_a_model_for_holidays_is_followed_from_its_third(length, delay):
    random, rounds = np.random.default_rng(0), np.arange(100 * length)
    is_holiday = rounds // length % 20 == 19
    outcomes = daily(len(rounds)) * (1 - 0.15 * is_holiday)
    forecasts = daily(len(rounds))[:, None] + random.normal(0, 30, (len(rounds), 5))
    forecasts[:, 0] = np.where(is_holiday, outcomes + random.normal(0, 10, len(rounds)), np.nan)
    later = is_holiday & (rounds >= 40 * length)
    assert rmse(values(Game().play(forecasts, outcomes, delay))[later], outcomes[later]) < 30


def test_a_newcomer_that_was_right_once_is_not_taken_for_a_specialist():
    random = np.random.default_rng(0)
    outcomes = daily(504)
    forecasts = outcomes[:, None] + random.normal(0, 10, (504, 5))
    forecasts[:500, 0] = np.nan
    forecasts[500:, 0] = outcomes[500:] - 40
    outcomes[500] -= 40
    assert not any(each.set_aside for each in Game().play(forecasts, outcomes)[500:])


@pytest.mark.parametrize(("glow", "hum"), [(0.01, 0), (0, 2)])
def test_a_night_that_is_not_exactly_0_is_still_dark(glow, hum):
    random, hours = np.random.default_rng(0), np.arange(720)
    sun = 1000 * np.sin((hours % 24 - 6) * np.pi / 12).round(6).clip(0)
    outcomes = sun * random.uniform(0.3, 1, 30)[hours // 24]
    forecasts = (0.9 * outcomes[:, None] + sun[:, None] * random.normal(0, 0.08, (720, 3))).clip(0)
    forecasts[sun == 0, 2] = glow
    predictions = Game(intervals=[0.9]).play(forecasts, outcomes - (sun == 0) * random.uniform(0, hum, 720), delay=23)
    nights = [each for each, light in zip(predictions[100:], sun[100:], strict=True) if not light]
    assert max(max(each.value, each.intervals["0.9"][1]) for each in nights) < 5


# Intervals and quantiles.


@pytest.mark.parametrize("rule", ["auto", "mean"])
def test_an_interval_holds_as_often_at_a_hard_hour_as_at_an_easy_one(rule):
    is_hard = np.arange(3600) % 24 >= 12
    outcomes = np.random.default_rng(0).normal(1000, np.where(is_hard, 40, 10))
    predictions = timed(rule=rule, intervals=[0.9]).play([(1000,)] * 3600, outcomes, delay=23)
    low, high = np.array([each.intervals["0.9"] for each in predictions]).T
    held = (low <= outcomes) & (outcomes <= high)
    for hours in (is_hard, ~is_hard):
        assert held[1200:][hours[1200:]].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("tau", [0.1, 0.9])
def test_a_bid_holds_its_level_though_outcomes_are_a_day_late(tau):
    outcomes = daily(3000) + np.random.default_rng(0).normal(0, 20, 3000)
    bids = values(Game(loss="pinball", tau=tau).play(daily(3000)[:, None], outcomes, delay=23))
    assert np.mean((outcomes <= bids)[500:]) == pytest.approx(tau, abs=0.025)


def test_an_expert_who_forecasts_the_quantile_itself_is_left_alone():
    random = np.random.default_rng(0)
    spread = random.choice([1, 5], 3000)
    game = Game(loss="pinball", tau=0.9)
    game.play(100 + 1.2816 * spread[:, None], random.normal(100, spread))
    assert game.report.regret < 0.03 * game.report.loss


@pytest.mark.parametrize(("true_spread", "is_widened"), [(3, True), (1, False)])
def test_quantiles_are_widened_only_if_they_are_plainly_too_narrow(true_spread, is_widened):
    sent = {"0.1": 100 - 1.2816, "0.5": 100.0, "0.9": 100 + 1.2816}
    outcomes = np.random.default_rng(0).normal(100, true_spread, 2000)
    game = Game(loss="pinball", quantiles=[0.1, 0.5, 0.9])
    low, _, high = values(game.play([{"raw": sent}] * 2000, outcomes)).T
    assert np.mean(((low <= outcomes) & (outcomes <= high))[500:]) == pytest.approx(0.8, abs=0.04)
    assert (np.median(high) > sent["0.9"]) == is_widened
