"""`successors`: an expert that is redeployed under a new name keeps its standing."""

import numpy as np
import pytest

from hedgerow import Combiner, ConfigError
from tests.engine.bench import Bench
from tests.operations.engines import advice, engine_for, feed, outcome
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
    kept = feed(engine_for(policy), [*history, advice(30, policy)])[-1]
    engine = engine_for(policy | {"successors": {"a2": "a"}})
    new = feed(engine, [*history, renamed(advice(30, policy), "a", "a2"), outcome(30, policy)])[-1]
    close = 0.1 if variant == "ml_ewa" else 1e-9  # Its rate grows with the count of experts, the retired included.
    assert numbers(new) == pytest.approx(numbers(kept), rel=close)
    assert new.weights["a2"] == pytest.approx(kept.weights["a"], rel=close)
    [report] = engine.reports()
    assert report.experts["a2"].rounds == 1
    assert report.regret_bound is None or report.regret <= report.regret_bound


def loss_after_a_rename(name, **policy):
    noise = np.random.default_rng(0)
    bench = Bench(rule="auto", **policy)
    for target in range(250):
        if target % 100 == 3:
            bench.restart()
        if target == 200:
            before = bench.learner().loss
        truth = noise.uniform(50, 150)
        shared = noise.normal(0, 10)  # Only `gam` offsets the others' error.
        forecasts = noise.normal([truth - 2 * shared, *3 * [truth + shared]]).tolist()
        bench.play(target, zip(["gam" if target < 200 else name, *"xyz"], forecasts, strict=True), truth)
    return bench.learner().loss - before, bench


def test_a_rename_costs_nothing_and_the_ledger_starts_afresh():
    kept, _ = loss_after_a_rename("gam")
    assert loss_after_a_rename("gam_v3")[0] > 1.2 * kept
    loss, bench = loss_after_a_rename("gam_v3", successors={"gam_v3": "gam_v2", "gam_v2": "gam"})
    assert loss == pytest.approx(kept)
    report = bench.learner()
    heir = report.experts["gam_v3"]
    assert (heir.rounds, report.experts["gam"].rounds) == (50, 200)
    assert heir.loss + heir.regret == pytest.approx(loss)
    assert report.regret <= report.regret_bound
    assert bench.engine.status("s").learners[0].silent() == []


def test_the_key_can_be_added_to_a_running_stream_and_a_named_prior_passes_on():
    bench = Bench(rule="auto", prior={"a": 9, "b": 1}).play(0, {"a": 1, "b": 1}, 1)
    weight = bench.learner().experts["a"].weight
    bench.plans = Bench(rule="auto", prior={"a": 9, "b": 1}, successors={"a2": "a", "c": "nobody"}).plans
    bench.restart().play(1, {"a2": 1, "b": 1}, 1)
    assert bench.published()[-1].weights["a2"] == pytest.approx(weight)
    assert bench.restart().play(2, {"c": 1}, 1).learner().regret_bound is not None


@pytest.mark.parametrize("successors", [{"a": "a"}, {"a": "b", "b": "a"}, {"x": "a", "a": "b", "b": "a"}, {"a": 1}])
def test_an_expert_cannot_succeed_itself(successors):
    with pytest.raises(ConfigError):
        Combiner(successors=successors)
