"""Corrections hold through the loss of a worker and of Redis."""

import random

import pytest

from tests.deployment import Deployment, eventually

CONFIG = '[[policy]]\nintervals = [0.9]\nrefresh = ["1h"]\n'
DAYS = 5
BROKEN = 30  # The hour at which the meter gave an error code.


def hours_of(day):
    return [f"2026-01-{day + 1:02}T{hour:02}:00:00Z" for hour in range(24)]


def loads_of(day):
    rng = random.Random(day)
    return [None if 24 * day + hour == BROKEN else rng.gauss(1000 + 10 * hour, 20) for hour in range(24)]


def provisional(day):
    return [9999.0 if load is None else 0.97 * load for load in loads_of(day)]


def run_of(day):
    rng = random.Random(-day)
    errors = {"gam": 10, "ar": 40, "low": 25}
    forecasts = {
        model: [rng.gauss((load or 1000) * (0.97 if model == "low" else 1), error) for load in loads_of(day)]
        for model, error in errors.items()
    }
    return {"targets": hours_of(day), "forecasts": forecasts, "complete": True}


def predicted(deployment, stream, day):
    def look():
        found = [each for each in deployment.predictions() if each["stream"] == stream and "horizon" not in each]
        found = [each | {"stream": None, "issued": None} for each in found if each["target"] in hours_of(day)]
        return len(found) == 24 and found

    return eventually(look)


@pytest.fixture
def desk(kafka, redis_url, name, tmp_path):
    with Deployment(kafka, redis_url, name, tmp_path, CONFIG) as deployment:
        yield deployment.create_topics(2)


def test_a_stream_that_is_corrected_after_a_crash_predicts_the_next_curve_as_its_twin_does(desk):
    stamps = iter(range(1_767_000_000_000, 1_768_000_000_000, 1000))

    def send(stream, event):
        desk.send({"stream": stream, **event}, timestamp=next(stamps))
        desk.flush()

    first = desk.start_worker().wait_until_serving()
    for day in range(DAYS):
        for stream, readings in (("twin", loads_of), ("wrong", provisional), ("never corrected", provisional)):
            send(stream, run_of(day))
            send(stream, {"targets": hours_of(day), "values": readings(day)})
    eventually(lambda: desk.inspect("wrong", "--horizon", "").get("rounds") == 24 * DAYS)
    first.kill()
    desk.empty_redis()

    desk.start_worker()
    for day in range(DAYS):
        send("wrong", {"targets": hours_of(day), "values": loads_of(day)})
    send("wrong", {"target": hours_of(1)[BROKEN - 24], "value": None, "withdraw": True})
    for stream in ("twin", "wrong", "never corrected"):
        send(stream, run_of(DAYS))

    assert predicted(desk, "wrong", DAYS) == predicted(desk, "twin", DAYS) != predicted(desk, "never corrected", DAYS)
    assert predicted(desk, "wrong", DAYS - 1) == predicted(desk, "never corrected", DAYS - 1)
    assert desk.dead_letters() == []
