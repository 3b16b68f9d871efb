"""The law: a backtest of a deployment's history, under its policy, gives the combined values that it did."""

import random

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.events.targets import spell_time
from tests.past.desk import Desk

HOUR = 3_600_000
START = 1_767_225_600_000  # 2026-01-01.
EXPERTS = {"a": 1, "b": 3, "c": 6}  # Each with the size of its errors.

SHAPES = {
    "number": ({"intervals": [0.8]}, lambda x: x, lambda y: y),
    "quantiles": (
        {"loss": "pinball", "quantiles": [0.1, 0.5, 0.9]},
        lambda x: {"0.1": x - 2, "0.5": x, "0.9": x + 2},
        lambda y: y,
    ),
    "classes": ({"loss": "log"}, lambda x: {"up": x / 100, "down": 1 - x / 100}, lambda y: "up" if y > 50 else "down"),
    "binary": ({"loss": "brier"}, lambda x: x / 100, lambda y: int(y > 50)),
}


def run_a_desk(seed, keys, shape="number", timed=True, lateness=(1, 6), horizons=(None,), targets=100):
    """Hourly rounds that are forecast from nine hours ahead, with all that may happen within the law's terms.

    Advice is partial, revised, null or late. Outcomes come in order, after `lateness` hours, and some come twice or
    never. Experts are excluded for a while, and rounds are overridden.
    """
    rng = random.Random(seed)
    settings, as_forecast, as_outcome = SHAPES[shape]
    desk = Desk(**keys, **settings)
    truth = [rng.uniform(30, 70) for _ in range(targets)]
    spell = (lambda hour: spell_time(1000 * (START + hour * HOUR))) if timed else int
    script = []

    def at(hours, act, *arguments, **options):
        script.append((START + int(hours * HOUR), act, arguments, options))

    arrival = -np.inf
    for hour, value in enumerate(truth):
        for horizon in horizons:
            for expert in [*EXPERTS, rng.choice(list(EXPERTS))]:
                forecast = None if rng.random() < 0.1 else as_forecast(value + 2 + rng.gauss(0, EXPERTS[expert]))
                at(hour - rng.uniform(2, 9), desk.advise, spell(hour), {expert: forecast}, horizon=horizon)
        if shape == "number" and rng.random() < 0.1:
            at(hour - rng.uniform(2, 6), desk.override, spell(hour), 1000.0)
        # With no deadline, a round that is passed over could be revised after later outcomes, which no cutoff can say.
        if hour < targets - 4 and (rng.random() < 0.95 or not timed):
            arrival = max(arrival + 0.001, hour + rng.uniform(*lateness))
            for delay in (0, 7) if rng.random() < 0.3 else (0,):
                at(arrival + delay, desk.observe, spell(hour), as_outcome(value))
    for expert in ("a", "c"):
        hours = rng.uniform(0, targets - 30)
        at(hours, desk.exclude, expert)
        at(hours + rng.uniform(5, 20), desk.exclude, expert, False)
    at(2 * targets, desk.observe, spell(2 * targets), as_outcome(50))  # Whatever still waits is then published.

    for timestamp, act, arguments, options in sorted(script, key=lambda step: step[0]):
        desk.now = max(desk.now, timestamp)
        act(*arguments, **options)
    return desk


def assert_the_law(desk, path, keys):
    result = hedgerow.backtest(desk.write(path), **keys)
    table = pd.DataFrame(result.predictions)
    table = table.dropna(subset=[name for name in ("prediction", "q0.5", "p_up") if name in table])
    if table.target.dtype.kind == "M":
        table["target"] = table.target.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    rows = {(row["stream"], row.get("horizon"), row["target"]): row for row in table.to_dict("records")}
    compared = 0
    for key, prediction in desk.published().items():
        if key not in rows:  # All who had forecast it were excluded afterwards.
            assert set(prediction.weights) <= {"a", "c"}
            continue
        value = prediction.override.combined if prediction.override else prediction.value
        for name, number in value.items() if isinstance(value, dict) else [("", value)]:
            column = next(each for each in (f"q{name}", f"p_{name}", "prediction") if each in table)
            assert rows[key][column] == pytest.approx(number, rel=0, abs=1e-9), key
        compared += 1
    assert compared == len(rows) > 80
    return result


@pytest.mark.parametrize(
    ("seed", "keys", "options", "file"),
    [
        (1, {"keep": 5, "gate": "3h"}, {}, "history.csv"),
        (2, {"keep": 0, "exclude": ["b"]}, {}, "history.parquet"),
        (3, {"keep": 5, "rule": "ml_poly"}, {"timed": False, "horizons": (1, 2)}, "history.csv.gz"),
        (
            4,
            {"gate": "3h", "rule": "boa"},
            {"lateness": (-2.9, -2.5)},
            "history.csv",
        ),  # As prices come before their hour.
        (5, {"gate": "3h", "rule": "boa"}, {"lateness": (-5, -4)}, "history.parquet"),
        (6, {"keep": 5}, {"shape": "quantiles"}, "history.csv"),
        (7, {"keep": 5}, {"shape": "classes"}, "history.csv"),
        (8, {"keep": 5}, {"shape": "binary"}, "history.parquet"),
    ],
)
def test_a_backtest_of_the_history_repeats_the_deployment(seed, keys, options, file, tmp_path):
    desk = run_a_desk(seed, keys, **options)
    result = assert_the_law(desk, tmp_path / file, keys | SHAPES[options.get("shape", "number")][0])

    scores = pd.DataFrame(result.scores).set_index("name")
    if "shape" in options:  # Nothing is overridden there.
        assert scores.loss["published"] == pytest.approx(scores.loss["auto"])
        assert desk.report()["scores"][0]["score"] == pytest.approx(scores.score["auto"], rel=0.02)
    assert scores.kind["published"] == "baseline"
    assert scores.rounds["published"] == scores.rounds["mean"]
    assert not any(name.startswith("hedgerow") for name in scores.index)


def test_a_backtest_can_use_the_forecasts_that_were_excluded(tmp_path):
    desk = Desk(rule="mean", exclude=["b"])
    desk.play([1])
    desk.exclude("a")
    desk.advise(2, {"a": 10, "b": 20, "c": 60}, complete=True)
    path = desk.write(tmp_path / "history.csv")

    def predictions(**options):
        return list(hedgerow.backtest(path, "mean", **options).predictions["prediction"])

    assert predictions(exclude=["b"]) == [1, 60]
    assert predictions() == [3, 40]
    assert predictions(ignore=["hedgerow_excluded"]) == [3, 30]


def test_refreshed_rounds_are_listed_and_a_backtest_makes_them_again(tmp_path):
    desk = Desk(refresh=[1])
    for target in range(30):
        desk.advise(target, {"a": target % 7, "b": 3}, complete=True)
    for target in range(29):
        desk.observe(target, target % 7 + 1)
    frame = desk.frame()
    again = pd.DataFrame(hedgerow.backtest(desk.write(tmp_path / "history.csv"), refresh=[1]).predictions)
    assert (frame.horizon == "refresh-1").sum() == 29
    assert list(again.prediction) == pytest.approx(list(frame.hedgerow_combined), abs=1e-9)


@pytest.mark.parametrize("names", [("gam", "ar"), ("gam", "gam_lower"), ("outcome", "hedgerow_x"), ("index", "expert")])
def test_a_combiners_history_obeys_the_law_whatever_its_experts_are_called(names):
    rng = random.Random(0)
    combiner = hedgerow.Combiner(gate="5d")  # It has no clock, so it takes advice whose cutoff is past that.
    said = []
    for day in range(1, 21):
        said.append(combiner.advise(f"2026-01-{day:02}", {name: rng.gauss(10, 2) for name in names}).value)
        if day > 3:
            combiner.observe(f"2026-01-{day - 3:02}", rng.gauss(11, 1))
    frame = combiner.history()
    assert list(frame.drop_duplicates("target").hedgerow_combined) == said
    assert list(hedgerow.backtest(frame, gate="5d").predictions.prediction) == pytest.approx(said, rel=0, abs=1e-9)
    assert combiner.history(start="2026-01-05", end="2026-01-06").target.nunique() == 2
    assert combiner.history("other/*").empty
