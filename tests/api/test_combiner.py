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
from hedgerow import Combiner, ConfigError, HedgerowError, RejectedError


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


def test_a_stale_outcome_warns():
    combiner = Combiner("mean")
    for target in range(250):
        combiner.advise(target, {"a": 1})
        combiner.observe(target, 1)
    with pytest.warns(RuntimeWarning, match="older than all"):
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
