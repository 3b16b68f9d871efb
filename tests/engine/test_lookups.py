"""A look-up gives what was published last, and reads no more than that takes."""

import math
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Contribution
from hedgerow.engine.records import RoundRecord
from hedgerow.errors import NotFoundError
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import Advice, RejectedError
from tests.driver import FAR_FROM_DISSENTER, FAR_FROM_OTHERS, Driver, rejected
from tests.engine.desk import Desk, assert_alike
from tests.rules.cases import LOSSES, policy
from tests.storage.sample import hash_records, read_sample

seeds = st.integers(0, 2**32)


def horizon_name(prediction):
    return "" if prediction.horizon is None else str(prediction.horizon)


class Reader:
    """Follows the events and the predictions, as a consumer of the topics would."""

    def __init__(self, driver):
        self.driver = driver
        self.published = {}  # By target and horizon, the last at the end.
        self.readings = {}  # By target, in the order in which they were settled.
        self._seen = 0

    def send(self, event):
        driver = self.driver
        with suppress(RejectedError):
            if "forecasts" in event:
                driver.advise(**event, origin=None)
            else:
                settled = {each for each in driver.open_rounds() if each[0] == event["target"]}
                driver.settle(**event, origin=None)
                self.readings.setdefault(event["target"], (settled, []))[1].append(event["value"])
        self.catch_up()

    def catch_up(self):
        self.driver.published()
        for each in self.driver.predictions[self._seen :]:
            self.published.pop((each.target, horizon_name(each)), None)
            self.published[each.target, horizon_name(each)] = each
        self._seen = len(self.driver.predictions)
        settled = [rounds for rounds, _ in self.readings.values() if rounds]
        kept = settled[max(len(settled) - self.driver.policies[0].keep, 0) :]
        live = self.driver.open_rounds().union(*kept)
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


def assert_faithful(reader, chance):
    look_up = reader.driver.look_up_stored()
    targets = [target for target, _ in reader.published] or [0]
    for horizon in (None, *reader.driver.head().horizons):
        low, high = sorted(chance.choice(targets) + chance.randint(-1, 1) for _ in range(2))
        for start, end in ((None, None), (None, high), (-(10**6), None), (low, high), (low, low)):
            assert_alike(look_up.forecasts(start, end, horizon), reader.expected(start, end, horizon))
    assert reader.driver.look_up().forecasts(-(10**6)) == look_up.forecasts(-(10**6))

    for target, horizon in chance.sample(list(reader.published), min(len(reader.published), 5)):
        for asked in (horizon, None):
            [prediction] = reader.expected(target, target, asked)
            assert_explains(look_up.explain(target, asked), prediction, reader.readings.get(target, (None, []))[1])


def assert_explains(found, prediction, readings):
    for field in ("target", "horizon", "value", "bias", "revision", "intervals", "exceedance"):
        assert getattr(found, field) == getattr(prediction, field)
    weights = {name: each.weight for name, each in found.experts.items()}
    assert_alike(weights, dict.fromkeys(weights, 0.0) | prediction.weights)
    assert sorted(name for name, each in found.experts.items() if each.set_aside) == (prediction.set_aside or [])
    assert (found.open, found.outcome) == (not readings, readings[-1] if readings else None)
    assert found.withdrawn == (bool(readings) and readings[-1] is None)
    assert found.corrected == (len(set(readings)) > 1 and not found.withdrawn)


def follow(driver, events, seed, looks=4):
    reader, chance = Reader(driver), random.Random(seed)
    look_at = {*chance.sample(range(len(events) // 4, len(events)), looks - 1), len(events) - 1}
    for place, event in enumerate(events):
        reader.send(event)
        if chance.random() < 0.03:
            chance.choice([Driver.commit, Driver.wait, Driver.restart])(driver)
            reader.catch_up()
        if place in look_at:
            assert_faithful(reader, chance)
    assert driver.predictions


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=3)
@given(seed=seeds, keep=st.sampled_from([14, 200]))
def test_under_every_shape(loss, seed, keep):
    rule = "weighted_majority" if loss == "zero_one" else "auto"
    follow(Driver(**policy(rule, loss), keep=keep, refresh=[1]), Desk(seed, loss, targets=40).history, seed)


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
    follow(Driver(**{"keep": 30} | extras), Desk(seed, targets=60).history, seed)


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
    follow(Driver(rule="mean", keep=120, open_rounds=open_rounds), events, seed)


def long_stream(kept, ahead, horizons=(None,)):
    """Its first targets are settled, and each tenth outcome is a little late."""
    driver = Driver(rule="mean", keep=kept)
    for target in range(kept + ahead):
        for horizon in horizons:
            driver.advise(target, {"a": float(target)}, horizon=horizon, complete=True)
    for target in sorted(range(kept), key=lambda each: each + 20 * (each % 10 == 0)):
        driver.settle(target, 1.0)
    return driver


def test_a_look_up_reads_what_its_answer_needs_wherever_that_lies():
    size = 8000  # 500 pages of kept rounds, and 250 of open ones.
    driver = long_stream(size, size)
    steps = math.log2(size)
    for start in range(0, 2 * size - 48, 997):
        look_up = driver.look_up_stored()
        assert [each.value for each in look_up.forecasts(start, start + 47)] == list(range(start, start + 48))
        assert look_up.records <= 48 + 4 * steps
        look_up = driver.look_up_stored()
        assert look_up.explain(start).value == start
        assert look_up.records <= 2 * steps
    for start in (-5, 3 * size):
        look_up = driver.look_up_stored()
        assert look_up.forecasts(start, start + 2) == []
        assert look_up.records <= 4 * steps


def test_the_open_rounds_cost_the_same_whatever_is_kept_and_many_horizons_take_no_more_reads():
    short, long = long_stream(50, 20).look_up_stored(), long_stream(2000, 20).look_up_stored()
    assert len(short.forecasts()) == len(long.forecasts()) == 20
    assert max(short.records, long.records) <= 20 + 2 * 32
    one, many = long_stream(100, 0).look_up_stored(), long_stream(100, 0, range(24)).look_up_stored()
    assert (one.explain(3).other_horizons, many.explain(3).other_horizons) == ([], list(range(22, -1, -1)))
    assert many.reads == one.reads


def test_a_revision_makes_an_older_round_the_last_published():
    driver = (
        Driver().advise(1, {"a": 1.0}, horizon="day", complete=True).advise(1, {"a": 2.0}, horizon=1, complete=True)
    )
    assert driver.look_up_stored().explain(1).horizon == 1
    driver.restart().advise(1, {"a": 3.0}, horizon="day", complete=True)
    for stage in (driver, driver.settle(1, 2.0)):
        assert [(each.horizon, each.revision, each.value) for each in stage.look_up_stored().forecasts(1)] == [
            ("day", 1, 3.0)
        ]


def test_times_are_spelled_as_in_events_and_a_last_date_is_a_whole_day():
    driver = Driver(timezone="Europe/Paris")
    for hour in ("28T23", "29T00", "29T12", "29T23", "30T00"):  # The clocks change on the 29th.
        driver.advise(f"2026-03-{hour}:00", {"a": 1.0}, complete=True)
    look_up = driver.look_up_stored()
    day = [each.target for each in look_up.forecasts("2026-03-29", "2026-03-29")]
    assert day == ["2026-03-28T23:00:00Z", "2026-03-29T10:00:00Z", "2026-03-29T21:00:00Z"]
    assert [each.target for each in look_up.forecasts("2026-03-29T00:00+01:00", "2026-03-29T10:00Z")] == day[:2]
    assert look_up.explain("2026-03-29").target == day[0]
    assert driver.restart(timezone="UTC").look_up_stored().explain("2026-03-29T10:00").target == day[1]


def test_an_explanation_has_each_expert_and_why_it_was_set_aside():
    driver = Driver(rule="auto")
    for day in range(100):
        smog = 300.0 * (day % 25 == 24)
        wild = 1e9 if day == 90 else 20.5
        advice = {"a": 19.0, "b": 21.0, "chemistry": 20 + smog, "wild": wild, "shy": None}
        driver.play(day, advice, -9999.0 if day == 80 else 20 + smog + (-1) ** day)
    look_up = driver.look_up_stored()
    experts = look_up.explain(90).experts
    assert experts["wild"] == Contribution(1e9, 0.0, FAR_FROM_OTHERS)
    assert experts["shy"] == Contribution(None, 0.0)
    assert [each.weight for each in experts.values()] == sorted(each.weight for each in experts.values())[::-1]
    assert look_up.explain(99).experts["a"] == Contribution(19.0, 0.0, FAR_FROM_DISSENTER)
    assert [day for day in range(70, 100) if look_up.explain(day).doubted] == [80]
    assert not driver.settle(80, 20.0).wait().look_up_stored().explain(80).doubted


@pytest.mark.parametrize(
    ("keys", "forecast"),
    [
        ({"quantiles": [0.1, 0.9], "loss": "pinball"}, {"0.1": 1.0, "0.9": 2.0}),
        ({"loss": "log"}, {"H": 0.75, "A": 0.25}),
        ({"loss": "brier"}, 0.25),
    ],
)
def test_forecasts_are_explained_in_their_own_shape(keys, forecast):
    driver = Driver(**keys).advise(1, {"a": forecast}, complete=True)
    assert driver.look_up_stored().explain(1).experts == {"a": Contribution(forecast, 1.0)}
    driver.settle(1, "H" if keys["loss"] == "log" else 1.0)
    assert driver.look_up_stored().explain(1).experts == {"a": Contribution(forecast, 1.0)}


def test_a_round_that_waits_or_was_never_published_says_so():
    driver = Driver().advise(1, {"a": 1.0})
    first = driver.look_up_stored().explain(1)
    assert (first.value, first.revision, first.waiting) == (None, None, True)
    assert first.experts == {"a": Contribution(1.0, None)}
    assert driver.look_up_stored().forecasts() == []
    second = driver.wait().advise(1, {"b": 3.0}).look_up_stored().explain(1)
    assert (second.value, second.revision, second.waiting, second.experts["b"].weight) == (1.0, 0, True, 0.0)

    driver.send(Advice("s", 2, {"a": 5.0}), 9, quiet=True)
    replayed = driver.settle(2, 4.0, origin=None).look_up_stored().explain(2)
    assert (replayed.value, replayed.revision, replayed.outcome) == (5.0, None, 4.0)
    assert driver.look_up_stored().forecasts(2) == []


def test_kept_rounds_keep_the_names_that_an_earlier_policy_gave_their_numbers():
    driver = Driver(quantiles=[0.1, 0.9], loss="pinball").play(1, {"a": {"0.1": 1.0, "0.9": 2.0}}, 1.5)
    driver.restart(loss="square").play(2, {"a": 3.0}, 1.5)
    assert [each.value for each in driver.look_up_stored().forecasts(1)] == [{"0.1": 1.0, "0.9": 2.0}, 3.0]


def test_a_prediction_stands_though_its_only_expert_is_excluded_before_it_settles():
    driver = Driver().play(0, {"b": 1.0}, 1.0).advise(1, {"a": 5.0}, complete=True)
    driver.restart(exclude=("a",)).settle(1, 4.0).restart().settle(0, 2.0).wait()
    assert [each.value for each in driver.look_up_stored().forecasts(1)] == [5.0]


def test_the_open_rounds_of_release_0_1_have_predictions_and_no_weights():
    sample = read_sample(1)
    stored = hash_records(sample.redis, 1)
    driver = Driver(*sample.policies)
    driver.load(stored)
    published = [each for each in stored if isinstance(each, RoundRecord) and each.revisions and not each.unpublished]
    assert published
    for old in published:
        target = spell(old.target, driver.head(old.stream).timed)
        found = driver.look_up().explain(target, old.horizon, old.stream)
        assert found.value is not None and {each.weight for each in found.experts.values()} == {None}
        ahead = {each.target: each for each in driver.look_up().forecasts(horizon=old.horizon, stream=old.stream)}
        assert (ahead[target].value, ahead[target].revision) == (found.value, old.revisions - 1)


def test_a_question_with_no_answer_gets_a_clear_error():
    driver = Driver(keep=1).play(1, {"a": 1.0}, 1.0).play(2, {"a": 1.0}, 1.0)
    look_up = driver.advise("2026-01-01", {"a": 1.0}, "timed").look_up_stored()
    with pytest.raises(NotFoundError, match="unknown stream 'other'"):
        look_up.forecasts(stream="other")
    with pytest.raises(NotFoundError, match="no horizon 'day': it has ''"):
        look_up.forecasts(horizon="day")
    with pytest.raises(NotFoundError, match=r"no open or kept round for the target 1: .*`keep`"):
        look_up.explain(1)
    with rejected("invalid_value", "ends before it starts"):
        look_up.forecasts(2, 1)
    for target in ("2026-01-01", "1.0", "", 2**63, "9" * 5000):
        with rejected("invalid_value", "are 64-bit integers"):
            look_up.explain(target)
    for target in (1, "soon", "9999-12-31T23:00-05:00"):
        with rejected("invalid_value", "are times|not an ISO 8601 time"):
            look_up.explain(target, stream="timed")
    assert look_up.explain("2") == look_up.explain(2)


@pytest.mark.parametrize(
    ("limit", "most"), [("LOOKUP_PREDICTIONS", 100), ("LOOKUP_ROUNDS", 100), ("LOOKUP_BYTES", 11_000)]
)
def test_an_answer_past_a_limit_is_refused_before_the_stream_is_read(limit, most, monkeypatch):
    look_up = long_stream(0, 2000).look_up_stored()
    monkeypatch.setattr(limits, limit, most)
    assert len(look_up.forecasts(0, 99)) == 100
    with rejected("limit", "ask for a shorter range"):
        look_up.forecasts(None, 200 if limit == "LOOKUP_BYTES" else None)
    assert look_up.records < 1000
