"""What the summary says when a score should not be taken at its word, and that it is silent otherwise."""

import json

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.history.backtest import delay


def load(size=600, persistence=0.0, seed=0):
    """Hourly forecasts that share an error. Where it persists, the last outcome gives the next error away."""
    generator = np.random.default_rng(seed)
    shared = np.zeros(size)
    for t in range(1, size):
        shared[t] = persistence * shared[t - 1] + generator.normal(0, 10)
    outcome = 1000 + 200 * np.sin(np.arange(size) * np.pi / 12)
    forecasts = {name: outcome + shared + generator.normal(0, 5, size) for name in "abc"}
    return pd.DataFrame({"target": pd.date_range("2026-01-01", periods=size, freq="h"), "outcome": outcome} | forecasts)


def said(result, words):
    return next((line for line in result.summary if words in line), "")


def rmse(result):
    return f"{(result.scores.loss[0] / result.scores.rounds[0]) ** 0.5:#.5g}"


@pytest.mark.parametrize("lag", [None, "1h"])
def test_a_gain_that_needs_the_last_outcome_comes_with_the_score_at_a_days_delay(lag):
    frame = load(persistence=0.95)
    prompt = hedgerow.backtest(frame, lag=lag)
    delayed = hedgerow.backtest(frame, delay="24h", lag=lag)
    best = delayed.scores[delayed.scores.kind == "expert"].iloc[0]
    assert f"the RMSE is {rmse(delayed)}, and not {rmse(prompt)}. " in said(prompt, "day's delay")
    assert f"The best expert, '{best['name']}', has {best.score:#.5g}. " in said(prompt, "day's delay")


def test_no_delay_is_suggested_where_one_is_given_or_would_change_nothing():
    frame = load(persistence=0.95)
    results = [
        hedgerow.backtest(frame, delay="1h"),
        hedgerow.backtest(frame.assign(cutoff=frame.target - pd.Timedelta(hours=1))),
        hedgerow.backtest(frame.assign(target=pd.date_range("2026-01-01", periods=len(frame)))),
        hedgerow.backtest(frame, "mean"),
    ]
    assert not any(said(result, "day's delay") for result in results)


@pytest.mark.parametrize(("numbers", "rounds"), [(1800, 600), (900, 301)])
def test_a_large_history_is_delayed_on_a_sample(monkeypatch, numbers, rounds):
    frames = [load(persistence=0.95, seed=seed).assign(stream=f"s{seed}") for seed in range(2)]
    expected = rmse(hedgerow.backtest(frames[0].head(rounds), delay="24h"))
    monkeypatch.setattr(delay, "SAMPLE_NUMBERS", numbers)
    assert f"on a sample of the history, the RMSE is {expected}" in said(hedgerow.backtest(pd.concat(frames)), "delay")


def test_covariates_are_named_and_poor_forecasts_are_not():
    frame = load()
    generator = np.random.default_rng(1)
    frame = frame.assign(
        temperature=frame.outcome / 100,
        holiday=0,
        pressure=generator.normal(1000, 200, len(frame)),
        climatology=1000,
        biased=frame.a + 400,
        glitchy=frame.b.where(frame.index % 100 > 0, 1e7),
    )
    line = said(hedgerow.backtest(frame), "covariates")
    assert ": 'holiday', 'pressure', 'temperature'." in line
    assert "--expert" in line


def test_forecasts_that_were_set_aside_are_named():
    frame = load()
    frame.loc[[100, 200], "b"] = 1e9
    frame.loc[300, "c"] = -1e9
    line = said(hedgerow.backtest(frame), "absurd")
    assert line.startswith("3 forecasts")
    assert "2 from 'b' (first at 2026-01-05T04:00:00Z); 1 from 'c' (at 2026-01-13T12:00:00Z)" in line


def test_doubted_outcomes_are_named_and_the_scores_are_given_without_them():
    frame = load()
    frame.loc[100:106, "outcome"] = 999_999
    result = hedgerow.backtest(frame)
    line = said(result, "seemed false")
    assert line.startswith("7 outcomes")
    assert line.endswith("at 2026-01-05T08:00:00Z; and 2 more.")
    forecasts = frame[["a", "b", "c"]].assign(mean=frame[["a", "b", "c"]].mean(axis=1))
    errors = forecasts.assign(ours=result.predictions.prediction).sub(frame.outcome, axis=0).drop(range(100, 107))
    rmses = (errors**2).mean() ** 0.5
    best = rmses[["a", "b", "c"]].idxmin()
    assert said(result, "Without the rounds of those outcomes").endswith(
        f"RMSE is {rmses['ours']:#.5g} for the combination, and {rmses['mean']:#.5g} for the mean. "
        f"The best expert, '{best}', has {rmses[best]:#.5g}."
    )


def test_a_best_expert_who_skipped_rounds_is_set_against_the_combination_on_its_own():
    frame = load(200)
    frame.loc[100, "outcome"] = 999_999
    frame["sharp"] = (frame.outcome + 1).where(frame.index > 50).where(frame.index != 100)
    result = hedgerow.backtest(frame)
    ours = ((result.predictions.prediction - frame.outcome)[frame.sharp.notna()] ** 2).mean() ** 0.5
    assert said(result, "Without the rounds of those outcomes").endswith(
        f"'sharp', forecast 148 of those 199 rounds. Over them it has 1.0000, and the combination {ours:#.5g}."
    )


@pytest.mark.parametrize(
    ("spelling", "step", "place"), [("%F", "D", "2026-01-11"), ("%F %R", "h", "2026-01-01T10:00:00+01:00")]
)
def test_targets_are_named_in_their_streams_timezone(spelling, step, place):
    frame = load(30).assign(target=pd.date_range("2026-01-01", periods=30, freq=step).strftime(spelling))
    frame.loc[10, "outcome"] = 999_999
    result = hedgerow.backtest(frame, timezone="Europe/Paris")
    assert said(result, "Most of").endswith(f"at {place}.")
    assert said(result, "seemed false").endswith(f"at {place}.")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_near_copies_are_named_in_their_groups(seed, unit):
    frame = load(100, seed=seed)
    noise = np.random.default_rng(seed).normal(0, 0.5, (2, len(frame)))
    frame = frame.assign(a2=frame.a + noise[0], a3=frame.a.where(frame.index % 5 > 0), c2=frame.c + noise[1])
    frame.iloc[:, 1:] = frame.iloc[:, 1:] * unit
    assert ": 'a', 'a2', 'a3'; 'c', 'c2'. " in said(hedgerow.backtest(frame, "mean"), "near-copies")


def test_experts_are_no_near_copies_for_sharing_a_glitch_a_night_or_a_game_of_chance():
    frame = load(100)
    glitch = frame.assign(outcome=frame.outcome.where(frame.index != 90, 1e9))
    nights = frame.set_index("target").mul(frame.index % 24 > 15, axis=0)
    generator = np.random.default_rng(0)
    chances = generator.uniform(0.3, 0.7, 200)
    odds = {name: chances + generator.normal(0, 0.01, 200) for name in "abc"}
    game = pd.DataFrame({"target": range(200), "outcome": generator.binomial(1, chances)} | odds)
    assert not any(
        said(hedgerow.backtest(each, "mean"), "near-copies") for each in (glitch, nights.reset_index(), game)
    )


@pytest.mark.parametrize(("shift", "words"), [(1, "1 step earlier"), (-1, "1 step later"), (2, "2 steps earlier")])
@pytest.mark.parametrize(("shifted", "delay"), [(["a", "b", "c"], None), (["a", "b", "c"], "24h"), (["b"], "24h")])
def test_forecasts_that_fit_another_target_better_are_named(shift, words, shifted, delay):
    frame = load(100).drop(index=[40, 41])
    frame[shifted] = load(100)[shifted].shift(shift)
    line = said(hedgerow.backtest(frame, "mean", delay=delay), "fit the outcomes")
    assert line.startswith(f"The forecasts of {', '.join(map(repr, shifted))} fit the outcomes much better {words} ")


@pytest.mark.parametrize("steps_ahead", [1, 2, 3, 6])
def test_a_forecast_is_not_shifted_for_leaning_on_the_last_outcome_or_being_too_high(steps_ahead):
    frame = load(100).assign(outcome=lambda rows: rows.outcome + 300 * rows.index)
    frame = frame.assign(naive=frame.outcome.shift(steps_ahead), high=frame.outcome + frame.a - frame.b + 300)
    result = hedgerow.backtest(frame, "mean", experts=["naive", "high"], delay=f"{steps_ahead}h")
    assert not said(result, "fit the outcomes")


@pytest.mark.parametrize("prior", [{"a": 5}, {"a": 5, "b": 5}, {"a": 5, "b": 1}])
def test_a_prior_gets_a_warning_if_it_changes_nothing(prior, recwarn):
    frame = load(10)
    plain, favoured = (hedgerow.backtest(frame, "hedge", eta=0.01, prior=each).predictions for each in ({}, prior))
    is_idle = np.allclose(plain.prediction, favoured.prediction, rtol=1e-12)
    assert is_idle == (prior.get("b") != 1)
    assert any("`prior` changes nothing" in str(warning.message) for warning in recwarn) == is_idle


def test_a_few_rounds_with_most_of_the_loss_are_named():
    frame = load()
    frame.loc[[100, 200, 300], "outcome"] += [1000, 950, 850]
    line = said(hedgerow.backtest(frame, "mean"), "Most of")
    assert line.endswith("comes from 2 of 600 rounds: at 2026-01-05T04:00:00Z; at 2026-01-09T08:00:00Z.")


def test_a_sound_history_gets_no_warning():
    assert len(hedgerow.backtest(load(), delay="24h").summary) == 3  # Its size, its timing and its zone.


def test_json_and_the_table_have_the_same_summary(backtest):
    content = load(persistence=0.95).to_csv(index=False)
    summary = json.loads(backtest(content, "--json").stdout)["summary"]
    assert any("day's delay" in line for line in summary)
    assert backtest(content).stdout.splitlines()[: len(summary)] == summary
