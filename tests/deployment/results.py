"""What a deployment published, and what it should have."""

import json

import msgspec

from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from tests.operations.engines import decoded, take_whole


def without_age(text):
    """A look-up's answer without its age, which differs each time."""
    answer = json.loads(text)
    del answer["age_seconds"]
    return answer


def round_of(prediction):
    return prediction["stream"], prediction.get("horizon"), prediction["target"]


def last_predictions(predictions):
    """Each round's last prediction without its revision, having checked that revisions count up from 0."""
    last, revisions = {}, {}
    for prediction in predictions:
        round_ = round_of(prediction)
        assert prediction["revision"] == revisions.get(round_, 0), f"{prediction} repeats or skips a revision"
        revisions[round_] = prediction["revision"] + 1
        last[round_] = {name: value for name, value in prediction.items() if name != "revision"}
    return last


def undisturbed(stamped_events, policies=()):
    """Each round's last prediction and each stream's learner, from the bare engine."""
    engine = Engine(Plans(policies))
    for stamp, event in stamped_events:
        take_whole(engine, decoded(event), stamp)
    engine.finish()
    predictions = last_predictions(json.loads(msgspec.json.encode(engine.take_predictions())))
    return predictions, {
        name: stream.horizons[""].record().state for name, stream in engine.streams.items() if stream.horizons
    }
