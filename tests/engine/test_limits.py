import gc
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.policy import Policy
from hedgerow.engine.records import HeadRecord
from hedgerow.events import limits
from tests.driver import Driver, rejected

ONE = {"a": 1.0}


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from([1, 2, 2, "settle", "restart"])), min_size=20))
def test_the_round_whose_target_is_furthest_past_makes_way(script):
    driver, open_, settled, dropped = Driver(rule="mean", open_rounds=4), [], set(), 0
    for target, action in script:
        if action == "restart":
            driver.restart()
        elif action == "settle":
            driver.settle(target, 0.0, origin=None)
            settled.add(target)
            open_ = [each for each in open_ if each[0] != target]
        elif target not in settled and (target, action) not in open_:
            driver.advise(target, ONE, horizon=action, complete=True)
            if len(open_) == 4:
                open_.remove(min(open_, key=lambda each: each[0]))
                dropped += 1
            open_.append((target, action))
    assert driver.open_rounds() == {(target, str(horizon)) for target, horizon in open_}
    heads = driver.restart().records(HeadRecord)
    assert sum(head.drops.counts["round"] for head in heads if head.drops) == dropped


def test_quarter_hours_two_days_ahead_with_outcomes_two_days_late_fit_the_default():
    open_rounds = sum(horizon + 192 for horizon in range(1, 193))
    assert open_rounds < Policy().open_rounds


def test_an_outcome_that_stops_waiting_at_the_limit_is_counted(monkeypatch):
    monkeypatch.setattr(limits, "UNSCORED_OUTCOMES", 2)
    driver = Driver(experts=["a", "b"])
    for target in range(3):
        driver.advise(target, ONE)
    for target in range(3):
        driver.settle(target, 0.0)
    assert (driver.learner().rounds, driver.tally.troubles) == (1, {("outcome", "s"): 1})


def test_the_longest_silent_expert_makes_way():
    names = [f"e{k}" for k in range(limits.EXPERTS)]
    driver = Driver().play(1, dict.fromkeys(names, 1.0), 0.0).play(2, dict.fromkeys(names[:7] + names[8:], 1.0), 0.0)
    experts = driver.play(3, {"new": 2.0}, 0.0).learner().experts
    assert (experts.keys() ^ set(names), driver.tally.dropped) == ({"new", "e7"}, {"expert": 1})
    assert (experts["new"].loss, experts["e8"].loss) == (4.0, 2.0)


def test_a_round_refuses_too_many_experts_and_keeps_the_rest():
    driver = Driver().advise(1, {f"e{k}": 1.0 if k % 2 else None for k in range(limits.EXPERTS)})
    with rejected("limit", "1024 experts"):
        driver.advise(1, {"more": 1.0})
    assert len(driver.advise(1, {"e0": 1.0}, complete=True).published()[0].weights) == limits.EXPERTS // 2 + 1


def test_a_dropped_round_that_opens_again_repeats_no_revision():
    driver = Driver(experts=["a"], open_rounds=2).advise(0, ONE).advise(0, {"a": 2.0}).advise(1, ONE).advise(2, ONE)
    driver.restart().advise(0, {"a": 3.0}).advise(3, ONE).published()
    revisions = [(each.target, each.revision) for each in driver.predictions]
    assert revisions == [(0, 0), (0, 1), (1, 0), (2, 0), (0, 2), (3, 0)]


def test_the_horizon_longest_without_an_outcome_makes_way(monkeypatch):
    monkeypatch.setattr(limits, "HORIZONS", 2)
    driver = Driver().play(1, ONE, 0.0, horizon="x").play(2, ONE, 0.0, horizon="y").play(3, ONE, 0.0, horizon="x")
    driver.advise(4, ONE, horizon="z").restart()
    assert {report.horizon: report.rounds for report in driver.reports()} == {"x": 2, "z": 0}
    driver.advise(4, ONE, horizon="x").advise(4, ONE, horizon="w").restart()
    assert {report.horizon for report in driver.reports()} == {"x", "w"}
    assert [each.horizon for each in driver.predictions if each.target == 4] == ["x", "z"]


def test_streams_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 2)
    driver = Driver().advise(1, ONE, "x").advise(1, ONE, "y")
    with rejected("limit"):
        driver.advise(1, ONE, "z")
    assert len(driver.wait().published()) == 2


@pytest.mark.parametrize("order", [sorted, reversed, lambda targets: random.Random(1).sample(targets, len(targets))])
def test_history_sent_twice_is_never_learned_twice(order):
    driver, targets = Driver(experts=["a"]), list(order(range(1000)))
    for target in targets:
        driver.advise(target, ONE)
    for target in targets:
        driver.settle(target, 0.0)
    driver.restart()
    for target in targets:
        with rejected("late_advice"):
            driver.advise(target, ONE)
        driver.settle(target, 0.0)
    assert driver.learner().rounds == 1000


@pytest.mark.parametrize("timed", [False, True])
def test_stray_targets_in_the_far_future_do_not_close_a_stream(timed):
    driver, strays = Driver(), 300
    driver.stamp = 2**41  # In 2039.
    for number in [*range(3000, 3000 + strays), *range(1000, 2000)]:
        driver.play(f"{number}-01-01" if timed else number, ONE, 0.0)
    assert driver.learner().rounds == strays + 1000


def test_what_an_event_writes_grows_with_neither_history_nor_open_rounds():
    def largest_writes(driver, first):
        driver.commit()
        steps = (lambda t: driver.advise(t, ONE), lambda t: driver.settle(t, 0.0))
        return [max(step(target).commit() for target in range(first, first + 32)) for step in steps]

    def after(rounds):
        driver = Driver(keep=20)
        for target in range(rounds):
            driver.play(target, ONE, 0.0).advise(10**6 + target, ONE)
        return driver

    young, old = after(64), after(4992)  # Both fill their pages exactly.
    for few, many in zip(largest_writes(young, 5000), largest_writes(old, 5000), strict=True):
        assert many < few + 40  # Larger numbers take a few more bytes.


@pytest.mark.parametrize("outcomes", ["never", "always", "unmatched"])
def test_memory_is_flat_while_names_keep_changing(monkeypatch, outcomes):
    for limit, value in (("EXPERTS", 32), ("UNSCORED_OUTCOMES", 200)):
        monkeypatch.setattr(limits, limit, value)
    driver, sizes = Driver(open_rounds=200), []
    tracemalloc.start()
    for target in range(6000):
        driver.advise(target, {f"model-{target}": 1.0})
        if outcomes != "never":
            driver.settle(target if outcomes == "always" else -1 - target, 0.0)
        if target % 100 == 99:
            driver.wait().commit()
            driver.predictions.clear()
        if target % 2000 == 1999:
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] < sizes[1] + 40_000  # Less than 20 bytes a round, which leaves room for tables that resize.
