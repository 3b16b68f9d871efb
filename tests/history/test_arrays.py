"""A backtest gives the same bits whether a stream goes to the engine by arrays or event by event."""

from collections import Counter
from typing import get_args
from unittest.mock import patch

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.bulk import Bulk
from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.events import limits
from hedgerow.history.backtest import arrays
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.policies import make_policy
from hedgerow.history.read.options import ReadOptions
from hedgerow.history.read.reader import read_history
from hedgerow.rules.settings import RuleName

EXPERTS = ["e", "b", "D", "a", "c"]  # Not in the order in which a learner keeps them.
VOTES = {"loss": "zero_one"}
NEEDS = {
    "aggregating": {"range": [0, 1]},
    "fixed_share": {"eta": 0.5, "alpha": 0.1},
    "halving": VOTES,
    "hedge": {"eta": 0.5},
    "randomized_weighted_majority": {**VOTES, "eta": 0.3, "seed": 7},
    "weighted_majority": {**VOTES, "eta": 0.3},
}
POLICIES = [
    *({"rule": rule, **NEEDS.get(rule, {})} for rule in get_args(RuleName) if rule != "bayes"),  # It takes classes.
    {"intervals": [0.9, 0.5]},
    {"loss": "percentage"},
    {"loss": "pinball", "tau": 0.8},
    {"rule": "ml_ewa", "loss": "relative_entropy", "prior": {"a": 3, "e": 0.5}},
    {"exclude": ["b"], "deadline": "-1h"},
]


def rows_of(generator, stream, horizon, outcomes):
    """Experts join late and sleep, leads vary so that advice is out of order, and some rounds have no advice."""
    size = len(outcomes)
    forecasts = generator.uniform(0.01, 0.99, (size, len(EXPERTS)))
    forecasts[generator.random(forecasts.shape) < generator.choice([0, 0.2, 0.7])] = np.nan
    forecasts[np.arange(size)[:, None] < generator.integers(-size, size, len(EXPERTS))] = np.nan
    forecasts[0, 0] = 0.5
    leads = generator.integers(1, generator.choice([2, 4, 12]), size)
    rows = {"stream": stream, "horizon": horizon, "target": np.arange(size), "cutoff": np.arange(size) - leads}
    return pd.DataFrame(rows | {"outcome": outcomes} | dict(zip(EXPERTS, forecasts.T, strict=True)))


def frame_of(generator, streams, size=30):
    parts = []
    for stream in streams:
        outcomes = np.where(generator.random(size) < 0.15, np.nan, generator.uniform(0.01, 0.99, size))
        parts += [rows_of(generator, stream, h, outcomes) for h in [None, "1", "day"][: generator.integers(1, 4)]]
    return pd.concat(parts, ignore_index=True)


def run_watched(history, plans, checkpoints, fewest_rounds, block_numbers):
    """The run, and which ways each stream went."""
    with (
        patch.multiple(arrays, FEWEST_ROUNDS=fewest_rounds, BLOCK_NUMBERS=block_numbers),
        patch.object(Bulk, "take", autospec=True, side_effect=Bulk.take) as take,
        patch.object(Engine, "advise", autospec=True, side_effect=Engine.advise) as advise,
    ):
        done = []
        run = run_backtest(history, plans, checkpoints, done.append)
    assert sum(done) == history.events
    by_arrays = {call.args[0].learner.stream for call in take.call_args_list}
    return run, by_arrays, {call.args[1].stream for call in advise.call_args_list}


def bits(run):
    tables = [run.values, run.taken, run.outcomes, *run.bounds.values()]
    reports = msgspec.msgpack.encode([run.learners, run.trail])  # Weights and ledgers, with every double as it is.
    return [table.tobytes() for table in tables], reports, run.warnings(), run.rejected, run.tally


def compare_ways(frame, policies, checkpoints=0, block_numbers=arrays.BLOCK_NUMBERS):
    """Returns the run, and the streams that could go by arrays."""
    history, plans = read_history(frame, ReadOptions()), Plans(list(map(make_policy, policies)))
    run, by_arrays, by_events = run_watched(history, plans, checkpoints, 0, block_numbers)
    reference, none, every = run_watched(history, plans, checkpoints, 10**9, block_numbers)
    assert not none
    assert every == set(history.streams)
    assert by_events == every - by_arrays
    assert bits(run) == bits(reference)
    return run, by_arrays


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: "-".join(map(str, policy.values())))
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([0, 3, 1000]), st.sampled_from([1, 20, 70, 40_000]))
def test_both_ways_give_the_same_bits(policy, seed, timed, checkpoints, block_numbers):
    generator = np.random.default_rng(seed)
    frame = frame_of(generator, ["plain", "other", "revised", "wild"])
    revision = frame[frame.stream == "revised"].head(1).assign(cutoff=-50, a=0.25)
    frame = pd.concat([frame, revision], ignore_index=True)
    frame.loc[(frame.stream == "wild") & (frame.target == 20), ["a", "c", "e", "outcome"]] = 1e6, 0.5, 0.6, 0
    frame.loc[frame.stream == "plain", "a"] = frame.a.fillna(frame.b)  # An excluded expert is never alone there.
    if policy.get("loss") == "zero_one":
        frame[["outcome", *EXPERTS]] = frame[["outcome", *EXPERTS]].round()
    if timed:
        frame[["target", "cutoff"]] = frame[["target", "cutoff"]].apply(pd.to_datetime, unit="h")
    policies = [{"streams": "other", "rule": "ml_poly", "intervals": [0.8]}, policy]
    _, by_arrays = compare_ways(frame, policies, checkpoints, block_numbers)
    assert {"plain", "other"} <= by_arrays <= {"plain", "other", "wild"}


def steady(stream, size=12):
    outcomes = 0.5 + 0.01 * np.sin(np.arange(size))
    forecasts = {name: outcomes + 0.01 * np.cos(np.arange(size) * (i + 1)) for i, name in enumerate("abc")}
    times = {"target": np.arange(size), "cutoff": np.arange(size) - 1}
    return pd.DataFrame({"stream": stream, **times, "outcome": outcomes, **forecasts})


def test_arrays_count_what_is_set_aside_and_outcomes_with_no_round():
    frame = steady("s")
    frame.loc[8, "b"] = 1e9
    frame.loc[3, ["a", "b", "c"]] = np.nan
    run, by_arrays = compare_ways(frame, [{}])
    assert by_arrays == {"s"}
    assert (run.tally.set_aside, run.tally.fates) == (Counter(b=1), Counter(unmatched_outcome=1))


@pytest.mark.parametrize(
    ("policy", "cells"),
    [
        ({"range": [0, 1]}, {"outcome": 2}),
        ({"range": [0, 1]}, {"outcome": -2, "a": np.nan, "b": np.nan, "c": np.nan}),
        ({"loss": "relative_entropy"}, {"a": -0.1}),
        ({"loss": "percentage"}, {"outcome": 0}),
        ({"exclude": ["a"]}, {"b": np.nan, "c": np.nan}),
    ],
)
def test_a_stream_with_an_event_that_is_not_used_goes_event_by_event(policy, cells):
    odd = steady("odd")
    odd.loc[5, list(cells)] = list(cells.values())
    if policy.get("loss") == "percentage":
        odd.loc[2, "outcome"] = -1  # So that zero is neither the least nor the greatest.
    run, by_arrays = compare_ways(pd.concat([odd, steady("plain")]), [policy])
    assert by_arrays == {"plain"}
    assert run.rejected or run.tally.fates["repeated_advice"]


@pytest.mark.parametrize(("limit", "needed"), [("OPEN_ROUNDS", 7), ("EXPERTS", 4), ("HORIZONS", 2), ("STREAMS", 2)])
def test_arrays_serve_a_stream_up_to_each_limit_and_not_past_it(limit, needed):
    big = pd.concat([steady("big").assign(horizon=h, cutoff=lambda rows, h=h: rows.target - h) for h in (3, 4)])
    big["d"], big["c"] = big.c.where(big.target > 5), big.c.where(big.target <= 5)
    frame = pd.concat([big, steady("small")])
    with patch.object(limits, limit, needed):
        run, by_arrays = compare_ways(frame, [{}])
        assert (by_arrays, run.warnings()) == ({"big", "small"}, [])
    with patch.object(limits, limit, needed - 1):
        run, by_arrays = compare_ways(frame, [{}])
        assert "big" not in by_arrays
        assert run.warnings()


def test_by_default_a_long_stream_goes_by_arrays_and_a_short_one_does_not():
    history = read_history(pd.concat([steady("long", 500), steady("short", 5)]))
    _, by_arrays, by_events = run_watched(history, Plans(), 0, arrays.FEWEST_ROUNDS, arrays.BLOCK_NUMBERS)
    assert (by_arrays, by_events) == ({"long"}, {"short"})
