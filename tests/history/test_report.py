"""The data in the report's page."""

import json
import re
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.policy import Plans
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.scores import compare
from hedgerow.history.backtest.summary import summarise
from hedgerow.history.backtest.worth import measure_worth
from hedgerow.history.policies import fit
from hedgerow.history.read.reader import read_history
from hedgerow.history.report import page as report
from tests.history.test_command import CLASSES, POINTS, QUANTILES
from tests.history.test_feed import TARGETS, UNTIDY_KINDS, untidy


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def number_in(text):
    return float(text.replace(",", "").rstrip("%"))


@pytest.fixture
def data(backtest, tmp_path):
    def make(content, *options):
        backtest(content, "--report", tmp_path / "report.html", *options)
        return data_of((tmp_path / "report.html").read_text("utf-8"))

    return make


def test_it_draws_what_the_engine_did(data):
    content = "target,outcome,low,high\n1,0,0,1\n2,0,0,1\n3,,0,1\n4,0,0,1"
    (stream,) = data(content, "--rule=follow_the_leader")["streams"]
    forecasts = stream["forecasts"]
    assert (forecasts["targets"], forecasts["outcomes"]) == ([1, 2, 3, 4], [0, 0, None, 0])
    assert (forecasts["lines"], forecasts["spread"]) == ([["prediction", [0.5, 0, 0, 0]]], [[0] * 4, [1] * 4])
    weights = stream["weights"]
    assert weights["at"] == [1, 2, 3, 4]
    assert weights["lines"] == [["low", 0, [0.5, 1, 1, 1]], ["high", 1, [0.5, 0, 0, 0]]]
    regret = stream["regret"]
    assert (regret["at"], regret["best"], regret["toBest"], regret["bound"]) == ([1, 2, 4], "low", [0.25] * 3, None)


def test_regret_stays_under_its_bound_on_real_data(data):
    (stream,) = data((files("hedgerow.demo") / "data" / "load.csv.gz").read_bytes(), "--rule=adahedge")["streams"]
    regret = stream["regret"]
    assert len(regret["at"]) > 300 and regret["at"] == sorted(regret["at"])
    bound = regret["bound"]
    assert (np.interp(bound["at"], regret["at"], regret["toBest"]) <= bound["values"]).all()


def test_each_kind_of_forecast_has_its_chart(data):
    classes = data(CLASSES, "--rule=mean")["streams"][0]["forecasts"]
    assert (classes["lines"], classes["outcomes"]) == ([["P(H)", [0.6, 0.35]], ["P(A)", [0.4, 0.65]]], [0.6, 0.65])
    quantiles = data(QUANTILES, "--rule=mean")["streams"][0]["forecasts"]
    assert (quantiles["lines"], quantiles["bands"][0]) == ([["quantile 0.5", [5]]], ["quantiles 0.1 to 0.9", [2], [10]])
    intervals = data(POINTS, "--set=intervals=[0.9]")["streams"][0]["forecasts"]
    assert [band[0] for band in intervals["bands"]] == ["90% interval"]


def test_four_measures_stand_side_by_side_over_each_forecasters_own_rounds(data):
    content = "stream,target,outcome,a,b\nx,1,10,13,9\nx,2,0,-4,\ny,1,20,20,24"
    (total,) = data(content, "--rule=mean,median")["totals"]
    measures = {cells[0]: [cells[2], *further] for _, _, cells, further in total["scores"]}
    assert measures["combination (mean)"] == ["2.6458", ["2.3333"], ["10.0%"], ["-0.333"]]
    assert measures["a"] == ["2.8868", ["2.3333"], ["15.0%"], ["-0.333"]]
    assert measures["b"] == ["2.9155", ["2.5000", "1.5000"], ["15.0%", "10.0%"], ["1.50", "1.50"]]
    assert measures["combination (median)"] == measures["median"] == measures["combination (mean)"]


def test_streams_under_different_rules_have_one_combination(data, save):
    config = save('policy = [{streams = "a", rule = "mean"}, {rule = "median"}]', ".toml")
    (total,) = data("stream,target,outcome,e\na,1,0,1\nb,1,0,7", "--config", config)["totals"]
    rules = [cells[:3] for kind, _, cells, _ in total["scores"] if kind == "rule"]
    assert rules == [["combination (mean, median)", "2", "5.0000"]]


def test_a_vast_error_of_one_expert_does_not_blur_the_combinations_score(data):
    content = "target,outcome,a,b,wild\n1,0,1,1,1e30\n2,0,3,3,"
    rows = {cells[0]: cells for _, _, cells, _ in data(content, "--rule=median")["streams"][0]["scores"]}
    assert rows["wild"][3] == "1.0000"


def test_hours_are_those_of_the_streams_timezone(data):
    content = "target,outcome,a\n2026-01-01T06:00Z,0,3\n2026-01-01T07:00Z,0,1\n2026-07-01T05:00Z,0,4"
    (stream,) = data(content, "--rule=mean", "--set=timezone=Europe/Paris")["streams"]
    assert stream["byHour"][0]["at"] == [7, 8]
    assert stream["byHour"][0]["combination"] == pytest.approx([12.5**0.5, 1], rel=1e-5)


def test_a_stream_has_its_horizons_inside_it_in_order(data):
    rows = [f"{target},{target - horizon},{horizon},0,{horizon}" for horizon in (10, 2, 1) for target in (20, 21)]
    (stream,) = data("\n".join(["target,cutoff,horizon,outcome,a", *rows]), "--rule=mean")["streams"]
    assert stream["rounds"] == 6
    assert [one["horizon"] for one in stream["horizons"]] == stream["byHorizon"][0]["at"] == ["1", "2", "10"]
    assert stream["byHorizon"][0]["combination"] == [1, 2, 10]


def test_the_worst_rounds_come_with_their_forecasts_and_weights(data):
    content = "target,outcome,a,b\n1,0,0,2\n2,0,3,7\n3,0,0,1"
    worst, second, _ = data(content, "--rule=follow_the_leader")["streams"][0]["worst"]
    assert (worst["target"], worst["outcome"], worst["share"]) == ("2", "0", "90%")
    assert worst["rows"] == [["combination", "3", ""], ["a", "3", "100.0%"], ["b", "7", "0.0%"]]
    assert second["target"] == "1"


def test_quantiles_have_the_coverage_of_their_central_intervals(data):
    content = QUANTILES + "\n2,50,a,9,1,4"
    assert data(content, "--rule=mean")["streams"][0]["coverage"] == [["80%", "2", "50.0%", "8.0000"]]


def test_streams_under_different_losses_are_totalled_apart(data, save):
    config = save('policy = [{streams = "a*", loss = "absolute"}]', ".toml")
    totals = data("stream,target,outcome,e\na1,1,0,1\na2,1,0,3\nb,1,0,5", "--config", config)["totals"]
    assert {total["measure"]: number_in(total["scores"][0][2][2]) for total in totals} == {
        "mean absolute loss": 2,
        "RMSE": 5,
    }


def test_every_stream_is_ranked_and_the_extremes_are_drawn(data, monkeypatch):
    monkeypatch.setattr(report, "STREAMS_DRAWN", 10)
    rows = [f"s{s},{t},{0 if t == 1 else s / 100},0,1" for s in range(100) for t in (1, 2)]
    streams = data("\n".join(["stream,target,outcome,a,b", *rows]), "--rule=follow_the_leader")["streams"]
    assert len(streams) == 100 and streams[-1]["name"] == "s0"
    assert np.flatnonzero(["weights" in one for one in streams]).tolist() == [*range(5), *range(95, 100)]


@pytest.mark.parametrize(("columns", "policy"), UNTIDY_KINDS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(TARGETS))
def test_the_page_counts_the_rounds_that_the_engine_scored(columns, policy, seed, targets):
    history = read_history(untidy(np.random.default_rng(seed), columns, targets))
    run = run_backtest(history, Plans(fit(history, (), policy)), report.checkpoints(history), weights=True)
    summary = list(summarise(history, run))
    page = report.render("", history, [run], summary, compare(history, [run]), measure_worth(history, run))
    streams = data_of(page)["streams"]
    views = {(one["name"], part["horizon"]): part for one in streams for part in one.get("horizons", [one])}
    for learner in (learner for learner in run.learners if learner.rounds):
        view = views[learner.stream, learner.horizon]
        assert {cells[1] for kind, _, cells, _ in view["scores"] if kind != "expert"} == {str(learner.rounds)}
        shares = sum(number_in(round_["share"]) for round_ in view["worst"])
        assert shares == pytest.approx(100 if learner.loss else 0, abs=0.4)  # Each of up to eight has three digits.
        rows = {cells[0]: cells for kind, _, cells, _ in view["scores"] if kind == "expert"}
        for name, expert in learner.experts.items():
            sums = np.array([expert.loss, expert.loss + expert.regret])
            means = (sums.clip(0) / expert.rounds) ** (0.5 if learner.loss_name == "square" else 1)
            assert list(map(number_in, rows[name][1:4])) == pytest.approx([expert.rounds, *means], rel=1e-4, abs=1e-7)
