"""What the default rule does in a forecasting desk's ordinary troubles."""

import numpy as np
import pytest

from tests.rules.helpers import reloaded
from tests.rules.play import Game, values

ROUNDS = 600
HOURS = np.arange(ROUNDS)
LEVELS = [0.1, 0.5, 0.9]
delays = pytest.mark.parametrize("delay", [0, 23])


def load(errors=(10, 10, 10), seed=0):
    """A daily cycle. Returns a column of forecasts for each expert, and the outcomes."""
    random = np.random.default_rng(seed)
    outcomes = 1000 + 200 * np.sin(HOURS * np.pi / 12) + random.normal(0, 5, ROUNDS)
    return outcomes[:, None] + random.normal(size=(ROUNDS, len(errors))) * errors, outcomes


def during(start, end):
    return (start <= HOURS) & (end > HOURS)


def predict(forecasts, outcomes, delay=0):
    return values(Game().play(forecasts, outcomes, delay))


def rmse(predictions, outcomes, where):
    return np.sqrt(np.mean((predictions - outcomes)[where] ** 2))


def as_quantiles(forecasts, unit=1.0):
    offsets = dict(zip(map(str, LEVELS), (-13, 0, 13), strict=True))
    units = np.broadcast_to(unit, len(forecasts)).tolist()
    return [
        {f"e{k}": {level: (x + offset) * size for level, offset in offsets.items()} for k, x in enumerate(row)}
        for row, size in zip(forecasts.tolist(), units, strict=True)
    ]


def quantile_game():
    return Game(loss="pinball", quantiles=LEVELS)


def doubted(game):
    return game.driver.tally.fates["doubted_outcome"]


def play_with_silence(game, advice, outcomes, silent, delay):
    """As `Game.play`, where some outcomes never come."""
    for t in range(ROUNDS):
        game.advise(advice[t])
        if t >= delay and not silent[t - delay]:
            game.settle(outcomes[t - delay], t - delay)
    return game.take_predictions()


# One expert foresees what the others do not.


def with_events(change, length=1, errors=(10, 10, 10)):
    """Every 100 rounds the outcomes change by about this share, and only the first expert knows."""
    forecasts, outcomes = load(errors)
    sizes = np.array([1.0, 0.7, 0.8, 1.3, 0.7, 1.2])[HOURS // 100] if change > -1 else 1.0
    events = outcomes * change * sizes * (100 - length <= HOURS % 100)
    forecasts[:, 0] += events
    return forecasts, outcomes + events


@delays
@pytest.mark.parametrize(("change", "length"), [(-0.2, 1), (-0.5, 1), (4, 24), (-1, 6)])
def test_an_expert_that_has_foreseen_three_rare_events_is_followed(change, length, delay):
    forecasts, outcomes = with_events(change, length)
    later = HOURS >= 330
    assert rmse(predict(forecasts, outcomes, delay), outcomes, later) < rmse(forecasts[:, 0], outcomes, later)


def test_it_is_followed_though_it_is_the_worst_on_ordinary_days():
    forecasts, outcomes = with_events(2, errors=(40, 10, 10))
    assert rmse(predict(forecasts, outcomes), outcomes, HOURS >= 330) < 15


def test_two_that_foresee_an_event_are_blended():
    forecasts, outcomes = with_events(2, errors=(10,) * 5)
    forecasts[:, 1] += (outcomes - load()[1]) * 1.05
    last = Game().play(forecasts, outcomes)[-1]
    assert (sorted(last.weights), last.set_aside) == (["e00", "e01"], ["e02", "e03", "e04"])


def test_its_glitch_is_still_set_aside_and_costs_it_no_trust():
    forecasts, outcomes = with_events(-0.5)
    forecasts[550:560, 0] *= 1000
    predictions = Game().play(forecasts, outcomes)
    assert all(prediction.set_aside == ["e00"] for prediction in predictions[550:560])
    assert rmse(values(predictions), outcomes, HOURS >= 330) < 10


def test_false_alarms_cost_it_the_trust():
    forecasts, outcomes = with_events(-0.5)
    forecasts[520:560, 0] -= 500
    assert rmse(predict(forecasts, outcomes), outcomes, during(523, 560)) < 15


def test_quantiles_follow_it_too():
    forecasts, outcomes = with_events(4, 24)
    medians = values(quantile_game().play(as_quantiles(forecasts), outcomes))[:, 1]
    assert rmse(medians, outcomes, HOURS >= 330) < 10


def test_its_record_survives_a_restart_and_a_newcomer():
    forecasts, outcomes = with_events(-0.5)
    game = Game()
    game.play(forecasts[:-1], outcomes[:-1])
    assert list(reloaded(game).predict([*forecasts[-1], forecasts[-1, 1]]).weights) == ["e00"]


@delays
def test_columns_that_are_no_forecasts_are_set_aside_though_they_are_most(delay):
    forecasts, outcomes = (50 * each for each in load(errors=(10,)))
    others = np.column_stack([HOURS % 24, 10 + 5 * np.sin(HOURS), HOURS % 168 < 24])
    later = HOURS >= 200
    alone = rmse(predict(forecasts, outcomes, delay), outcomes, later)
    assert rmse(predict(np.hstack([forecasts, others]), outcomes, delay), outcomes, later) < 1.1 * alone


# A sensor sticks.


@delays
@pytest.mark.parametrize("code", [0, -9999, 999_999])
@pytest.mark.parametrize("stuck", [during(300, 306), during(300, 324), during(300, 360) & (HOURS % 3 == 0)])
def test_a_stuck_sensor_costs_what_a_silent_one_does(stuck, code, delay):
    """The errors are so large that 0 is not absurd."""
    forecasts, outcomes = load(errors=(100, 150, 200))
    game = Game()
    ours = values(game.play(forecasts, np.where(stuck, code, outcomes), delay))
    silent = values(play_with_silence(Game(), forecasts, outcomes, stuck, delay))
    assert rmse(ours, outcomes, during(300, 450)) < 1.05 * rmse(silent, outcomes, during(300, 450))
    assert doubted(game) == stuck.sum()
    assert game.report.regret <= game.report.regret_bound


def test_a_meter_at_0_is_doubted_though_the_stream_has_really_been_0():
    forecasts, outcomes = load(errors=(100, 150, 200))
    forecasts[100] = outcomes[100] = 0
    game = Game()
    game.play(forecasts, np.where(during(300, 306), 0, outcomes))
    assert doubted(game) == 6


def test_it_is_not_believed_when_an_expert_echoes_it():
    forecasts, outcomes = load()
    outcomes_seen = np.where(during(300, 324), 999_999, outcomes)
    forecasts[1:, 0] = outcomes_seen[:-1]
    assert rmse(predict(forecasts, outcomes_seen), outcomes, during(300, 400)) < 15


def test_a_first_reading_that_was_believed_is_forgotten_when_it_repeats():
    forecasts, outcomes = load()
    forecasts += np.cumsum(np.random.default_rng(1).normal(0, 1, ROUNDS))[:, None]  # Last errors foretell the next.
    code = forecasts[306].min() - 120
    game = Game()
    ours = values(game.play(forecasts, np.where(during(306, 312), code, outcomes)))
    assert doubted(game) == 5
    silent = values(play_with_silence(Game(), forecasts, outcomes, during(306, 312), 0))
    assert np.abs(ours - silent)[308:313].max() < 10


@pytest.mark.parametrize("jitter", [0, 1])
def test_a_negative_code_is_not_believed_after_a_real_small_negative(jitter):
    forecasts, outcomes = (each / 80 for each in load(errors=(80, 80, 80)))
    outcomes[100] = -0.4
    forecasts[100] = -0.2
    stuck = during(200, 212)
    ours = predict(forecasts, np.where(stuck, -999 + jitter * HOURS / 100, outcomes))
    silent = values(play_with_silence(Game(), forecasts, outcomes, stuck, 0))
    assert rmse(ours, outcomes, during(200, 300)) < 1.02 * rmse(silent, outcomes, during(200, 300))


@pytest.mark.parametrize("chance", [0.03, 0.97])
def test_the_rarer_answer_of_a_yes_or_no_stream_is_no_error_code(chance):
    outcomes = np.random.default_rng(0).random(3000) < chance
    game = Game()
    game.play([(chance - 0.01, chance, chance + 0.01)] * 3000, outcomes)
    assert doubted(game) < 10


def test_quantiles_learn_nothing_from_a_stuck_sensor():
    forecasts, outcomes = load(errors=(10, 20, 30))
    advice, stuck = as_quantiles(forecasts), during(300, 324)
    ours = values(quantile_game().play(advice, np.where(stuck, 999_999, outcomes)))
    silent = values(play_with_silence(quantile_game(), advice, outcomes, stuck, 0))
    assert np.abs(ours - silent).max() < 1


def test_intervals_count_a_stuck_sensor_as_missed_and_do_not_widen():
    forecasts, outcomes = load()
    game = Game(intervals=[0.9])
    predictions = game.play(forecasts, np.where(during(300, 324), 999_999, outcomes))
    low, high = np.array([prediction.intervals["0.9"] for prediction in predictions]).T
    assert (high - low)[300:].max() < 2 * np.median(high - low)
    assert game.report.coverage["0.9"] == pytest.approx(0.9 - 24 / ROUNDS, abs=0.03)


# The level or the unit changes.


@pytest.mark.parametrize("share", [0.05, 0.1, 0.4])
@pytest.mark.parametrize("length", [3, 6, 20])
def test_a_passing_fall_is_forgotten_once_outcomes_are_back(share, length):
    forecasts, outcomes = load()
    fallen = outcomes * (1 - share * during(400, 400 + length))
    after = during(401 + length, 500)
    assert rmse(predict(forecasts, fallen), outcomes, after) < 1.5 * rmse(predict(forecasts, outcomes), outcomes, after)


@delays
@pytest.mark.parametrize("before", [1000, 0.001])
def test_it_keeps_adapting_in_a_new_unit(before, delay):
    forecasts, outcomes = load(errors=(10, 50, 50))
    forecasts[350:] = forecasts[350:, ::-1]
    forecasts += 20
    unit = np.where(HOURS < 200, before, 1)
    ours, steady = predict(forecasts * unit[:, None], outcomes * unit, delay), predict(forecasts, outcomes, delay)
    assert rmse(ours, outcomes, during(200, 250)) < 2.5 * rmse(steady, outcomes, during(200, 250))
    assert rmse(ours, outcomes, HOURS >= 250) < 1.1 * rmse(steady, outcomes, HOURS >= 250)


@pytest.mark.parametrize("before", [1000, 0.001])
def test_intervals_take_up_a_new_unit(before):
    forecasts, outcomes = load()
    unit = np.where(HOURS < 200, before, 1)
    runs = (Game(intervals=[0.9]).play(forecasts * c[:, None], outcomes * c)[230:] for c in (unit, np.ones(ROUNDS)))
    ours, steady = (np.mean([np.diff(prediction.intervals["0.9"]) for prediction in run]) for run in runs)
    assert ours == pytest.approx(steady, rel=0.15)


def test_the_screen_of_quantiles_takes_up_a_new_unit():
    forecasts, outcomes = load()
    forecasts[220, 0] *= 3
    unit = np.where(HOURS < 200, 1000, 1)
    assert quantile_game().play(as_quantiles(forecasts, unit), outcomes * unit)[220].set_aside == ["e0"]


# The experts are unanimous.


def solar(experts):
    random = np.random.default_rng(0)
    sun = 1000 * np.maximum(np.sin((HOURS % 24 - 6) * np.pi / 12), 0).round(6)
    outcomes = sun * random.uniform(0.3, 1, ROUNDS // 24)[HOURS // 24]
    forecasts = 0.9 * outcomes[:, None] + sun[:, None] * random.normal(0, 0.08, (ROUNDS, experts))
    return forecasts.clip(0), outcomes, sun == 0


@delays
@pytest.mark.parametrize("experts", [1, 3])
def test_a_solar_night_is_0_and_so_is_its_interval(experts, delay):
    forecasts, outcomes, night = solar(experts)
    predictions = Game(intervals=[0.9]).play(forecasts, outcomes, delay)
    low, high = np.array([prediction.intervals["0.9"] for prediction in predictions]).T
    assert not np.array([values(predictions), low, high])[:, night].any()
    day = ~night & (HOURS > 100)
    assert np.mean(((low <= outcomes) & (outcomes <= high))[day]) > 0.8
    assert np.mean([prediction.bias for prediction, is_day in zip(predictions, day, strict=True) if is_day]) > 5


def test_a_meter_that_hums_at_night_brings_no_sunshine():
    forecasts, outcomes, night = solar(3)
    hum = np.random.default_rng(1).uniform(0, 0.5, ROUNDS)
    assert not predict(forecasts, outcomes + hum)[night & (HOURS > 100)].any()


def test_unanimous_experts_who_are_wrong_are_corrected():
    forecasts, outcomes, night = solar(3)
    assert predict(forecasts, outcomes + 100)[night & (HOURS > 300)].mean() == pytest.approx(100, rel=0.3)


# A stream is short, and its outcomes are late.


def test_a_lead_that_will_not_last_costs_little_over_the_plain_average():
    """Each expert's errors come in long swings, so the one that has done best is no better than the others."""
    random = np.random.default_rng(0)
    ours = average = 0.0
    for _ in range(60):
        weeks = np.arange(20)[:, None]
        forecasts = 100 + 10 * np.sin(weeks / 3 + random.uniform(0, 2 * np.pi, 6)) + random.normal(0, 2, (20, 6))
        outcomes = 100 + random.normal(0, 5, 20)
        ours += np.sum((predict(forecasts, outcomes, delay=3) - outcomes) ** 2)
        average += np.sum((forecasts.mean(axis=1) - outcomes) ** 2)
    assert np.sqrt(ours / average) < 1.03


def test_outcomes_that_came_late_earn_less_confidence():
    forecasts, outcomes = load(errors=(1, 30, 30))
    prompt, late = Game(), Game()
    prompt.play(forecasts[:12], outcomes[:12])
    late.play(forecasts[:12], outcomes[:12], delay=11)
    assert 1 / 3 < late.predict(forecasts[12]).weights["e00"] < 0.6 < prompt.predict(forecasts[12]).weights["e00"]
