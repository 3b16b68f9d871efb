"""A clone starts with its source's weights."""

import numpy as np
import pytest

from hedgerow import Combiner, HedgerowError, RejectedError
from tests.driver import Driver
from tests.events import rounds
from tests.storage.sample import VARIANTS

# Each expert's bias and noise.
ONE_IS_SHARP = [(0, 1), (0, 4), (0, 4), (0, 6), (0, 8)]
ALL_ARE_HIGH = [(3, 1), (8, 2), (6, 4), (9, 5)]
TWO_CANCEL = [(3, 1), (-6, 1), (10, 4), (15, 5)]


def play(combiner, stream, experts, targets, unit=1.0):
    """Returns the RMSE, in the unit of the experts' errors."""
    noise = np.random.default_rng(targets[0])
    errors = []
    for target in targets:
        truth = 100 + 10 * np.sin(target / 4)
        forecasts = {f"e{i}": unit * (truth + noise.normal(*expert)) for i, expert in enumerate(experts)}
        errors.append(combiner.advise(target, forecasts, stream=stream).value / unit - truth)
        combiner.observe(target, unit * truth, stream=stream)
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("experts", [ONE_IS_SHARP, ALL_ARE_HIGH, TWO_CANCEL])
def test_a_clone_has_most_of_its_sources_gain_in_any_unit(experts):
    combiner = Combiner()
    play(combiner, "old", experts, range(400))
    clones = []
    for unit in (1.0, 1e-3, 1e6):
        combiner.clone("old", f"times {unit}")
        clones.append(play(combiner, f"times {unit}", experts, range(400, 430), unit))
    warm = play(combiner, "old", experts, range(400, 430))
    cold = play(combiner, "cold", experts, range(400, 430))
    assert clones == pytest.approx(3 * clones[:1])
    assert cold > 1.2 * warm
    assert clones[0] - warm < (cold - warm) / 2
    report = combiner.report("times 1.0")
    assert (report.rounds, report.experts["e0"].rounds) == (30, 30)
    assert report.loss == pytest.approx(30 * clones[0] ** 2)
    assert report.regret <= report.regret_bound


@pytest.mark.parametrize("rule", ["auto", "ml_poly"])
def test_a_clone_outgrows_a_source_that_was_wrong_for_it(rule):
    combiner = Combiner(rule)
    play(combiner, "old", ONE_IS_SHARP, range(1000))
    combiner.clone("old", "new")
    for stream in ("new", "cold"):
        play(combiner, stream, ONE_IS_SHARP[::-1], range(1000))
    new, cold = (play(combiner, stream, ONE_IS_SHARP[::-1], range(1000, 1300)) for stream in ("new", "cold"))
    assert new < 1.1 * cold


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "ridge"])
def test_under_every_rule_that_averages_a_clone_starts_with_the_same_weights(variant):
    policy = VARIANTS[variant]
    driver = Driver(policy)
    driver.feed(rounds(range(30), policy, "old"))
    driver.clone("old", "new")
    old, new = driver.reports()
    assert (new.rounds, new.loss, new.regret) == (0, 0, 0)
    for name, expert in new.experts.items():
        assert (expert.rounds, expert.weight) == (0, pytest.approx(old.experts[name].weight, abs=1e-3))
    driver.feed(rounds(range(30), policy, "new"))
    report = driver.learner(stream="new")
    assert report.regret_bound is None or report.regret <= report.regret_bound


@pytest.mark.parametrize("rule", ["auto", "adahedge", "boa"])
def test_a_clone_follows_its_own_policy_at_every_horizon_and_survives_a_restart(rule):
    driver = Driver({"streams": "old", "rule": "follow_the_leader"}, {"rule": rule, "prior": {"a": 1, "b": 5}})
    driver.advise(0, {"a": 1, "b": 9}, "old", horizon=1).advise(0, {"a": 9, "b": 1}, "old", horizon=2)
    driver.settle(0, 1, "old").wait()
    driver.clone("old", "s")
    driver.restart().published()
    for horizon in (1, 2):
        driver.advise("2026-01-05", {"a": 100, "b": 200}, horizon=horizon, complete=True)
    assert [each.value for each in driver.published()] == pytest.approx([100, 200], abs=0.1)
    assert driver.learner(1).rule == rule


def test_a_stream_that_has_only_open_rounds_can_still_become_a_clone():
    combiner = Combiner()
    play(combiner, "old", ONE_IS_SHARP, range(50))
    assert combiner.advise(0, {"e0": 0, "e4": 10}, stream="new").value == 5
    combiner.clone("old", "new")
    assert combiner.advise(1, {"e0": 0, "e4": 10}, stream="new").value < 1
    combiner.observe(0, 0, stream="new")
    assert combiner.report("new").loss == 25
    with pytest.raises(RejectedError, match="targets are integers"):
        combiner.advise("2026-01-05", {"e0": 1}, stream="new")


@pytest.mark.parametrize(
    ("source", "new", "saying"),
    [
        ("nobody", "new", "no advice"),
        ("unscored", "new", "no weights"),
        ("old", "old", "itself"),
        ("old", "trained", "weights of its own"),
        ("old", "", "stream"),
    ],
)
def test_a_clone_that_is_refused_changes_nothing(source, new, saying):
    combiner = Combiner()
    for stream in ("old", "trained"):
        play(combiner, stream, ONE_IS_SHARP, range(3))
    combiner.advise(0, {"a": 1}, stream="unscored")
    before = combiner.reports()
    with pytest.raises(HedgerowError, match=saying):
        combiner.clone(source, new)
    assert combiner.reports() == before


def test_the_horizons_that_held_outcomes_will_refresh_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr("hedgerow.events.limits.HORIZONS", 2)
    driver = Driver(refresh=[1])
    driver.advise(0, {"a": 1.0}, "old", horizon=24, complete=True).settle(0, 1.0, "old")
    driver.advise(0, {"a": 1.0}).advise(1, {"a": 1.0}).settle(0, 1.0)
    with pytest.raises(RejectedError, match="at most 2 horizons"):
        driver.clone("old", "s")
    assert driver.restart().head().horizons == ("",)
