"""What each expert is worth, and the weights that it had."""

import csv
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
from tests.history.test_command import CLASSES, POINTS, table

EXPERTS = ["d", "a", "c", "b"]


def frame_of(seed):
    """Two streams share `a` and `b`. Each has an expert of its own, and all but `a` sleep at times."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal([1, 2, 0, 1], 1, (60, 4)), columns=EXPERTS)
    frame = frame.mask(generator.random(frame.shape) < [0.2, 0, 0.2, 0.2])
    frame.loc[:29, "c"] = frame.loc[30:, "d"] = np.nan
    targets = np.arange(60) % 30
    return frame.assign(stream=np.repeat(["x", "y"], 30), target=targets, cutoff=targets - 3, outcome=frame.a - 2)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_an_experts_worth_is_the_loss_of_the_history_without_its_column(seed):
    frame = frame_of(seed)
    result = hedgerow.backtest(frame)
    assert sorted(result.worth.expert) == sorted(EXPERTS)
    assert result.worth.change.is_monotonic_decreasing
    for row in result.worth.itertuples():
        streams = frame[frame.stream.isin(frame.stream[frame[row.expert].notna()])]
        without = hedgerow.backtest(streams.drop(columns=row.expert)).predictions
        both = without.merge(result.predictions, on=["stream", "target"]).merge(frame)
        losses = [((both[column] - both.outcome) ** 2).sum() for column in ("prediction_x", "prediction_y")]
        assert [row.rounds, row.loss_without, row.combination_loss] == pytest.approx([len(both), *losses])
        assert row.change == pytest.approx((losses[0] / losses[1]) ** 0.5 - 1)


def test_worth_is_in_the_table_and_in_json(backtest):
    options = ["--rule=mean", "--loss=absolute", "--worth"]
    assert table(backtest(POINTS, *options))["a"] == ["2", "1.5000", "3.0000", "+100.0%"]
    best = json.loads(backtest(POINTS, *options, "--json").stdout)["worth"][0]
    assert (best["expert"], best["loss_without"], best["change"]) == ("a", 6, pytest.approx(1))


def test_a_lone_expert_has_no_round_to_be_judged_on(backtest):
    assert table(backtest("target,outcome,a\n1,1,2", "--worth"))["a"] == ["0", "0", "0", "n/a"]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(["auto", "ml_poly"]))
def test_the_weights_and_the_bias_give_the_prediction(seed, rule):
    frame = frame_of(seed)
    result = hedgerow.backtest(frame, rule)
    weights = result.weights
    assert weights[["stream", "target", "outcome"]].equals(frame[["stream", "target", "outcome"]])
    assert weights[EXPERTS].isna().equals(frame[EXPERTS].isna())
    combined = (weights[EXPERTS] * frame[EXPERTS]).sum(axis=1) + weights.bias
    assert combined.tolist() == pytest.approx(result.predictions.prediction.tolist())


@pytest.fixture
def weights(backtest, tmp_path):
    def write(content, *options):
        backtest(content, "--weights", tmp_path / "weights.csv", *options)
        return list(csv.reader((tmp_path / "weights.csv").read_text("utf-8").splitlines()))

    return write


def test_a_revised_round_has_the_weights_of_its_last_prediction(weights):
    content = "target,cutoff,horizon,outcome,a,b,c\n5,1,h,,1,,\n5,2,h,,,3,\n6,2,h,7,,,1"
    assert weights(content, "--rule=mean") == [
        ["stream", "target", "horizon", "outcome", "bias", "a", "b", "c"],
        ["default", "5", "h", "", "0.0", "0.5", "0.5", ""],
        ["default", "6", "h", "7.0", "0.0", "", "", "1.0"],
    ]


def test_an_experts_name_takes_no_other_column_and_is_no_formula(weights):
    header, _ = weights("target,outcome,expert,value\n1,1,bias,1\n1,1,weight_bias,1\n1,1,=1+1,1")
    assert header[3:] == ["bias", "'=1+1", "weight_weight_bias", "weight_bias"]


def test_the_outcome_of_probabilities_is_a_class(weights):
    content = CLASSES + "\n3,,a,0.5,0.5"
    assert [row[3] for row in weights(content, "--rule=mean,bayes")] == ["outcome", *["H", "A", ""] * 2]
    assert hedgerow.backtest(pl.read_csv(content.encode())).weights["outcome"].to_list() == ["H", "A", None]
