"""After a correction or a withdrawal, a stream goes on as one whose first reading was right, or null."""

import math
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.records import JournalRecord
from tests.deployment import last_predictions
from tests.driver import Driver
from tests.engine.desk import Desk, assert_alike, send
from tests.rules.cases import loss_of, pairs, policy

seeds = st.integers(0, 2**32)
EXTRAS = [
    {"intervals": [0.5, 0.9]},
    {"refresh": [1, 2]},
    {"refresh": [1], "intervals": [0.8], "thresholds": [0.3, 0.6]},
    {"successors": {"d": "a", "e": "d"}, "prior": {"a": 3.0}},
    {"experts": ["a", "b"]},
]


def weights(driver):
    reports = [report for report in driver.reports() if report.experts]
    return {each.horizon or "": {name: expert.weight for name, expert in each.experts.items()} for each in reports}


def last_of(predictions, desk):
    """A null leaves its round open to be refreshed, where a withdrawal does not."""
    live = [each for each in predictions if desk.final.get(each.target, 0) is not None]
    return {f"{each.horizon} {each.target}": msgspec.structs.replace(each, revision=0, issued=None) for each in live}


def assert_twins(desk, policy, steps=None, origin=0):
    """`steps` has what is done to both, each before the first advice for a target."""

    def with_steps(events):
        due = dict(steps or {})
        for event in events:
            if "forecasts" in event and event["target"] in due:
                yield due.pop(event["target"])
            yield event

    driver, twin = Driver(**policy), Driver(**policy | {"keep": 0})
    send(driver, with_steps(desk.history), random.Random(0), origin=origin)
    send(twin, with_steps(desk.twin_history()), origin=origin)
    assert_alike(weights(driver), weights(twin))
    later, expected = (last_of(send(each, desk.sequel, origin=origin), desk) for each in (driver, twin))
    assert len(expected) > 5
    assert_alike(later, expected)
    assert_alike(weights(driver), weights(twin))
    return driver


def assert_scored_as_published(driver, desk):
    published = {(str(each.horizon), each.target): each for each in driver.predictions}
    for report in driver.reports():
        scored = [each for (horizon, _), each in published.items() if horizon == str(report.horizon)]
        scored = [(each, desk.final[each.target]) for each in scored if desk.final.get(each.target) is not None]
        assert report.rounds == len(scored)
        assert math.isclose(report.loss, sum(loss_of(desk.loss, each.value, actual) for each, actual in scored))
        assert report.regret_bound is None or report.regret <= report.regret_bound + 1e-9
        yield report, scored


@pairs()
@settings(max_examples=3)
@given(seed=seeds, refresh=st.sampled_from([[], [1]]))
def test_under_every_rule_and_shape(rule, loss, seed, refresh):
    desk = Desk(seed, loss)
    driver = assert_twins(desk, policy(rule, loss) | {"keep": 14, "refresh": refresh})
    assert list(assert_scored_as_published(driver, desk))


@pytest.mark.parametrize("extras", EXTRAS, ids=str)
@settings(max_examples=15)
@given(seed=seeds, keep=st.sampled_from([14, 30, 200]), origin=st.sampled_from([0, None]))
def test_with_every_feature(extras, seed, keep, origin):
    desk = Desk(seed, targets=70)
    driver = assert_twins(desk, {"rule": "auto", "keep": keep, **extras}, origin=origin)
    for report, scored in assert_scored_as_published(driver, desk):
        if "refresh" in str(report.horizon):
            continue  # Coverage leaves out the rounds that teach nothing.
        for level, coverage in report.coverage.items():
            held = [each.intervals[level][0] <= actual <= each.intervals[level][1] for each, actual in scored]
            assert math.isclose(coverage, sum(held) / len(held))
        for threshold, brier in report.brier.items():
            errors = [(each.exceedance[threshold] - (actual > float(threshold))) ** 2 for each, actual in scored]
            assert math.isclose(brier, sum(errors) / len(errors))


@settings(max_examples=3)
@given(seeds)
def test_in_a_journal_so_long_that_it_has_several_snapshots(seed):
    driver = assert_twins(Desk(seed, targets=1150, reach=600), {"rule": "adahedge", "keep": 650})
    assert sum(page.snapshot is not None for page in driver.records(JournalRecord)) > 1


def restarted_under(**changed):
    def restart(driver):
        driver.restart(**changed, keep=driver.policies[0].keep)

    return restart


def cloned(driver):
    driver.advise(0, {"a": 1e3, "b": 9e3}, "old", complete=True).settle(0, 2e3, "old")
    driver.reset()
    driver.clone("old", "s")
    driver.delete("old")


@pytest.mark.parametrize(
    "step",
    [
        restarted_under(rule="hedge", eta=3.0, thresholds=[0.5]),
        restarted_under(rule="hedge", eta=1.0, thresholds=[0.5], prior={"a": 5.0}),
        restarted_under(rule="hedge", eta=1.0, thresholds=[0.2, 0.5]),
        restarted_under(rule="hedge", eta=1.0, thresholds=[0.5], intervals=[0.9]),
        restarted_under(rule="hedge", eta=1.0, thresholds=[0.5], successors={"e": "a"}),
        restarted_under(rule="ml_poly", loss="absolute"),
        lambda driver: driver.reset(),
        cloned,
    ],
    ids=["eta", "prior", "thresholds", "intervals", "successors", "rule", "reset", "clone"],
)
@settings(max_examples=8)
@given(seed=seeds, at=st.integers(25, 45))
def test_across_a_change_to_the_learner(step, seed, at):
    def on_time(driver):
        driver.finish()  # Or the policy that publishes a waiting round would depend on the timers.
        step(driver)

    assert_twins(Desk(seed), {"rule": "hedge", "eta": 1.0, "thresholds": [0.5], "keep": 20}, {at: on_time})


@settings(max_examples=30)
@given(seeds, st.sampled_from([{}, *EXTRAS]), st.sampled_from(["square", "log"]))
def test_timers_commits_and_restarts_change_nothing_and_all_that_is_stored_is_sound(seed, extras, loss):
    desk = Desk(seed, loss)
    extras = {key: each for key, each in extras.items() if loss == "square" or key not in ("intervals", "thresholds")}
    live, backtest = (Driver(rule="auto", loss=loss, keep=14, **extras) for _ in range(2))
    found = send(live, desk.history + desk.sequel, random.Random(seed))
    expected = send(backtest, desk.history + desk.sequel, origin=None)
    assert last_predictions(msgspec.to_builtins(found)) == last_predictions(msgspec.to_builtins(expected))
    assert live.reports() == backtest.reports()
    live.assert_all_is_stored()
    live.assert_sound()
