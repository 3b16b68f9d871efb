"""A look-up gives what was published last, and reads no more than that takes."""

import math
import random
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine import lookup
from hedgerow.engine.answers import Contribution
from hedgerow.engine.engine import horizon_of
from hedgerow.engine.loading import load
from hedgerow.engine.records import Record, RoundRecord
from hedgerow.errors import NotFoundError
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import Advice, RejectedError
from tests.engine.bench import Bench, rejected
from tests.engine.desk import Desk, assert_alike
from tests.operations.engines import engine_for
from tests.rules.cases import LOSSES, policy
from tests.storage.sample import hash_records, read_sample

seeds = st.integers(0, 2**32)


class Shelf:
    """Looks rounds up in what a bench has stored, and counts the work."""

    def __init__(self, bench):
        bench.commit()
        self._stored = bench.stored
        self.records = 0
        self.reads = 0

    def read(self, keys):
        self.records += len(keys)
        self.reads += bool(keys)
        return [msgspec.msgpack.decode(self._stored[key], type=Record) for key in keys if key in self._stored]

    def forecasts(self, *arguments, **options):
        return lookup.forecasts(self.read, "s", *arguments, **options)

    def explain(self, *arguments, **options):
        return lookup.explain(self.read, "s", *arguments, **options)


class Reader:
    """Follows the events and the predictions, as a consumer of the topics would."""

    def __init__(self, bench):
        self.bench = bench
        self.published = {}  # By target and horizon, the last at the end.
        self.readings = {}  # By target, in the order in which they were settled.
        self._seen = 0

    def send(self, event):
        bench = self.bench
        with suppress(RejectedError):
            if "forecasts" in event:
                bench.advise(**event, origin=None)
            else:
                settled = {each.key()[2:] for each in self._rounds() if each.target == event["target"]}
                bench.settle(**event, origin=None)
                self.readings.setdefault(event["target"], (settled, []))[1].append(event["value"])
        self.catch_up()

    def catch_up(self):
        self.bench.published()
        for each in self.bench.predictions[self._seen :]:
            self.published.pop((each.target, horizon_of(each.horizon)), None)
            self.published[each.target, horizon_of(each.horizon)] = each
        self._seen = len(self.bench.predictions)
        settled = [rounds for rounds, _ in self.readings.values() if rounds]
        kept = settled[max(len(settled) - self.bench.plans.all[0].keep, 0) :]
        live = {each.key()[2:] for each in self._rounds()}.union(*kept)
        self.published = {key: each for key, each in self.published.items() if key in live}

    def expected(self, start, end, horizon):
        last = {
            target: each
            for (target, name), each in self.published.items()
            if (target not in self.readings if start is None else start <= target)
            and (end is None or target <= end)
            and horizon in (None, name)
        }
        return [last[target] for target in sorted(last)]

    def _rounds(self):
        return [each for stream in self.bench.engine.streams.values() for each in stream.rounds()]


def assert_faithful(reader, chance):
    shelf = Shelf(reader.bench)
    targets = [target for target, _ in reader.published] or [0]
    for horizon in (None, *reader.bench.engine.streams["s"].horizons):
        low, high = sorted(chance.choice(targets) + chance.randint(-1, 1) for _ in range(2))
        for start, end in ((None, None), (None, high), (-(10**6), None), (low, high), (low, low)):
            assert_alike(shelf.forecasts(start, end, horizon), reader.expected(start, end, horizon))
    assert lookup.forecasts(reader.bench.engine.read, "s", -(10**6)) == shelf.forecasts(-(10**6))

    for target, horizon in chance.sample(list(reader.published), min(len(reader.published), 5)):
        for asked in (horizon, None):
            [prediction] = reader.expected(target, target, asked)
            assert_explains(shelf.explain(target, asked), prediction, reader.readings.get(target, (None, []))[1])


def assert_explains(found, prediction, readings):
    for field in ("target", "horizon", "value", "bias", "revision", "intervals", "exceedance"):
        assert getattr(found, field) == getattr(prediction, field)
    weights = {name: each.weight for name, each in found.experts.items()}
    assert_alike(weights, dict.fromkeys(weights, 0.0) | prediction.weights)
    assert sorted(name for name, each in found.experts.items() if each.set_aside) == (prediction.set_aside or [])
    assert (found.open, found.outcome) == (not readings, readings[-1] if readings else None)
    assert found.withdrawn == (bool(readings) and readings[-1] is None)
    assert found.corrected == (len(set(readings)) > 1 and not found.withdrawn)


def follow(bench, events, seed, looks=4):
    reader, chance = Reader(bench), random.Random(seed)
    look_at = {*chance.sample(range(len(events) // 4, len(events)), looks - 1), len(events) - 1}
    for place, event in enumerate(events):
        reader.send(event)
        if chance.random() < 0.03:
            chance.choice([Bench.commit, Bench.wait, Bench.restart])(bench)
            reader.catch_up()
        if place in look_at:
            assert_faithful(reader, chance)
    assert bench.predictions


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=3)
@given(seed=seeds, keep=st.sampled_from([14, 200]))
def test_under_every_shape(loss, seed, keep):
    rule = "weighted_majority" if loss == "zero_one" else "auto"
    follow(Bench(**policy(rule, loss), keep=keep, refresh=[1]), Desk(seed, loss, targets=40).history, seed)


@pytest.mark.parametrize(
    "extras",
    [
        {"rule": "auto", "refresh": [1, 2], "intervals": [0.8], "thresholds": [0.3, 0.6]},
        {"rule": "ridge"},
        {"rule": "mean", "keep": 0},
        {"rule": "mean", "open_rounds": 12, "refresh": [1]},
    ],
    ids=str,
)
@settings(max_examples=4)
@given(seed=seeds)
def test_with_every_feature(extras, seed):
    follow(Bench(**{"keep": 30} | extras), Desk(seed, targets=60).history, seed)


@settings(max_examples=8)
@given(seeds, st.sampled_from([1, 8, 400]), st.sampled_from([150, 1000]))
def test_with_many_open_rounds_that_come_and_go_in_any_order(seed, disorder, open_rounds):
    chance = random.Random(seed)
    timeline = []
    for target in range(400):
        for horizon in (None, 1, "day"):
            for _ in range(chance.choice([0, 1, 1, 2])):
                advice = {"forecasts": {"a": chance.random()}, "horizon": horizon, "complete": True}
                timeline.append((target + chance.uniform(0, disorder), {"target": target, **advice}))
        if chance.random() < 0.97:
            timeline.append((target + 150 + chance.uniform(0, disorder), {"target": target, "value": 0.5}))
    events = [event for moment, event in sorted(timeline, key=lambda each: each[0]) if moment < 480]
    follow(Bench(rule="mean", keep=120, open_rounds=open_rounds), events, seed)


def long_stream(kept, ahead, horizons=(None,)):
    """Its first targets are settled, and each tenth outcome is a little late."""
    bench = Bench(rule="mean", keep=kept)
    for target in range(kept + ahead):
        for horizon in horizons:
            bench.advise(target, {"a": float(target)}, horizon=horizon, complete=True)
    for target in sorted(range(kept), key=lambda each: each + 20 * (each % 10 == 0)):
        bench.settle(target, 1.0)
    return bench


def test_a_look_up_reads_what_its_answer_needs_wherever_that_lies():
    size = 8000  # 500 pages of kept rounds, and 250 of open ones.
    bench = long_stream(size, size)
    steps = math.log2(size)
    for start in range(0, 2 * size - 48, 997):
        shelf = Shelf(bench)
        assert [each.value for each in shelf.forecasts(start, start + 47)] == list(range(start, start + 48))
        assert shelf.records <= 48 + 4 * steps
        shelf = Shelf(bench)
        assert shelf.explain(start).value == start
        assert shelf.records <= 2 * steps
    for start in (-5, 3 * size):
        shelf = Shelf(bench)
        assert shelf.forecasts(start, start + 2) == []
        assert shelf.records <= 4 * steps


def test_the_open_rounds_cost_the_same_whatever_is_kept_and_many_horizons_take_no_more_reads():
    short, long = Shelf(long_stream(50, 20)), Shelf(long_stream(2000, 20))
    assert len(short.forecasts()) == len(long.forecasts()) == 20
    assert max(short.records, long.records) <= 20 + 2 * 32
    one, many = Shelf(long_stream(100, 0)), Shelf(long_stream(100, 0, range(24)))
    assert (one.explain(3).other_horizons, many.explain(3).other_horizons) == ([], list(range(22, -1, -1)))
    assert many.reads == one.reads


def test_a_revision_makes_an_older_round_the_last_published():
    bench = Bench().advise(1, {"a": 1.0}, horizon="day", complete=True).advise(1, {"a": 2.0}, horizon=1, complete=True)
    assert Shelf(bench).explain(1).horizon == 1
    bench.restart().advise(1, {"a": 3.0}, horizon="day", complete=True)
    for stage in (bench, bench.settle(1, 2.0)):
        assert [(each.horizon, each.revision, each.value) for each in Shelf(stage).forecasts(1)] == [("day", 1, 3.0)]


def test_times_are_spelled_as_in_events_and_a_last_date_is_a_whole_day():
    bench = Bench(timezone="Europe/Paris")
    for hour in ("28T23", "29T00", "29T12", "29T23", "30T00"):  # The clocks change on the 29th.
        bench.advise(f"2026-03-{hour}:00", {"a": 1.0}, complete=True)
    shelf = Shelf(bench)
    day = [each.target for each in shelf.forecasts("2026-03-29", "2026-03-29")]
    assert day == ["2026-03-28T23:00:00Z", "2026-03-29T10:00:00Z", "2026-03-29T21:00:00Z"]
    assert [each.target for each in shelf.forecasts("2026-03-29T00:00+01:00", "2026-03-29T10:00Z")] == day[:2]
    assert shelf.explain("2026-03-29").target == day[0]
    bench.plans = Bench(timezone="UTC").plans
    assert Shelf(bench.restart()).explain("2026-03-29T10:00").target == day[1]


def test_an_explanation_has_each_expert_and_why_it_was_set_aside():
    bench = Bench(rule="auto")
    for day in range(100):
        smog = 300.0 * (day % 25 == 24)
        wild = 1e9 if day == 90 else 20.5
        advice = {"a": 19.0, "b": 21.0, "chemistry": 20 + smog, "wild": wild, "shy": None}
        bench.play(day, advice, -9999.0 if day == 80 else 20 + smog + (-1) ** day)
    shelf = Shelf(bench)
    experts = shelf.explain(90).experts
    assert experts["wild"] == Contribution(1e9, 0.0, lookup.FAR_FROM_OTHERS)
    assert experts["shy"] == Contribution(None, 0.0)
    assert [each.weight for each in experts.values()] == sorted(each.weight for each in experts.values())[::-1]
    assert shelf.explain(99).experts["a"] == Contribution(19.0, 0.0, lookup.FAR_FROM_DISSENTER)
    assert [day for day in range(70, 100) if shelf.explain(day).doubted] == [80]
    assert not Shelf(bench.settle(80, 20.0).wait()).explain(80).doubted


@pytest.mark.parametrize(
    ("keys", "forecast"),
    [
        ({"quantiles": [0.1, 0.9], "loss": "pinball"}, {"0.1": 1.0, "0.9": 2.0}),
        ({"loss": "log"}, {"H": 0.75, "A": 0.25}),
        ({"loss": "brier"}, 0.25),
    ],
)
def test_forecasts_are_explained_in_their_own_shape(keys, forecast):
    bench = Bench(**keys).advise(1, {"a": forecast}, complete=True)
    assert Shelf(bench).explain(1).experts == {"a": Contribution(forecast, 1.0)}
    bench.settle(1, "H" if keys["loss"] == "log" else 1.0)
    assert Shelf(bench).explain(1).experts == {"a": Contribution(forecast, 1.0)}


def test_a_round_that_waits_or_was_never_published_says_so():
    bench = Bench().advise(1, {"a": 1.0})
    first = Shelf(bench).explain(1)
    assert (first.value, first.revision, first.waiting) == (None, None, True)
    assert first.experts == {"a": Contribution(1.0, None)}
    assert Shelf(bench).forecasts() == []
    second = Shelf(bench.wait().advise(1, {"b": 3.0})).explain(1)
    assert (second.value, second.revision, second.waiting, second.experts["b"].weight) == (1.0, 0, True, 0.0)

    bench.engine.advise(Advice("s", 2, {"a": 5.0}), 9, quiet=True)
    replayed = Shelf(bench.settle(2, 4.0, origin=None)).explain(2)
    assert (replayed.value, replayed.revision, replayed.outcome) == (5.0, None, 4.0)
    assert Shelf(bench).forecasts(2) == []


def test_kept_rounds_keep_the_names_that_an_earlier_policy_gave_their_numbers():
    bench = Bench(quantiles=[0.1, 0.9], loss="pinball").play(1, {"a": {"0.1": 1.0, "0.9": 2.0}}, 1.5)
    bench.plans = Bench().plans
    bench.restart().play(2, {"a": 3.0}, 1.5)
    assert [each.value for each in Shelf(bench).forecasts(1)] == [{"0.1": 1.0, "0.9": 2.0}, 3.0]


def test_a_prediction_stands_though_its_only_expert_is_excluded_before_it_settles():
    bench = Bench().play(0, {"b": 1.0}, 1.0).advise(1, {"a": 5.0}, complete=True)
    bench.plans = Bench(exclude=("a",)).plans
    bench.restart().settle(1, 4.0).restart().settle(0, 2.0).wait()
    assert [each.value for each in Shelf(bench).forecasts(1)] == [5.0]


def test_the_open_rounds_of_release_0_1_have_predictions_and_no_weights():
    sample = read_sample(1)
    stored = hash_records(sample.redis, 1)
    engine = engine_for(*sample.policies)
    load(engine, stored)
    published = [each for each in stored if isinstance(each, RoundRecord) and each.revisions and not each.unpublished]
    assert published
    for old in published:
        target = spell(old.target, engine.streams[old.stream].timed)
        found = lookup.explain(engine.read, old.stream, target, old.horizon)
        assert found.value is not None and {each.weight for each in found.experts.values()} == {None}
        ahead = {each.target: each for each in lookup.forecasts(engine.read, old.stream, horizon=old.horizon)}
        assert (ahead[target].value, ahead[target].revision) == (found.value, old.revisions - 1)


def test_a_question_with_no_answer_gets_a_clear_error():
    bench = Bench(keep=1).play(1, {"a": 1.0}, 1.0).play(2, {"a": 1.0}, 1.0)
    shelf = Shelf(bench.advise("2026-01-01", {"a": 1.0}, "timed"))
    with pytest.raises(NotFoundError, match="unknown stream 'other'"):
        lookup.forecasts(shelf.read, "other")
    with pytest.raises(NotFoundError, match="no horizon 'day': it has ''"):
        shelf.forecasts(horizon="day")
    with pytest.raises(NotFoundError, match=r"no open or kept round for the target 1: .*`keep`"):
        shelf.explain(1)
    with rejected("invalid_value", "ends before it starts"):
        shelf.forecasts(2, 1)
    for target in ("2026-01-01", "1.0", "", 2**63, "9" * 5000):
        with rejected("invalid_value", "are 64-bit integers"):
            shelf.explain(target)
    for target in (1, "soon", "9999-12-31T23:00-05:00"):
        with rejected("invalid_value", "are times|not an ISO 8601 time"):
            lookup.explain(shelf.read, "timed", target)
    assert shelf.explain("2") == shelf.explain(2)


@pytest.mark.parametrize(
    ("limit", "most"), [("LOOKUP_PREDICTIONS", 100), ("LOOKUP_ROUNDS", 100), ("LOOKUP_BYTES", 11_000)]
)
def test_an_answer_past_a_limit_is_refused_before_the_stream_is_read(limit, most, monkeypatch):
    shelf = Shelf(long_stream(0, 2000))
    monkeypatch.setattr(limits, limit, most)
    assert len(shelf.forecasts(0, 99)) == 100
    with rejected("limit", "ask for a shorter range"):
        shelf.forecasts(None, 200 if limit == "LOOKUP_BYTES" else None)
    assert shelf.records < 1000
