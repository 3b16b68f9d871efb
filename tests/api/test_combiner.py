"""`hedgerow.Combiner`, and the package's exports."""

import copy
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import Combiner, ConfigError, HedgerowError, NotFoundError, RejectedError


def test_a_deep_copy_goes_its_own_way():
    def play(combiner, outcomes, first):
        for target, outcome in enumerate(outcomes, first):
            prediction = combiner.advise(target, {"low": 0.0, "high": 10.0})
            combiner.observe(target, outcome)
        return prediction, combiner.report()

    original = Combiner()
    play(original, [1, 2], 0)
    fork = copy.deepcopy(original)
    assert play(fork, [9, 8], 2) == play(Combiner(), [1, 2, 9, 8], 0)
    assert play(original, [3, 4], 2) == play(Combiner(), [1, 2, 3, 4], 0)


def test_a_rejection_survives_the_way_out_of_a_process_pool():
    error = pickle.loads(pickle.dumps(RejectedError("limit", "too many")))
    assert (error.reason, str(error)) == ("limit", "too many")


def test_it_gives_the_backtests_predictions():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(10, 2, (300, 4)), columns=["outcome", "a", "b", "c"])
    frame = frame.mask(generator.random(frame.shape) < [0.1, 0, 0.3, 0.3])
    combiner, values = Combiner(), []
    for target, row in frame.iterrows():
        values.append(combiner.advise(target, row.drop("outcome")).value)
        combiner.observe(target, row["outcome"])
    result = hedgerow.backtest(frame.rename_axis("target"))
    assert values == result.predictions["prediction"].tolist()
    assert combiner.reports() == result.learners


def test_new_advice_revises_a_round_and_repeated_advice_does_not():
    combiner = Combiner("mean")
    assert combiner.advise(1, {"a": 1}).revision == 0
    revised = combiner.advise(1, {"b": 3})
    assert (revised.revision, revised.value) == (1, 2)
    assert combiner.advise(1, {"b": 3}) is None
    assert combiner.advise(1, {"c": None}) is None
    assert combiner.advise(1, {"a": 1, "d": None}) is None
    assert combiner.advise(1, {"c": 5}).revision == 2
    assert combiner.advise(2, {"a": None, "b": pd.NA, "c": np.float32("nan")}) is None


@pytest.mark.parametrize(
    "target",
    [
        "2024-01-05T01:00+01:00",
        date(2024, 1, 5),
        datetime(2024, 1, 5, tzinfo=UTC),
        pd.Timestamp("2024-01-05 01:00", tz="Europe/Paris"),
        np.datetime64("2024-01-05T00:00:00.000000000"),
    ],
)
def test_every_spelling_of_an_instant_is_one_round(target):
    combiner = Combiner("mean")
    assert combiner.advise(target, {"a": np.float32(2)}).target == "2024-01-05T00:00:00Z"
    combiner.observe("2024-01-05", np.int64(5))
    assert combiner.report().loss == 9


def test_levels_and_classes_may_be_numbers():
    quantiles = Combiner("mean", loss="pinball", quantiles=np.array([0.1, 0.9]))
    assert quantiles.advise(1, {"a": {0.1: 1, 0.9: 2}}).value == {"0.1": 1, "0.9": 2}
    classes = Combiner("mean", loss="brier")
    classes.advise(1, {"a": {0: 0.5, 1: 0.5}})
    classes.observe(1, True)
    assert classes.report().loss == 0.5


@pytest.mark.parametrize(
    ("target", "forecasts"),
    [
        (1, {"a": float("inf")}),
        (1, {"a": 1e51}),
        (1, {"a": 10**400}),
        (1, {"a": "1"}),
        (1, {"a": [1]}),
        (1, {"a": {"x": 1}}),
        (1, {"": 1}),
        (1, {"a" * 257: 1}),
        (1, [1, 2]),
        (1.5, {"a": 1}),
        (2**63, {"a": 1}),
        ("soon", {"a": 1}),
        (pd.NaT, {"a": 1}),
    ],
)
def test_bad_advice_is_rejected_and_changes_nothing(target, forecasts):
    combiner = Combiner()
    with pytest.raises(RejectedError):
        combiner.advise(target, forecasts)
    assert combiner.reports() == []


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, np.ma.masked])
def test_a_missing_value_is_a_sleeper_or_an_open_round(missing):
    combiner = Combiner("mean")
    assert combiner.advise(1, {"a": 2, "b": missing}).weights == {"a": 1}
    combiner.observe(1, missing)
    assert combiner.report().rounds == 0


def test_a_drop_at_a_limit_warns():
    combiner = Combiner("mean", open_rounds=1)
    combiner.advise(1, {"a": 1})
    with pytest.warns(RuntimeWarning, match="'default', open rounds were dropped") as caught:
        combiner.advise(2, {"a": 1})
    assert [each.filename for each in caught] == [__file__]


def test_a_late_correction_warns():
    combiner = Combiner("mean")
    for target in range(250):
        combiner.advise(target, {"a": 1})
        combiner.observe(target, 1)
    with pytest.warns(RuntimeWarning, match="too late.*`keep = 250`"):
        combiner.observe(0, 2)


def test_an_outcome_that_is_not_kept_is_final():
    combiner = Combiner(keep=0)
    combiner.advise(1, {"a": 1})
    combiner.observe(1, 2)
    combiner.observe(1, 2)
    with pytest.raises(RejectedError, match="`keep`"):
        combiner.observe(1, 3)
    with pytest.raises(RejectedError, match="already has its outcome"):
        combiner.advise(1, {"a": 2})
    assert combiner.report().rounds == 1


@pytest.mark.parametrize(
    "settings", [{"rule": "best"}, {"etta": 1}, {"rule": "hedge", "eta": -1}, {"seed": object()}, {"streams": "air/*"}]
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(ConfigError):
        Combiner(**settings)


def test_lambda_is_spelled_as_python_allows():
    assert Combiner("ridge", lambda_=2).advise(1, {"a": 1, "b": 3}).value == pytest.approx(2)


def test_an_unknown_learner_is_named():
    with pytest.raises(HedgerowError, match="'load'"):
        Combiner().report("load")


def test_every_export_exists_and_none_is_loaded_before_use():
    assert all(getattr(hedgerow, name).__name__ == name for name in hedgerow.__all__)
    program = "import sys, hedgerow; print(*{'numpy', 'duckdb', 'confluent_kafka'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


@pytest.mark.parametrize(("stream", "horizon"), [(7, None), ("s", 1.0), ("s", float("nan"))])
def test_a_learner_is_found_by_the_names_that_advice_gave_it(stream, horizon):
    combiner = Combiner("mean")
    combiner.advise(1, {"a": 1}, stream=stream, horizon=horizon)
    combiner.observe(1, 3, stream=stream)
    assert combiner.report(stream, horizon).loss == 4


def play(combiner, outcomes):
    for target, outcome in enumerate(outcomes):
        combiner.advise(target, {"low": 0.0, "high": 10.0})
        combiner.observe(target, outcome)
    return combiner


def test_after_a_correction_and_a_withdrawal_it_predicts_as_if_it_had_been_told_right():
    mended = play(Combiner(), [1, 9, 9, 2, 3])
    mended.observe(1, 2)
    mended.observe(2, withdraw=True)
    twin = play(Combiner(), [1, 2, None, 2, 3])
    forecasts = {"low": 1.0, "high": 8.0}
    assert mended.advise(5, forecasts).value == pytest.approx(twin.advise(5, forecasts).value, abs=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("deadline", ["0s", "-2d"])
def test_a_curve_does_what_its_single_events_would(deadline):
    by_curve, singly = (Combiner(refresh=["1h"], deadline=deadline, expire="1s") for _ in range(2))
    noise = np.random.default_rng(0)
    for day in ("1969-12-31", "2026-01-05"):
        targets = pd.date_range(day, periods=4, freq="h")
        for horizon in (48, 24, 24):
            run = pd.DataFrame(noise.normal(10, 2, (4, 2)), targets, ["a", "b"])
            expected = [singly.advise(target, row, horizon=horizon) for target, row in run.iterrows()]
            assert by_curve.advise_curve(run.index, run, horizon=horizon) == expected
        readings = noise.normal(10, 2, 4)
        refreshed = [each for pair in zip(targets, readings, strict=True) for each in singly.observe(*pair) or []]
        assert by_curve.observe_curve(targets, readings) == refreshed
        assert len(refreshed) == 3
    assert by_curve.reports() == singly.reports()
    assert by_curve.report(horizon=24).rounds == 8
    by_curve.observe_curve(targets[:2], withdraw=True)
    assert by_curve.report(horizon=24).rounds == 6


def test_an_invalid_curve_changes_nothing_and_a_late_entry_is_left_out():
    combiner = play(Combiner("mean", keep=0), [1])
    with pytest.raises(RejectedError):
        combiner.advise_curve([1, 2], {"a": [1, {"x": 1}]})
    assert combiner.forecast() == []
    with pytest.warns(RuntimeWarning, match="left out 1 of the curve's 2") as late:
        [prediction] = combiner.advise_curve([0, 1], {"a": [5, 6]}, horizons=[1, 2])
    assert (prediction.target, prediction.horizon, prediction.value) == (1, 2, 6)
    with pytest.warns(RuntimeWarning, match="`keep`") as unkept:
        combiner.observe_curve([0, 1], [7, 8])
    assert combiner.report(horizon=2).loss == 4
    assert {each.filename for each in [*late, *unkept]} == {__file__}


def test_it_looks_up_open_and_kept_rounds():
    combiner = Combiner("mean")
    hours = pd.date_range("2026-01-05 22:00", periods=3, freq="h")
    early = combiner.advise_curve(hours, {"a": [1, 2, 3], "b": [3, 4, 5]}, stream=7, horizon=24)
    revised = combiner.advise(hours[1], {"a": 9}, stream=7, horizon=1)
    combiner.observe(hours[0], 5, stream=7)
    combiner.observe(hours[0], 6, stream=7)

    assert combiner.forecast(7) == [revised, early[2]]
    assert combiner.forecast(7, horizon=24.0) == early[1:]
    assert combiner.forecast(7, start=hours[0].to_numpy(), end=date(2026, 1, 5)) == [early[0], revised]
    why = combiner.explain(hours[0], stream=7)
    assert (why.value, why.outcome, why.corrected) == (2, 6, True)
    assert why.experts == {"a": hedgerow.Contribution(1, 0.5), "b": hedgerow.Contribution(3, 0.5)}
    assert combiner.explain(hours[1], stream=7, horizon=24).value == 3
    with pytest.raises(NotFoundError, match="no open or kept round"):
        combiner.explain("2026-01-01", stream=7)
    with pytest.raises(NotFoundError, match="unknown stream"):
        combiner.forecast()


def test_a_forgotten_value_does_not_pass_for_a_missing_reading():
    with pytest.raises(TypeError, match="needs a value"):
        Combiner().observe(41)
