"""A stream's policy changes across a restart."""

from itertools import permutations

import msgspec
import pytest

from hedgerow.engine import loading
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Outcome, RejectedError
from tests.operations.engines import advice, engine_for, feed, outcome, records_of, report_of, restart, rounds

POLY, HEDGE = {"rule": "ml_poly"}, {"rule": "hedge", "eta": 5.0}
POLICIES = [
    {},
    {"intervals": [0.8]},
    {"range": [0, 1], "intervals": [0.5, 0.9]},
    {"loss": "absolute"},
    {"loss": "log"},
    {"loss": "pinball", "quantiles": [0.1, 0.9]},
    {"loss": "pinball", "quantiles": [0.1, 0.5, 0.9]},
    {"rule": "ridge"},
    {"rule": "ridge", "lambda": 3.0, "prior": {"a": 2.0}},
    {"rule": "aggregating", "range": [0, 1]},
    {"rule": "aggregating", "range": [-1, 2], "exclude": ["b"]},
    {"rule": "aggregating", "loss": "brier"},
    {"rule": "weighted_majority", "loss": "zero_one"},
]


def taught(policy, open_rounds=()):
    engine = engine_for(policy)
    feed(engine, rounds(range(30), policy))
    return engine, feed(engine, [advice(target, policy) for target in open_rounds])


def future(engine, policy=None):
    return [prediction.value for prediction in feed(engine, rounds(range(100, 130), policy))]


@pytest.mark.parametrize(
    "same", [POLY, POLY | {"gradient": True}, POLY | {"wait": "1h", "experts": ["a"], "exclude": ["z"]}]
)
def test_a_policy_that_learns_alike_changes_nothing_and_says_nothing(same):
    engine, _ = taught(POLY, [30])
    restarted, said = restart(engine, same)

    assert said == []
    assert feed(restarted, [outcome(30), *rounds([31])]) == feed(engine, [outcome(30), *rounds([31])])
    assert report_of(restarted) == report_of(engine)


@pytest.mark.parametrize("rule", ["auto", "ml_poly", "adahedge", "ridge", "mean"])
def test_a_new_rule_predicts_as_if_the_stream_were_new(rule):
    restarted, said = restart(taught(HEDGE | {"prior": {"a": 0.01, "c": 50.0}})[0], {"rule": rule})

    [line] = said
    assert f"`rule` changed from hedge to {rule}" in line
    assert "weights and regret start afresh" in line
    fresh = engine_for({"rule": rule})
    assert future(restarted) == future(fresh)
    assert report_of(restarted) == report_of(fresh)


def test_a_new_rate_keeps_the_regrets_and_gives_up_the_bound():
    engine, _ = taught(HEDGE)
    restarted, said = restart(engine, HEDGE | {"eta": 10.0})

    assert said == ["`eta` changed from 5.0 to 10.0: what was learned is kept, and no bound applies any more"]
    [before], [after] = feed(engine, [advice(30)]), feed(restarted, [advice(30)])
    assert after.weights["a"] / after.weights["b"] == pytest.approx((before.weights["a"] / before.weights["b"]) ** 2)
    feed(engine, [outcome(30)]), feed(restarted, [outcome(30)])
    assert report_of(engine).regret_bound is not None
    assert (report_of(restarted).rounds, report_of(restarted).regret_bound) == (31, None)


@pytest.mark.parametrize(
    ("old", "new", "factor"), [({}, {"a": 1.0, "b": 4.0}, 4), ({"a": 1.0, "b": 4.0}, {}, 1 / 4), ({"b": 2.0}, {}, 1)]
)
def test_a_new_prior_applies_to_the_experts_who_are_there(old, new, factor):
    engine, _ = taught(HEDGE | {"prior": old})
    restarted, said = restart(engine, HEDGE | {"prior": new})

    assert "the prior changed" in said[0]
    assert restart(restarted, HEDGE | {"prior": new})[1] == []
    [before], [after] = feed(engine, [advice(30)]), feed(restarted, [advice(30)])
    assert after.weights["b"] / after.weights["a"] == pytest.approx(factor * before.weights["b"] / before.weights["a"])


@pytest.mark.parametrize(
    "new", [POLY | {"range": [0.7, 1]}, POLY | {"intervals": [0.9]}, {"rule": "mean", "range": [0.7, 1]}]
)
def test_the_prediction_that_was_published_is_the_one_that_is_scored(new):
    engine, [published] = taught(POLY, [30])
    restarted, _ = restart(engine, new)
    before = report_of(restarted).loss

    assert feed(restarted, [{"stream": "s", "target": 30, "value": 0.9}]) == []
    assert published.value < 0.7
    assert report_of(restarted).loss - before == pytest.approx((published.value - 0.9) ** 2)


def test_a_new_range_keeps_the_weights_and_clips_from_then_on():
    engine, _ = taught(POLY)
    restarted, said = restart(engine, POLY | {"range": [0.7, 1]})

    assert said[0].startswith("`range` changed from unset to [0.7, 1.0]: what was learned is kept")
    [before], [after] = feed(engine, [advice(30)]), feed(restarted, [advice(30)])
    assert after.weights == before.weights
    assert before.value < 0.7 <= after.value


def test_new_intervals_keep_the_weights():
    engine, _ = taught(POLY)
    restarted, _ = restart(engine, POLY | {"intervals": [0.9]})

    assert future(restarted) == future(engine)
    [prediction] = feed(restarted, [advice(200)])
    assert prediction.intervals.keys() == {"0.9"}


def test_a_waiting_outcome_that_the_new_range_forbids_is_dropped_and_its_round_stays_open():
    engine, _ = taught(POLY)
    feed(engine, [{"stream": "s", "target": 30, "forecasts": {"a": 0.5}}])
    engine.settle(Outcome("s", 30, -999.0), stamp=1, origin=0)
    restarted, said = restart(engine, POLY | {"range": [0, 1]})
    restarted.finish()

    assert any("are dropped" in line for line in said)
    assert report_of(restarted).rounds == 30
    feed(restarted, [outcome(30)])
    assert report_of(restarted).rounds == 31


def test_an_excluded_expert_leaves_the_open_rounds_and_keeps_its_standing():
    engine, _ = taught(POLY, [30, 31])
    feed(engine, [advice(32, complete=False) | {"forecasts": {"a": 9.0, "b": 0.5}}])
    restarted, said = restart(engine, POLY | {"exclude": ["a"]})
    restarted.finish()

    assert said == ["experts were excluded: their forecasts are withdrawn from open rounds"]
    waited, revised = feed(restarted, [{"stream": "s", "target": 31, "forecasts": {"b": 0.4}}])
    assert (waited.target, waited.value, waited.weights) == (32, 0.5, {"b": 1.0})
    assert (revised.revision, revised.weights.keys(), revised.complete) == (1, {"b", "c"}, True)
    feed(restarted, map(outcome, (30, 31, 32)))
    assert (report_of(restarted).rounds, report_of(restarted).experts["a"].rounds) == (33, 30)
    assert restart(restarted, POLY | {"exclude": ["a"]})[1] == []


def test_a_class_that_only_an_excluded_expert_named_leaves_with_a_new_revision():
    policy = {"rule": "mean", "loss": "brier"}
    engine = engine_for(policy)
    feed(engine, [advice(0) | {"forecasts": {"a": {"D": 1.0}, "b": {"H": 0.75, "A": 0.25}}}])
    restarted, _ = restart(engine, policy | {"exclude": ["a"]})

    [revised] = feed(restarted, [{"stream": "s", "target": 0, "value": "H"}])
    assert (revised.revision, revised.value) == (1, {"A": 0.25, "H": 0.75})
    assert report_of(restarted).loss == pytest.approx(2 * 0.25**2)


def test_a_new_loss_scores_the_open_rounds_whose_forecasts_still_fit():
    engine, [published] = taught(POLY, [30])
    restarted, said = restart(engine, POLY | {"loss": "absolute"})
    feed(restarted, [outcome(30)])

    assert "`loss` changed from square to absolute: weights and regret start afresh" in said[0]
    assert report_of(restarted).rounds == 1
    assert report_of(restarted).loss == pytest.approx(abs(published.value - outcome(30)["value"]))


def test_a_new_shape_empties_the_open_rounds_and_their_revisions_count_on():
    new = {"rule": "mean", "loss": "log"}
    restarted, said = restart(taught(POLY, [30])[0], new)

    assert "are emptied" in said[0]
    assert [prediction.revision for prediction in feed(restarted, [advice(30, new)])] == [1]
    with pytest.raises(RejectedError, match="already has its outcome"):
        feed(restarted, [advice(29, new)])


def test_after_any_change_the_state_is_sound_is_stored_and_goes_on_learning():
    for old, new in permutations(POLICIES, 2):
        engine, _ = taught(old, [30])
        feed(engine, [advice(31, old, complete=False) | {"forecasts": {"b": advice(31, old)["forecasts"]["b"]}}])
        stored = {record.key: msgspec.msgpack.encode(record) for record in records_of(engine)}
        restarted, said = restart(engine, new)
        changed = [piece.key() for piece in restarted.take_changes().written]

        assert said, (old, new)
        for record in records_of(restarted):
            assert record.key in changed or stored[record.key] == msgspec.msgpack.encode(record), (old, new)
        assert restart(restarted, new)[1] == [], (old, new)
        feed(restarted, [outcome(30, new), outcome(31, new)])
        assert b"null" not in msgspec.json.encode(future(restarted, new)), (old, new)


def test_a_change_is_refused_exactly_where_it_would_discard_something():
    def holdings(engine):
        [horizon] = engine.streams["s"].horizons.values()
        awake = [each.forecasts.awake > 0 for each in horizon.rounds.values()]
        return horizon.learner.ledger.rounds, horizon.learner.intervals_scored(), awake

    policies = [*POLICIES, {"open_rounds": 1}, {"wait": "1h"}]
    for old in POLICIES:
        engine, _ = taught(old, [30, 31])
        for new in policies:
            careful = engine_for(new)
            if holdings(restart(engine, new)[0]) == holdings(engine):
                loading.load(careful, records_of(engine), may_discard=False)
                continue
            with pytest.raises(HedgerowError, match=r"In 's': `.*discards.*--accept-policy-change"):
                loading.load(careful, records_of(engine), may_discard=False)
            with pytest.raises(RejectedError, match=r"import --accept-policy-change.*In 's'"):
                loading.overwrite(careful, records_of(engine), may_discard=False)
            assert (careful.stream_count(), careful.change_count()) == (0, 0)


def test_thresholds_may_change_but_not_vanish_unasked():
    records = records_of(taught(POLY | {"thresholds": [0.5]})[0])
    assert loading.load(engine_for(POLY | {"thresholds": [0.6]}), records, may_discard=False)
    with pytest.raises(HedgerowError, match="what the thresholds have learned"):
        loading.load(engine_for(POLY), records, may_discard=False)


def test_a_name_that_leaves_the_prior_is_like_any_other():
    restarted, _ = restart(taught(HEDGE | {"prior": {"a": 1.0, "b": 9.0}})[0], HEDGE | {"prior": {"a": 1.0}})
    [after], [even] = feed(restarted, [advice(30)]), feed(taught(HEDGE)[0], [advice(30)])
    assert after.weights == pytest.approx(even.weights)


def test_a_reset_keeps_the_open_rounds_and_the_memory_of_settled_targets():
    engine, [published] = taught(POLY, [30])
    loading.reset(engine, "s")
    feed(engine, [outcome(29), outcome(30)])

    assert report_of(engine).rounds == 1
    assert report_of(engine).loss == pytest.approx((published.value - outcome(30)["value"]) ** 2)
    assert future(engine) == future(engine_for(POLY))
