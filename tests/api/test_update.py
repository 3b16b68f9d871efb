"""`Combiner.update`, and the combiner of a backtest."""

import pickle
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hedgerow
from hedgerow import Combiner, ConfigError, HistoryError

pytestmark = pytest.mark.filterwarnings("error", "ignore:Dropped")


def history(targets):
    targets = np.array(targets)
    outcome = 10 + np.sin(targets)
    return pd.DataFrame({"target": targets, "outcome": outcome, "a": outcome + np.cos(7 * targets), "b": 11.0})


def polars(frame):
    columns = {
        name: list(column.dt.to_pydatetime() if column.dtype.kind == "M" else column) for name, column in frame.items()
    }
    return pl.DataFrame(columns)


def state(combiner):
    return pickle.dumps(combiner)


def nixtla(cutoffs):
    """As `cross_validation` gives it, with windows that overlap."""
    day = pd.Timedelta("1D")
    start = pd.Timestamp("2026-01-01")
    rows = [
        (stream, start + (now + lead) * day, start + now * day, 10.0 + (now + lead) % 3, 10.0 + now % 2, 13.0 - lead)
        for stream in (7, 8)
        for now in cutoffs
        for lead in (1, 2)
    ]
    return pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "ets", "naive"])


def test_forecasts_and_outcomes_may_come_in_frames_of_their_own():
    frame = history(range(6))
    combiner = Combiner()
    predictions = []
    for day in range(6):
        predictions.append(combiner.update(frame[day : day + 1].drop(columns="outcome")))
        assert combiner.update(frame[day : day + 1][["target", "outcome"]]).empty
    result = hedgerow.backtest(frame)
    pd.testing.assert_frame_equal(pd.concat(predictions, ignore_index=True), result.predictions, check_exact=True)
    assert combiner.reports() == result.learners


@pytest.mark.parametrize("policy", [{}, {"keep": 0}, {"keep": 1000}, {"open_rounds": 2}])
def test_a_growing_history_is_learned_once_however_long_it_is(policy):
    frame = history(np.cumsum(np.random.default_rng(0).integers(1, 4, 420)))  # Too uneven for exact spans.
    frame.loc[[5, 150, 151, 300], "outcome"] = None
    combiner = Combiner("ml_poly", **policy)
    predictions = []
    for end in (200, 400, 419, 420):
        so_far = frame[:end].copy()
        so_far.loc[end - 1, "outcome"] = None
        predictions.append(combiner.update(so_far))
    result = hedgerow.backtest(so_far, "ml_poly", **policy)
    assert pd.concat(predictions).drop_duplicates().prediction.tolist() == result.predictions.prediction.tolist()
    assert combiner.reports() == result.learners
    before = state(combiner)
    combiner.update(so_far)
    assert state(combiner) == before


def test_a_table_of_readings_may_begin_long_before_the_first_forecast():
    frame = history(range(500))
    combiner = hedgerow.backtest(frame[300:499], "mean").combiner
    combiner.update(frame[499:].drop(columns="outcome"), outcomes=frame[["target", "outcome"]])
    assert combiner.report().rounds == len(combiner.forecast(start=0)) == 200


def test_a_stream_that_expired_does_not_learn_its_earlier_life_again():
    frame = history([*range(5), *range(50, 55)])
    frame["target"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(frame.target, "D")
    combiner = Combiner(expire="10d")
    with pytest.warns(RuntimeWarning, match="removed 1 stream"):
        combiner.update(frame)
    before = state(combiner)
    assert combiner.update(frame).empty
    assert state(combiner) == before


def test_a_job_that_runs_twice_gets_tomorrows_predictions_twice():
    combiner = Combiner(intervals=[0.9])
    frame = history(range(30))
    frame.loc[28:, "outcome"] = None
    first = combiner.update(frame)
    pd.testing.assert_frame_equal(combiner.update(frame), first[28:].reset_index(drop=True))


@pytest.mark.parametrize("age", [1, 100, 190])
def test_a_changed_outcome_is_a_correction(age):
    right = history(range(260))
    right.loc[259, "outcome"] = None
    wrong = right.copy()
    wrong.loc[259 - age, "outcome"] += 3
    corrected = hedgerow.backtest(wrong[:259]).combiner
    [value] = corrected.update(right).prediction
    assert value == pytest.approx(hedgerow.backtest(right).predictions.prediction[259], abs=1e-9)
    assert value != pytest.approx(hedgerow.backtest(wrong).predictions.prediction[259], abs=1e-9)


def test_a_correction_goes_before_an_outcome_that_arrives_with_it():
    frame = history(range(1, 5)).drop(columns="outcome").assign(cutoff=0)
    readings = pd.DataFrame({"target": [3, 4, 4, 1], "as_of": [3, 4, 5, 5], "outcome": [10.0, 8.0, 12.0, 10.0]})
    combiner = Combiner("follow_the_leader", refresh=[1])
    combiner.update(frame, outcomes=readings[:2])
    expected = hedgerow.backtest(frame, "follow_the_leader", outcomes=readings, refresh=[1]).predictions
    assert combiner.update(outcomes=readings[2:]).prediction.tolist() == expected.prediction[-1:].tolist()


@pytest.mark.parametrize("policy", [{}, {"refresh": ["1d"], "lag": "1d"}])
def test_an_old_vintage_does_not_undo_a_later_one(policy):
    days = pd.date_range("2026-01-01", periods=6)
    first = pd.DataFrame({"target": days[:2], "as_of": days[2], "outcome": 10.0})
    combiner = hedgerow.backtest(pd.DataFrame({"target": days, "a": 9.0, "b": 13.0}), outcomes=first, **policy).combiner
    combiner.update(outcomes=first.assign(as_of=days[4], outcome=12.0))
    before = state(combiner)
    for old in (first, first.assign(as_of=days[3], outcome=11.0)):
        combiner.update(outcomes=old)
        assert state(combiner) == before
    combiner.update(outcomes=first.assign(as_of=days[4], outcome=12.5))
    assert combiner.explain(days[0]).outcome == 12.5
    combiner.update(outcomes=first.drop(columns="as_of"))
    assert combiner.explain(days[0]).outcome == 10


def test_what_comes_too_late_to_be_used_earns_a_warning():
    combiner = Combiner("mean", keep=20)
    combiner.update(history(range(200)))
    combiner.observe(200, 1.0)
    before = state(combiner)
    with pytest.warns(RuntimeWarning, match="`keep = 50`") as conflict:
        combiner.update(pd.DataFrame({"target": [150], "outcome": [0.0]}))
    with pytest.warns(RuntimeWarning, match="too late.*`keep = 198`") as stale:
        combiner.update(pd.DataFrame({"target": [3], "outcome": [0.0]}))
    with pytest.warns(RuntimeWarning, match="target 200: .*already has its outcome"):
        assert combiner.update(pd.DataFrame({"target": [200], "a": [1.0]})).empty
    assert state(combiner) == before
    assert {each.filename for each in [*conflict, *stale]} == {__file__}


def test_a_changed_forecast_revises_its_round():
    combiner = Combiner("mean")
    combiner.update(pd.DataFrame({"target": [1], "a": [2.0], "b": [4.0]}))
    assert combiner.update(pd.DataFrame({"target": [1], "a": [6.0]})).prediction.tolist() == [5]


@pytest.mark.parametrize("dropped", [["y"], ["y", "cutoff"]])
@pytest.mark.parametrize("library", [pd.DataFrame, polars])
def test_nixtlas_forecasts_join_the_horizons_that_a_backtest_inferred(library, dropped):
    frame = nixtla(range(6))
    last = frame.cutoff == frame.cutoff.max()
    past = frame[~last].assign(y=frame.y.where(frame.ds < frame.cutoff.max()))
    combiner = hedgerow.backtest(past).combiner
    readings = frame[frame.ds == frame.cutoff.max()][["unique_id", "ds", "y"]]

    result = combiner.update(library(frame[last].drop(columns=dropped)), outcomes=library(readings))

    expected = hedgerow.backtest(frame).predictions.rename(columns={"stream": "unique_id", "target": "ds"})
    expected = expected.merge(frame[last][["unique_id", "ds"]].assign(horizon=[1, 2, 1, 2]))
    assert type(result) is type(library(frame))
    assert {name: list(result[name]) for name in result.columns} == expected.to_dict("list")


def test_a_settled_forecast_whose_horizon_is_unknown_is_refused():
    combiner = hedgerow.backtest(nixtla(range(3))).combiner
    with pytest.raises(HistoryError, match="horizon is unknown"):
        combiner.update(nixtla([9]).drop(columns="cutoff"))


def test_horizons_need_no_cutoff_where_no_outcome_could_leak():
    frame = pd.DataFrame({"target": [1, 2], "horizon": [1, 2], "a": 1.0})
    assert Combiner().update(frame).horizon.tolist() == [1, 2]
    with pytest.raises(HistoryError, match="could leak"):
        Combiner().update(frame.assign(outcome=1.0))


def test_how_to_read_is_remembered_and_a_frame_may_lack_some_columns(tmp_path):
    frame = history(range(5)).rename(columns={"target": "week", "outcome": "sales"}).assign(price=3.0, note="ok")
    names = {"target": "week", "outcome": "sales"}
    hedgerow.backtest(frame[:4], columns=names, experts=["a", "b"], ignore="note").combiner.save(tmp_path / "state")
    combiner = pickle.loads(state(Combiner.load(tmp_path / "state")))
    result = combiner.update(frame[4:][["week", "b", "price"]])
    assert list(result.columns) == ["stream", "week", "prediction"]
    assert combiner.update(frame[4:][["week", "sales", "price"]]).empty
    assert (combiner.report().rounds, list(combiner.report().experts)) == (5, ["a", "b"])


def test_outcomes_may_come_alone_under_the_names_of_a_file_of_outcomes():
    combiner = Combiner("mean")
    combiner.update(outcomes=pd.DataFrame({"target": [0], "value": [5.0]}))
    combiner.update(pd.DataFrame({"target": [1], "expert": "a", "q0.5": 1.0}))
    combiner.update(outcomes=pd.DataFrame({"target": [1], "value": [5.0]}))
    assert (combiner.report().loss_name, combiner.report().loss) == ("pinball", 2)


def test_outcomes_may_be_for_streams_that_have_no_forecast_today():
    combiner = Combiner()
    combiner.update(pd.DataFrame({"stream": ["y", "z"], "target": 1, "a": 1.0}))
    readings = pd.DataFrame({"stream": ["y", "z"], "target": 1, "outcome": [2.0, 4.0]})
    combiner.update(pd.DataFrame({"stream": ["z"], "target": 2, "a": 1.0}), outcomes=readings)
    assert [report.loss for report in combiner.reports()] == [1, 9]


def test_outcomes_that_name_no_stream_are_for_the_only_one():
    combiner = Combiner()
    combiner.update(pd.DataFrame({"stream": "load", "target": [1, 2], "a": 1.0}))
    combiner.update(pd.DataFrame({"target": [1], "outcome": 3.0}))
    combiner.update(outcomes=pd.DataFrame({"target": [2], "outcome": 4.0}))
    assert combiner.report("load").loss == 13
    combiner.update(pd.DataFrame({"stream": "wind", "target": [3], "a": 1.0}))
    with pytest.raises(HistoryError, match=r"need a column for their stream.*'load', 'wind'"):
        combiner.update(outcomes=pd.DataFrame({"target": [3], "outcome": 4.0}))


def test_a_frame_that_misses_the_combiners_streams_earns_a_warning():
    forecasts = pd.DataFrame({"stream": "load", "target": [1], "a": 1.0})
    combiner = Combiner()
    combiner.update(forecasts)
    for frame in (None, forecasts):
        with pytest.warns(RuntimeWarning, match="outcomes are for 'Load', and the forecasts for 'load'"):
            combiner.update(frame, outcomes=pd.DataFrame({"stream": "Load", "target": [1], "outcome": 3.0}))
    with pytest.warns(RuntimeWarning, match="only in letter case, and learn apart: 'LOAD'"):
        combiner.update(outcomes=pd.DataFrame({"stream": ["load", "LOAD"], "target": [0, 1], "outcome": 3.0}))
    with pytest.warns(RuntimeWarning, match="start the stream 'default'"):
        combiner.update(forecasts.drop(columns="stream"))


@pytest.mark.parametrize("forecasts", [{"c": 1.0}, {"c": 1.0, "outcome": np.nan}, {"expert": "c", "value": 1.0}])
@pytest.mark.parametrize("outcomes", [None, pd.DataFrame({"target": [1], "outcome": 3.0})])
def test_a_frame_with_none_of_the_chosen_experts_earns_a_warning(forecasts, outcomes):
    combiner = hedgerow.backtest(history(range(3)), experts=["a", "b"]).combiner
    with pytest.warns(RuntimeWarning, match="`experts` names 'a', 'b', and the frame has only 'c'"):
        assert combiner.update(pd.DataFrame({"target": [3], **forecasts}), outcomes=outcomes).empty
    assert combiner.advise(3, {"a": 1.0}) is not None  # No forecast has passed for its outcome.


def test_readings_are_not_taken_for_an_expert_called_value():
    frame = pd.DataFrame({"target": [1], "value": 3.0})
    with pytest.raises(HistoryError, match="could hold outcomes or forecasts"):
        Combiner().update(frame)
    assert Combiner().update(frame, experts=["value"]).prediction.tolist() == [3]


@pytest.mark.parametrize("library", [pd.DataFrame, polars])
def test_a_day_with_nothing_gives_an_empty_table(library):
    combiner = hedgerow.backtest(nixtla(range(3))).combiner
    before = state(combiner)
    for frame in (nixtla([3])[:0], nixtla([3]).assign(y=np.nan, ets=np.nan, naive=np.nan)):
        result = combiner.update(library(frame))
        assert (len(result), list(result.columns)) == (0, ["unique_id", "ds", "prediction"])
    assert state(combiner) == before


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_one_of_the_two_frames_may_have_no_columns(library):
    combiner = Combiner("mean")
    assert list(combiner.update(library({"target": [1], "a": [2.0]}), outcomes=library())["prediction"]) == [2]
    combiner.update(library(), outcomes=library({"target": [1], "outcome": [5.0]}))
    assert combiner.report().loss == 9


@pytest.mark.parametrize(
    "targets",
    [
        [date(2026, 1, 5), date(2026, 1, 6)],
        [datetime(2026, 1, 5, 18), datetime(2026, 1, 6, 18)],
        pd.date_range("2026-01-05", periods=2, tz="Asia/Tokyo").tolist(),
        ["2026-01-05T18:00:00+01:00", "2026-01-06T18:00:00+01:00"],
    ],
)
@pytest.mark.parametrize("library", [pd.DataFrame, polars])
def test_outcomes_alone_refresh_rounds_whose_keys_look_like_their_own(library, targets):
    combiner = Combiner(refresh=["1d"], timezone="Europe/Paris")
    first = combiner.update(library(pd.DataFrame({"stream": 7, "target": targets, "a": 1.0, "b": 3.0})))
    again = combiner.update(library(pd.DataFrame({"stream": 7, "target": targets[:1], "outcome": 1.0})))
    assert [list(again[name]) for name in ("stream", "target", "horizon")] == [[7], targets[1:], ["refresh-1d"]]
    assert [again[name].dtype for name in ("stream", "target")] == [first[name].dtype for name in ("stream", "target")]


@pytest.mark.parametrize(
    ("forecasts", "outcomes"),
    [
        ({"p_rain": [0.8, 0.3], "p_dry": [0.2, 0.7]}, ["rain", "dry", "rain"]),
        ({"q0.1": [1.0, 2.0], "q0.9": [3.0, 7.0]}, [2.0, 6.0, 4.0]),
    ],
)
def test_a_new_combiner_takes_its_loss_from_classes_or_quantiles(forecasts, outcomes):
    frame = pd.concat(pd.DataFrame({"target": day, "expert": ["a", "b"], **forecasts}) for day in range(3))
    readings = pd.DataFrame({"target": range(3), "outcome": outcomes})
    combiner = Combiner(refresh=[1])
    published = [combiner.update(frame), *(combiner.update(readings[: day + 1]) for day in range(3))]
    result = hedgerow.backtest(frame.assign(cutoff=-1), outcomes=readings, refresh=[1])
    assert pd.concat(published).fillna("").to_dict("list") == result.predictions.fillna("").to_dict("list")
    assert combiner.reports() == result.learners


def test_a_frame_that_cannot_be_used_changes_nothing():
    combiner = hedgerow.backtest(history(range(3))).combiner
    before = state(combiner)
    with pytest.raises(HistoryError, match="row 1, column 'a'"):
        combiner.update(pd.DataFrame({"target": [3, 4], "a": ["1", "much"]}), missing="n")
    with pytest.raises(HistoryError, match="are integers"):
        combiner.update(pd.DataFrame({"target": ["2026-01-05"], "a": [1.0]}))
    with pytest.raises(ConfigError, match="holds quantiles"):
        combiner.update(pd.DataFrame({"target": [3], "expert": "a", "q0.1": 1.0, "q0.9": 2.0}))
    for frame in (pd.DataFrame({"when": [3], "a": [1.0]}), pd.DataFrame({"when": [3]}), [1, 2]):
        with pytest.raises(HistoryError):
            combiner.update(frame)
    assert state(combiner) == before


def test_a_file_gives_columns_under_its_own_names(tmp_path):
    (tmp_path / "today.csv").write_text("unique_id,ds,a,b\nx,1,2,4\n")
    result = Combiner("mean").update(tmp_path / "today.csv")
    assert {name: list(column) for name, column in result.items()} == {"unique_id": ["x"], "ds": [1], "prediction": [3]}


def test_a_backtests_combiner_goes_on_event_by_event():
    frame = history(range(12))
    past = frame[:11].assign(outcome=frame.outcome[:10])
    result = hedgerow.backtest(past)
    combiner = result.combiner
    assert combiner is result.combiner
    assert combiner.reports() == result.learners
    combiner.observe(10, frame.outcome[10])
    prediction = combiner.advise(11, frame.loc[11, ["a", "b"]])
    assert prediction.value == hedgerow.backtest(frame).predictions.prediction[11]


def test_a_backtests_combiner_corrects_and_explains_all_that_its_policy_keeps():
    combiner = hedgerow.backtest(history(range(30)), keep=20).combiner
    combiner.observe(10, 3.0)
    assert (combiner.explain(10).outcome, len(combiner.forecast(start=0))) == (3, 20)
    with pytest.raises(hedgerow.RejectedError, match="`keep`"):
        combiner.observe(9, 3.0)


def test_one_configuration_file_serves_a_backtest_and_a_combiner(tmp_path):
    config = tmp_path / "hedgerow.toml"
    config.write_text('[[policy]]\nstreams = "air/*"\nrule = "boa"\n[[policy]]\nstreams = "load"\nrule = "median"\n')
    frame = history(range(5)).assign(stream="load")
    result = hedgerow.backtest(frame, config=config, intervals=[0.5])
    fresh = Combiner(config=config, intervals=[0.5])
    pd.testing.assert_frame_equal(fresh.update(frame), result.predictions)
    for combiner in (fresh, result.combiner):
        assert all(combiner.advise(1, {"a": 1}, stream=name).intervals for name in ("air/lyon", "other"))
        assert [report.rule for report in combiner.reports()] == ["median", "boa", "auto"]


def test_frames_need_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import hedgerow, pandas, polars
for library in (pandas, polars):
    columns = {"stream": ["x", "x"], "target": [1, 2], "outcome": [1.0, None], "a": [1.0, 3.0]}
    print(*hedgerow.Combiner("mean").update(library.DataFrame(columns))["prediction"])
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"1.0", b"3.0"] * 2
