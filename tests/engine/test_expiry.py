"""A policy's `expire`."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine import loading
from hedgerow.engine.sweeper import Sweeper
from hedgerow.events.types import RejectedError
from tests.engine.bench import Bench
from tests.operations.engines import advice, engine_for, feed, records_of, restart, rounds
from tests.storage.sample import VARIANTS

DAY = 86_400_000
BOTH = {"a": 1.0, "b": 3.0}


def on_day(bench, day):
    """The worker has caught up, and the next events are stamped now."""
    bench.stamp = bench.engine.now_ms = round(day * DAY)
    Sweeper(bench.engine).sweep(bench.engine.now_ms, lambda: False)
    bench.engine.now_ms += 100
    return bench


def test_an_idle_stream_goes_and_leaves_no_record():
    bench = on_day(Bench({"streams": "s", "expire": "90d"}), 1).play(1, BOTH, 0.0).advise(2, BOTH)
    bench.advise(1, BOTH, stream="lasting").restart()
    assert on_day(bench, 90.9).engine.holds("s")

    on_day(bench, 91.1).commit()
    assert bench.engine.tally.expired == {"stream": 1}
    assert {key[1] for key in bench.stored} == {"lasting"}


def test_a_busy_stream_loses_its_idle_rounds_experts_and_learners():
    bench = on_day(Bench(expire="90d"), 1).play(1, BOTH, 0.0).play(2, {"c": 1.0}, 0.0, horizon="old")
    bench.advise(3, BOTH, complete=True).advise(4, {"a": 1.0}, complete=True)
    on_day(bench, 60).advise(4, {"a": 1.0}).restart()
    on_day(bench, 92)

    assert bench.engine.tally.expired == {"round": 1, "expert": 2}
    assert [bench.engine.is_open("s", None, target) for target in (3, 4)] == [False, True]
    [report] = bench.restart().settle(4, 0.0).engine.reports()
    assert (report.rounds, list(report.experts)) == (2, ["a"])
    bench.published()
    assert [each.revision for each in bench.advise(3, {"a": 2.0}).published()] == [1]


def test_neither_an_outage_nor_a_backfill_nor_a_wild_stamp_removes_anything():
    bench = on_day(Bench(expire="90d"), 1).play(1, BOTH, 0.0).restart()
    bench.engine.now_ms = 1000 * DAY
    bench.advise(2, BOTH, stamp=80 * DAY).settle(2, 0.0)
    on_day(bench, 1001).advise(3, BOTH, stamp=81 * DAY).settle(3, 0.0)
    assert bench.learner().rounds == 3

    bench = on_day(Bench(expire="90d"), 1).play(1, BOTH, 0.0).advise(2, BOTH, stamp=2**60).settle(2, 0.0)
    assert bench.learner().rounds == 2


def test_replayed_history_counts_from_when_it_was_sent():
    bench = on_day(Bench(expire="90d"), 1000)
    bench.engine.replayed_at = 1000 * DAY
    bench.advise(1, BOTH, stamp=DAY, complete=True).settle(1, 0.0)
    bench.engine.replayed_at = 0
    assert on_day(bench, 1001).play(2, BOTH, 0.0).learner().rounds == 2


@pytest.mark.parametrize("before", [{}, {"expire": "1000d"}, "imported"])
def test_a_new_or_shorter_expire_counts_from_then_and_so_does_an_import(before):
    engine = engine_for({"expire": "1d"} if before == "imported" else before)
    feed(engine, rounds([0]))
    if before == "imported":
        loading.overwrite(engine, records_of(engine), may_discard=False)
    engine, _ = restart(engine, {"expire": "1d"})
    for day, is_held in ((500, True), (500.9, True), (501.1, False)):
        engine.now_ms = round(day * DAY)
        Sweeper(engine).sweep(engine.now_ms, lambda: False)
        assert engine.holds("s") == is_held


@pytest.mark.parametrize("policy", VARIANTS.values(), ids=VARIANTS)
def test_every_rule_goes_on_when_all_its_experts_have_expired(policy):
    bench = Bench(**policy, expire="10d")
    for day, names in ((1, "ab"), (8, "c")):
        forecasts = {name: each for name, each in advice(day, policy)["forecasts"].items() if name in names}
        on_day(bench, day).advise(day, forecasts, complete=True)
        if day == 1:
            bench.settle(1, rounds([1], policy)[1]["value"])
    on_day(bench, 12).restart().settle(8, rounds([8], policy)[1]["value"])
    assert list(bench.learner().experts) == ["c"]


event = st.tuples(
    st.sampled_from([0, 1, 4, 7, 11]),
    st.integers(0, 5),
    st.none() | st.dictionaries(st.sampled_from("abc"), st.sampled_from([1.0, 2.0]), min_size=1),
    st.booleans(),
)


@settings(max_examples=100)
@given(st.lists(event, min_size=10, max_size=30))
def test_a_worker_that_keeps_up_and_restarts_ends_as_one_that_reads_it_all_late(script):
    def run(is_live):
        bench, day = Bench(expire="10d"), 1
        bench.engine.now_ms = 10_000 * DAY
        for pause, target, forecasts, restarts in script:
            day += pause
            if is_live:
                on_day(on_day(bench.restart() if restarts else bench, day - pause / 2), day)
            with suppress(RejectedError):
                if forecasts:
                    bench.advise(target, forecasts, stamp=day * DAY, complete=True)
                else:
                    bench.settle(target, 0.0, stamp=day * DAY, origin=None)
        bench.published()
        return bench.predictions, list(bench.engine.reports())

    assert run(is_live=True) == run(is_live=False)
