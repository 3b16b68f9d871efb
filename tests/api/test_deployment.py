"""A combiner's file moves into a deployment and back, on real Kafka and Redis."""

import time

import msgspec
import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import Combiner
from tests.deployment import Deployment, eventually

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

POLICY = {"intervals": [0.8], "refresh": ["1h"], "expire": "30d"}
CONFIG = '[[policy]]\nintervals = [0.8]\nrefresh = ["1h"]\nexpire = "30d"\n'
NOW = pd.Timestamp.now("UTC").floor("h")
NOISE = np.random.default_rng(0).normal(0, 1, (200, 3))


def hour(number):
    return NOW + pd.Timedelta(hours=number)


def forecasts(number, shift=0.0):
    return {"a": 10 + NOISE[number, 0] + shift, "b": 12 + NOISE[number, 1]}


def reading(number):
    return 10 + NOISE[number, 2]


@pytest.fixture
def deployment(deployment):
    deployment.config.write_text(CONFIG)
    deployment.create_topics(2).start_worker().wait_until_serving()
    deployment.stamp = int(1000 * time.time())
    return deployment


def trained():
    """One stream comes from a backtest, and one was told event by event. Both have open rounds, past and to come."""
    rows = [
        {"stream": "tested", "target": hour(n), "outcome": reading(n) if n < -2 else None, **forecasts(n)}
        for n in [*range(-40, -1), 5, 6]
    ]
    combiner = hedgerow.backtest(pd.DataFrame(rows), delay="1d", **POLICY).combiner
    for number in [*range(-40, -1), 5, 6]:
        combiner.advise(hour(number), forecasts(number), stream="told")
        combiner.observe(hour(number), reading(number) if number < -2 else None, stream="told")
    return combiner


def test_a_file_goes_to_a_worker_and_back_as_if_it_had_stayed_in_the_combiner(deployment):
    file = deployment.folder / "state.jsonl"
    twin = trained()
    twin.save(file)
    imported = deployment.run("import", file)
    assert (imported.stdout, imported.stderr) == ("Imported 2 streams.\n", "")

    expected = []

    def advise(stream, number, advice, horizon=None):
        target = hour(number).isoformat()
        deployment.play(
            [{"stream": stream, "target": target, "forecasts": advice, "horizon": horizon, "complete": True}]
        )
        expected.append(twin.advise(target, advice, stream=stream, horizon=horizon))

    def observe(stream, number, value):
        deployment.play([{"stream": stream, "target": hour(number).isoformat(), "value": value}])
        expected.extend(twin.observe(hour(number), value, stream=stream) or [])

    for stream in ("tested", "told"):
        deployment.play(
            [{"stream": stream, "target": hour(-2).isoformat(), "forecasts": {"a": 0}}]
        )  # Past its deadline.
        observe(stream, -10, 20.0)  # A correction of what the combiner learned.
        observe(stream, -2, 9.0)
        advise(stream, 6, forecasts(6, shift=1))  # A revision of its round.
        advise(stream, 6, forecasts(6, shift=2), horizon="late")
        observe(stream, 5, 11.0)  # It refreshes the newest forecasts, which are the worker's.
        advise(stream, 7, forecasts(7))
    eventually(lambda: len(deployment.predictions()) == len(expected))
    published = sorted(deployment.predictions(), key=lambda each: each["stream"])
    assert all(each.pop("issued") for each in published)  # Only a worker has a clock.
    assert published == msgspec.json.decode(msgspec.json.encode(expected))
    assert [letter["reason"] for letter in deployment.dead_letters()] == ["late_advice"] * 2

    deployment.run("export", file)
    back = Combiner.load(file)
    for stream in ("tested", "told"):
        results = []
        for combiner in (back, twin):
            combiner.observe(hour(-2), 14.0, stream=stream)  # A correction of what the worker learned.
            combiner.observe(hour(-10), withdraw=True, stream=stream)
            newest = combiner.advise(hour(7), forecasts(7, shift=3), stream=stream, horizon="late")
            refreshed = combiner.observe(hour(6), 10.0, stream=stream)
            today = pd.DataFrame([{"stream": stream, "target": hour(8), **forecasts(8)}])
            [value] = combiner.update(today).prediction
            results.append((newest, refreshed, value, combiner.explain(hour(-2), stream=stream)))
        assert results[0] == results[1]
        assert (results[0][3].outcome, results[0][3].corrected) == (14, True)
    assert sorted(back.reports(), key=str) == sorted(twin.reports(), key=str)


def test_an_import_with_no_worker_up_says_what_the_deployments_policies_lack_and_would_discard(
    kafka, redis_url, name, tmp_path
):
    combiner = Combiner("boa", timezone="Europe/Paris", intervals=[0.8])
    combiner.advise(1, {"a": 1})
    combiner.observe(1, 2)
    combiner.save(tmp_path / "state.jsonl")
    with Deployment(kafka, redis_url, name, tmp_path, CONFIG).create_topics(1) as deployment:
        note = deployment.run("import", tmp_path / "state.jsonl").stderr
    assert 'lacks the file\'s rule = "boa", timezone = "Europe/Paris".' in note
    assert "will reject streams. In 'default': `rule` changed from boa to auto" in note
