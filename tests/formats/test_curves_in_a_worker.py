"""Curves through the worker: its commits, its crashes and its dead letters."""

import json
import random
from unittest.mock import patch

import pytest

from hedgerow.client import Client
from hedgerow.engine.policy import Policy
from hedgerow.events.envelope import home_of
from hedgerow.events.types import AdviceCurve, OutcomeCurve
from hedgerow.ports import AbortedError, Topic
from hedgerow.service import commit_size, dispatch
from hedgerow.service.embedded import Embedded
from tests.deployment import becomes, eventually, last_predictions
from tests.driver import Driver
from tests.formats.events import validator
from tests.simulation.scheduler import Scheduler
from tests.simulation.test_loop import turn_for

LIMIT = 20_000
TARGETS = list(range(300))
LATE = [0, 1, 2, 150, 299]


class Fitful(Embedded):
    """Notes its commits' sizes. Some fail, before or after they took effect, and the worker then loses its memory."""

    def __init__(self, failing=0.0, seed=0):
        super().__init__([Policy(rule="adahedge", keep=1000)], clock=Scheduler())
        self.sizes = []
        chance = random.Random(seed).random
        broker = self.worker._broker
        commit = broker.commit

        def commit_fitfully(transaction):
            values = [value for _, value in transaction.predictions] + [each.value for each in transaction.outputs]
            self.sizes.append(sum(len(value or b"") for value in values))
            if chance() < failing:
                raise AbortedError("it failed")
            ends = commit(transaction)
            if chance() < failing:
                raise AbortedError("its answer was lost")
            return ends

        broker.commit = commit_fitfully

    def serve_long_curves(self):
        """Each target comes twice, so an entry that was taken twice would show as a further revision."""
        forecasts = {f"expert-{k}": [float(k + index % 7) for index in range(2 * len(TARGETS))] for k in range(3)}
        curves = [
            OutcomeCurve("s", LATE, [1.0] * len(LATE)),
            AdviceCurve("s", TARGETS * 2, forecasts, complete=True),
            OutcomeCurve("s", TARGETS, [1.0] * len(TARGETS)),
            AdviceCurve("s", [1000], {expert: [1.0] for expert in forecasts}),
        ]
        for stamp, curve in enumerate(curves):
            self.send(curve, stamp)
        self.catch_up()
        letters = [(letter.value(), letter.headers()) for letter in self.cluster.read(Topic.DEAD_LETTERS)]
        return self.new_predictions(), letters


@pytest.fixture
def small_commits(monkeypatch):
    for name in ("FIRST_BYTES", "LEAST_BYTES", "MOST_BYTES"):
        monkeypatch.setattr(commit_size, name, LIMIT)


@pytest.fixture(scope="module")
def in_one_commit():
    return Fitful().serve_long_curves()


def test_a_long_curve_is_spread_over_commits_that_keep_their_bound(in_one_commit, small_commits):
    embedded = Fitful()
    predictions, [(_, headers)] = results = embedded.serve_long_curves()
    assert results == in_one_commit
    assert len(predictions) == 2 * (len(TARGETS) - len(LATE)) + 1
    assert dict(headers)["left_out"] == b"0-2,150,299-302,450,599"
    assert max(embedded.sizes) < 2 * LIMIT < sum(embedded.sizes) / 4


@pytest.mark.parametrize("seed", range(3))
def test_each_entry_is_taken_once_whichever_commits_fail(in_one_commit, small_commits, seed):
    assert Fitful(failing=0.3, seed=seed).serve_long_curves() == in_one_commit


def begin_a_curve():
    embedded = Fitful()
    embedded.send(AdviceCurve("s", TARGETS, {"a": [1.0] * len(TARGETS)}, complete=True), stamp=9)
    while not (predictions := embedded.new_predictions()):
        embedded.worker.turn()
    assert len(predictions) < len(TARGETS)
    return embedded, predictions


def test_no_event_comes_between_a_curves_entries(small_commits):
    embedded, predictions = begin_a_curve()
    embedded.send(OutcomeCurve("s", TARGETS, [1.0] * len(TARGETS)), stamp=1)
    embedded.catch_up()
    assert [each.target for each in predictions + embedded.new_predictions()] == TARGETS
    assert Driver.around(embedded.worker.partitions[0].engine).learner().rounds == len(TARGETS)


def test_a_curve_that_is_lost_with_its_topic_cuts_no_other_short(small_commits):
    embedded, _ = begin_a_curve()
    embedded.cluster.recreate(Topic.ADVICE)
    embedded.send(AdviceCurve("t", TARGETS, {"a": [1.0] * len(TARGETS)}, complete=True))
    with patch.object(embedded.cluster, "fetch", side_effect=AbortedError("the topic has changed")):
        embedded.worker.turn()
    embedded.catch_up()
    assert [each.target for each in embedded.new_predictions() if each.stream == "t"] == TARGETS


def test_a_turn_takes_few_entries_even_if_they_write_nothing(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_AT_ONCE", 2 * len(TARGETS))
    embedded = Fitful()
    turn_for(embedded, 1)
    for _ in range(10):
        embedded.send(OutcomeCurve("s", TARGETS, [None] * len(TARGETS)))
    embedded.worker.turn()
    assert embedded.worker.partitions[0].merge.lag == 8


def test_on_kafka_a_curve_predicts_what_its_single_events_do(deployment):
    deployment.create_topics(2).start_worker().wait_until_serving()
    client = Client(deployment.kafka, name=deployment.name)
    for day in range(3):
        targets = [f"2026-01-0{day + 1}T0{hour}:00Z" for hour in range(4)]
        forecasts = {"gam": [10.0 + day, 11.0, 12.0, 13.0], "ar": [14.0, None, 9.0 - day, 12.0]}
        readings = [10.5, 11.0 + day, None, 12.5]
        client.advise_curve("whole", targets, forecasts, horizons=range(4), complete=True)
        client.observe_curve("whole", targets, readings)
        for hour, target in enumerate(targets):
            advice = {expert: column[hour] for expert, column in forecasts.items()}
            client.advise("single", target, advice, horizon=hour, complete=True)
        for target, reading in zip(targets, readings, strict=True):
            client.observe("single", target, reading)
    becomes(lambda: len(deployment.predictions()), 24)

    whole, single = (
        [each | {"stream": "", "issued": ""} for each in deployment.predictions() if each["stream"] == name]
        for name in ("whole", "single")
    )
    assert whole == single
    assert whole[8]["weights"] != whole[0]["weights"]
    assert deployment.dead_letters() == []


def test_on_kafka_a_worker_that_is_killed_within_a_curve_leaves_the_rest_to_the_next(deployment):
    """Long names make the curve's predictions fill several commits."""
    deployment.config.write_text('[kafka]\n"session.timeout.ms" = 6000\n[[policy]]\nrule = "mean"')
    deployment.create_topics(1, ["advice", "outcomes", "predictions"])
    deployment.send({"stream": "s", "target": 1, "value": 1.0}, timestamp=1)
    deployment.flush()
    targets = [*range(1500)] * 2
    forecasts = {f"{number:0250}": [index // 1500 for index in range(3000)] for number in range(30)}
    client = Client(deployment.kafka, name=deployment.name, settings={"fetch.wait.max.ms": 10})
    client.advise_curve("s", targets, forecasts, complete=True)
    published = client.predictions()
    worker = deployment.start_worker()
    next(published)
    worker.kill()
    published.close()
    deployment.start_worker()

    [letter] = eventually(deployment.dead_letters)
    predictions = deployment.predictions()
    assert letter["left_out"] == "1,1501"
    assert len(predictions) == 2 * len(last_predictions(predictions)) == 2998


def test_on_kafka_late_entries_make_one_dead_letter_whose_return_undoes_nothing(deployment):
    deployment.create_topics(2).start_worker().wait_until_serving()
    curve = {"stream": "s", "targets": [1, 2, 3], "forecasts": {"a": [1.0, 2.0, 3.0]}, "complete": True}
    deployment.send({"stream": "s", "targets": [1, 3], "values": [1.0, 3.0]}, timestamp=1)
    deployment.send(curve, timestamp=2, partition=1 - home_of("s", 2))
    deployment.flush()
    [letter] = eventually(deployment.dead_letters)
    assert (letter["reason"], letter["left_out"], json.loads(letter["value"])) == ("late_advice", "0,2", curve)
    assert "for the targets 1, 3." in letter["message"]
    validator("dead-letter-headers").validate({name: text for name, text in letter.items() if type(text) is str})

    deployment.send({"stream": "s", "target": 2, "forecasts": {"a": 5.0}})
    deployment.flush()
    becomes(lambda: [each["value"] for each in deployment.predictions()], [2.0, 5.0])
    line = deployment.hedgerow("dead-letters", "--json").stdout
    assert json.loads(line)["stamp"] == 2
    assert json.loads(json.loads(line)["value"]) == curve | {"targets": [1, 3], "forecasts": {"a": [1.0, 3.0]}}
    assert "left out 2 of the curve's 2" in deployment.hedgerow("dead-letters", "--resend", "-", input=line).stderr
    assert sorted(each["left_out"] for each in deployment.dead_letters()) == ["0,2", "0-1"]
    assert [each["value"] for each in deployment.predictions()] == [2.0, 5.0]
