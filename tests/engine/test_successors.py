"""`successors`: an expert that is redeployed under a new name keeps its standing."""

import numpy as np
import pytest

from hedgerow import Combiner, ConfigError
from tests.driver import Driver
from tests.events import advice, outcome
from tests.storage.sample import VARIANTS


def renamed(event, old, new):
    forecasts = {new if name == old else name: each for name, each in event["forecasts"].items()}
    return event | {"forecasts": forecasts}


def numbers(prediction):
    return list(prediction.value.values()) if isinstance(prediction.value, dict) else prediction.value


@pytest.mark.parametrize("variant", VARIANTS)
def test_under_every_rule_a_successor_is_first_weighed_as_its_predecessor_would_have_been(variant):
    policy = VARIANTS[variant]
    history = [event(target, policy) for target in range(30) for event in (advice, outcome)]
    kept = Driver(policy).feed([*history, advice(30, policy)])[-1]
    driver = Driver(policy | {"successors": {"a2": "a"}})
    new = driver.feed([*history, renamed(advice(30, policy), "a", "a2"), outcome(30, policy)])[-1]
    close = 0.1 if variant == "ml_ewa" else 1e-9  # Its rate grows with the count of experts, the retired included.
    assert numbers(new) == pytest.approx(numbers(kept), rel=close)
    assert new.weights["a2"] == pytest.approx(kept.weights["a"], rel=close)
    [report] = driver.reports()
    assert report.experts["a2"].rounds == 1
    assert report.regret_bound is None or report.regret <= report.regret_bound


def loss_after_a_rename(name, **policy):
    noise = np.random.default_rng(0)
    driver = Driver(rule="auto", **policy)
    for target in range(250):
        if target % 100 == 3:
            driver.restart()
        if target == 200:
            before = driver.learner().loss
        truth = noise.uniform(50, 150)
        shared = noise.normal(0, 10)  # Only `gam` offsets the others' error.
        forecasts = noise.normal([truth - 2 * shared, *3 * [truth + shared]]).tolist()
        driver.play(target, zip(["gam" if target < 200 else name, *"xyz"], forecasts, strict=True), truth)
    return driver.learner().loss - before, driver


def test_a_rename_costs_nothing_and_the_ledger_starts_afresh():
    kept, _ = loss_after_a_rename("gam")
    assert loss_after_a_rename("gam_v3")[0] > 1.2 * kept
    loss, driver = loss_after_a_rename("gam_v3", successors={"gam_v3": "gam_v2", "gam_v2": "gam"})
    assert loss == pytest.approx(kept)
    report = driver.learner()
    heir = report.experts["gam_v3"]
    assert (heir.rounds, report.experts["gam"].rounds) == (50, 200)
    assert heir.loss + heir.regret == pytest.approx(loss)
    assert report.regret <= report.regret_bound
    assert driver.status().learners()[0].silent() == []


def test_the_key_can_be_added_to_a_running_stream_and_a_named_prior_passes_on():
    driver = Driver(rule="auto", prior={"a": 9, "b": 1}).play(0, {"a": 1, "b": 1}, 1)
    weight = driver.learner().experts["a"].weight
    driver.restart(rule="auto", prior={"a": 9, "b": 1}, successors={"a2": "a", "c": "nobody"}).play(
        1, {"a2": 1, "b": 1}, 1
    )
    assert driver.published()[-1].weights["a2"] == pytest.approx(weight)
    assert driver.restart().play(2, {"c": 1}, 1).learner().regret_bound is not None


@pytest.mark.parametrize("successors", [{"a": "a"}, {"a": "b", "b": "a"}, {"x": "a", "a": "b", "b": "a"}, {"a": 1}])
def test_an_expert_cannot_succeed_itself(successors):
    with pytest.raises(ConfigError):
        Combiner(successors=successors)
