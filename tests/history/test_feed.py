"""A backtest feeds the engine the history's events, and counts and warns of what was not used."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.policy import Plans
from hedgerow.events import limits
from hedgerow.events.types import Advice, RejectedError
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.summary import summarise
from hedgerow.history.events import Timeline, sift
from hedgerow.history.policies import fit
from hedgerow.history.read.reader import read_history
from tests.driver import Driver


def steady(stream, size=12):
    outcomes = 0.5 + 0.01 * np.sin(np.arange(size))
    forecasts = {name: outcomes + 0.01 * np.cos(np.arange(size) * (i + 1)) for i, name in enumerate("abc")}
    times = {"target": np.arange(size), "cutoff": np.arange(size) - 1}
    return pd.DataFrame({"stream": stream, **times, "outcome": outcomes, **forecasts})


def untidy(generator, columns, targets):
    """Sleepers, revisions, open rounds, gaps within a forecast, and forecasts that a policy may refuse."""
    keys = {"stream": ["x", "y"], "horizon": [1, "day"], "time": range(8), "lead": [1, 3], "expert": list("cab")}
    frame = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    numbers = generator.dirichlet(np.ones(3), len(frame))
    numbers[generator.random(len(frame)) < 0.4] = [0.25, np.nan, 0.75]
    numbers[generator.random(len(frame)) < 0.1] *= 5
    frame[columns] = numbers[:, : len(columns)]
    outcomes = ["z", "m", "k", None] if "p_z" in columns else [0, 1, 0.5, None]
    frame["outcome"] = pd.Series([outcomes[i] for i in generator.integers(4, size=8)])[frame.time].to_numpy()
    frame["target"] = targets(frame.time)
    frame["cutoff"] = targets(frame.time - frame.lead)
    return frame.drop(columns=["time", "lead"]).sample(frac=0.4, random_state=generator)


def send_events(history, driver):
    """Returns how many were rejected."""
    rejected = 0
    for chunk in Timeline(history).chunks():
        for stamp, event in zip(chunk.stamps, chunk.events, strict=True):
            is_advice = isinstance(event, Advice)
            for part in sift(event, driver.plan_of(event.stream)) if is_advice else [event]:
                try:
                    driver.send(part, stamp)
                except RejectedError:
                    rejected += 1
    return rejected


TARGETS = [
    lambda steps: steps,
    lambda steps: pd.to_datetime(steps + 100, unit="h"),
    lambda steps: pd.to_datetime(steps + 100, unit="D").dt.strftime("%Y-%m-%d"),
]
UNTIDY_KINDS = [
    (["value"], {"intervals": [0.9, 0.5], "exclude": ["b"], "deadline": "-2h"}),
    (["value"], {"loss": "percentage", "deadline": "-50h"}),
    (["value"], {"loss": "log"}),
    (["p_z", "p_m", "p_k"], {}),
    (["q0.9", "q0.1", "q0.5"], {}),
    (["q0.9", "q0.1", "q0.5"], {"quantiles": [0.5, 0.9]}),
]


@pytest.mark.parametrize(("columns", "policy"), UNTIDY_KINDS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(TARGETS))
def test_a_backtest_learns_and_predicts_as_an_engine_that_is_sent_its_events(columns, policy, seed, targets):
    history = read_history(untidy(np.random.default_rng(seed), columns, targets))
    policies = fit(history, (), policy)
    driver = Driver(*policies)
    rejected = send_events(history, driver)
    last = {(one.stream, str(one.horizon), str(one.target)): one for one in driver.published()}

    run = run_backtest(history, Plans(policies), weights=True)
    assert run.learners == sorted(driver.reports(), key=lambda one: (one.stream, one.horizon))
    assert run.rejected.total() == rejected
    assert (~np.isnan(run.bias)).sum() == len(last)
    for round_ in np.flatnonzero(~np.isnan(run.bias)):
        prediction = last[*history.learners[history.rounds.learner[round_]], history.spell_target(round_)]
        values = dict(zip(history.components, run.values[round_], strict=False))
        named = {name: values[name] for name in prediction.value} if values else run.values[round_, 0]
        assert named == prediction.value
        for coverage, ends in (prediction.intervals or {}).items():
            assert tuple(run.bounds[float(coverage)][round_]) == ends
        entries, _ = history.forecasts_of(slice(round_, round_ + 1))
        pairs = zip(run.weighted[entries], run.weights[entries], strict=True)
        assert {history.experts[i]: weight for i, weight in pairs if weight >= 0} == prediction.weights


def test_a_round_that_is_dropped_at_the_limit_is_scored_for_nobody():
    history = read_history(steady("s").assign(cutoff=-1))
    run = run_backtest(history, Plans(fit(history, (), {"open_rounds": 5})))
    assert run.scored(slice(None)).sum() == run.learners[0].rounds == 5


def test_progress_counts_every_event():
    history = read_history(steady("s"))
    done = []
    run_backtest(history, Plans(), advance=done.append)
    assert sum(done) == history.events


def test_it_counts_what_is_set_aside_and_outcomes_with_no_round():
    frame = steady("s")
    frame.loc[8, "b"] = 1e9
    frame.loc[3, ["a", "b", "c"]] = np.nan
    history = read_history(frame)
    summary = " ".join(summarise(history, run_backtest(history, Plans())))
    assert "1 outcome had no forecast" in summary
    assert "1 forecast seemed absurd" in summary


@pytest.mark.parametrize(("limit", "needed"), [("EXPERTS", 4), ("HORIZONS", 2), ("STREAMS", 2)])
def test_it_warns_past_each_limit_and_not_at_it(limit, needed):
    big = pd.concat([steady("big").assign(horizon=h, cutoff=lambda rows, h=h: rows.target - h) for h in (3, 4)])
    big["d"] = big.c.where(big.target > 5)
    big["c"] = big.c.where(big.target <= 5)
    history = read_history(pd.concat([big, steady("small")]))
    with patch.object(limits, limit, needed):
        assert not run_backtest(history, Plans()).warnings()
    with patch.object(limits, limit, needed - 1):
        assert run_backtest(history, Plans()).warnings()
