"""A backtest learns the later releases of an outcome as corrections."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow.engine.policy import Plans
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.events import order_of
from hedgerow.history.keeping import keeping_least
from hedgerow.history.policies import fit
from hedgerow.history.read.options import ReadOptions
from hedgerow.history.read.reader import read_history
from tests.driver import Driver
from tests.history.test_feed import send_events

TARGETS = 24
NUMBERS = ["value"]
CLASSES = ["p_dry", "p_rain"]
KINDS = [
    (NUMBERS, {"intervals": [0.8], "thresholds": [0.5]}),
    (NUMBERS, {"rule": "ml_poly", "refresh": [1]}),
    (NUMBERS, {"rule": "hedge", "range": [0, 1]}),
    (CLASSES, {}),
    (["q0.1", "q0.9"], {}),
]
seeds = st.integers(0, 2**32)


def forecasts_of(generator, columns):
    """Two streams and two horizons, with sleepers, a newcomer, and targets that nobody forecasts."""
    keys = {"stream": ["x", "y"], "horizon": [1, 3], "target": range(TARGETS), "expert": ["a", "b", "new"]}
    frame = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    frame[columns] = np.sort(generator.dirichlet([1, 1], len(frame)))[:, : len(columns)]
    frame["cutoff"] = frame.target - frame.horizon
    is_there = (frame.expert != "new") | (frame.target > TARGETS / 2)
    return frame[is_there & (frame.target % 11 != 5) & (generator.random(len(frame)) < 0.8)]


def releases_of(generator, columns):
    """A vintage at every fourth step, and some after the last advice. First releases come late, and out of order."""
    keys = {"stream": ["x", "y"], "target": range(TARGETS), "as_of": range(0, TARGETS + 9, 4)}
    frame = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    values = ["dry", "rain"] if columns == CLASSES else generator.random(5)
    frame["outcome"] = generator.choice(values, len(frame))
    return frame[(frame.as_of >= frame.target) & (generator.random(len(frame)) < 0.5)]


def known_at(releases, time):
    """Each first release up to then, carrying the value that its target had then."""
    targets = releases[releases.as_of <= time].groupby(["stream", "target"], as_index=False)
    return targets.agg({"as_of": "first", "outcome": "last"})


def run_of(forecasts, releases, policy):
    history = read_history(forecasts, ReadOptions(outcomes=releases))
    return history, run_backtest(history, Plans(fit(history, (), policy)))


def published(run):
    return np.column_stack([run.values, *run.bounds.values(), *run.chances.values()])


def weights(run):
    learners = run.learners + run.refreshed.learners
    return {(one.stream, one.horizon, name): each.weight for one in learners for name, each in one.experts.items()}


@pytest.mark.parametrize(("columns", "policy"), KINDS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seeds)
def test_after_each_vintage_it_predicts_as_if_those_values_had_come_first(columns, policy, seed):
    generator = np.random.default_rng(seed)
    forecasts = forecasts_of(generator, columns)
    releases = releases_of(generator, columns)
    history, run = run_of(forecasts, releases, policy)
    vintages = np.unique(releases.as_of)
    vintage_of = vintages.searchsorted(history.advice.time, "right") - 1
    for number, vintage in enumerate(vintages):
        _, twin = run_of(forecasts, known_at(releases, vintage), policy)
        rounds = history.advice.round[vintage_of == number]
        np.testing.assert_allclose(published(run)[rounds], published(twin)[rounds], rtol=1e-9)
    assert weights(run) == pytest.approx(weights(twin), rel=1e-9)
    assert run.tally.fates["corrected"] == history.outcomes.is_revision.sum() > 0
    assert not run.warnings()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seeds, st.integers(0, TARGETS))
def test_under_any_keep_it_learns_as_a_worker_and_scores_the_last_values(seed, keep):
    generator = np.random.default_rng(seed)
    forecasts = forecasts_of(generator, NUMBERS)
    releases = releases_of(generator, NUMBERS)
    history, run = run_of(forecasts, releases, {"keep": keep})
    driver = Driver(*Driver.policies_of(run.plans))
    send_events(history, driver)
    for learner in run.learners:
        theirs = driver.learner(learner.horizon, learner.stream).experts
        assert [each.weight for each in learner.experts.values()] == [each.weight for each in theirs.values()]

    last = known_at(releases, np.inf).set_index(["stream", "target"]).outcome
    for position, learner in enumerate(run.learners):
        span = history.rounds_of(position)
        errors = run.values[span, 0] - last[learner.stream].reindex(history.rounds.target[span])
        assert (learner.rounds, learner.loss) == (errors.count(), pytest.approx((errors**2).sum()))
        assert learner.regret_bound is None or learner.regret <= learner.regret_bound


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seeds)
def test_the_keep_that_it_names_is_the_least_that_learns_every_revision(seed):
    generator = np.random.default_rng(seed)
    forecasts = forecasts_of(generator, NUMBERS)
    releases = releases_of(generator, NUMBERS).merge(forecasts[["stream", "target"]].drop_duplicates())
    history, forgetful = run_of(forecasts, releases, {"keep": 0})
    named = forgetful.unkept.reach.length
    assert f"`keep = {named}`" in forgetful.warnings()[0]
    for keep in (named - 1, named):
        _, run = run_of(forecasts, releases, {"keep": keep})
        has_learned_all = run.tally.fates["corrected"] == history.outcomes.is_revision.sum()
        assert has_learned_all == (not run.warnings()) == (keep == named)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seeds)
def test_nothing_comes_between_a_vintages_revisions_so_they_share_a_replay(seed):
    generator = np.random.default_rng(seed)
    history = read_history(forecasts_of(generator, NUMBERS), ReadOptions(outcomes=releases_of(generator, NUMBERS)))
    order, _ = order_of(history)
    outcomes = history.outcomes
    places = np.flatnonzero(np.isin(order - len(history.advice.time), np.flatnonzero(outcomes.is_revision)))
    assert (np.diff(places) > 1).sum() < len(np.unique(outcomes.time[outcomes.is_revision]))


def steady(size):
    outcomes = 100 + np.sin(np.arange(size))
    forecasts = pd.DataFrame({"target": range(size), "a": outcomes + np.cos(np.arange(size)), "b": outcomes - 2})
    return forecasts, pd.DataFrame({"target": range(size), "as_of": range(size), "outcome": outcomes})


def revised(releases, target, as_of, outcome):
    return pd.concat([releases, pd.DataFrame({"target": [target], "as_of": [as_of], "outcome": [outcome]})])


def test_a_revision_of_a_forgotten_target_is_scored_and_a_larger_keep_learns_it():
    forecasts, releases = steady(300)
    releases = revised(releases, 10, 299, 98)
    with pytest.warns(UserWarning, match="1 revision.*`keep = 289`"):
        forgetful = hedgerow.backtest(forecasts, outcomes=releases)
    with warnings.catch_warnings(action="error"):
        keeping = hedgerow.backtest(forecasts, outcomes=releases, keep=289)
    assert "no forecast" not in " ".join(forgetful.summary)
    assert forgetful.learners[0].loss == pytest.approx(keeping.learners[0].loss)
    assert forgetful.learners[0].regret_bound is None
    assert keeping.learners[0].regret_bound >= keeping.learners[0].regret


def test_it_keeps_rounds_only_as_far_back_as_revisions_reach():
    forecasts, releases = steady(100)
    for outcomes, most in ((releases, 0), (revised(releases, 50, 53, 98), 6)):
        history = read_history(forecasts, ReadOptions(outcomes=outcomes))
        assert keeping_least(Plans(), history.outcomes).match("default").keep.targets <= most


def test_releases_that_cannot_be_placed_are_pointed_out():
    forecasts, releases = steady(20)
    releases = revised(releases, 3, 9, 98)
    with pytest.raises(hedgerow.HistoryError, match="`as_of`"):
        hedgerow.backtest(forecasts, outcomes=releases.rename(columns={"as_of": "published"}))
    misspelt = releases.rename(columns={"as_of": "As of"}).assign(stream=["north"] * 20 + ["North"])
    summary = hedgerow.backtest(forecasts.assign(stream="north"), outcomes=misspelt).summary
    assert "These streams have outcomes and no forecasts: 'North'." in summary


def test_an_empty_release_leaves_the_value_standing():
    forecasts, releases = steady(20)
    result = hedgerow.backtest(forecasts, outcomes=revised(releases, 3, 9, np.nan))
    assert result.learners == hedgerow.backtest(forecasts, outcomes=releases).learners
    assert "1 empty release" in " ".join(result.summary)


@pytest.mark.parametrize(("first", "second"), [(999, 100), (100, 999)])
def test_a_release_that_the_policy_refuses_leaves_the_other_to_be_scored(first, second):
    forecasts, releases = steady(20)
    releases.loc[3, "outcome"] = first
    _, run = run_of(forecasts, revised(releases, 3, 9, second), {"rule": "hedge", "range": [0, 200]})
    assert (run.rejected.total(), run.learners[0].rounds, run.outcomes[3]) == (1, 20, 100)


@pytest.mark.parametrize(("first", "second", "is_doubted"), [(1e6, 100, False), (100, 1e6, True)])
def test_the_summary_doubts_last_values(first, second, is_doubted):
    forecasts, releases = steady(40)
    releases.loc[20, "outcome"] = first
    summary = hedgerow.backtest(forecasts, outcomes=revised(releases, 20, 30, second)).summary
    assert ("1 outcome seemed false" in " ".join(summary)) == is_doubted


def test_a_backtests_combiner_keeps_as_many_targets_as_its_policy_says():
    forecasts, releases = steady(30)
    combiner = hedgerow.backtest(forecasts, outcomes=releases, keep=10).combiner
    combiner.observe(20, 98)
    assert combiner.explain(20).outcome == 98
    assert combiner.reports() == hedgerow.backtest(forecasts, outcomes=revised(releases, 20, 30, 98)).learners
    with pytest.raises(hedgerow.RejectedError, match="`keep`"):
        combiner.observe(19, 98)
