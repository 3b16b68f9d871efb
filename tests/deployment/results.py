"""What a deployment published, and what it should have."""

import json

import msgspec

from hedgerow.engine.records import LearnerRecord
from tests.driver import Driver


def without_age(text):
    """A look-up's answer without its age, which differs each time."""
    answer = json.loads(text)
    del answer["age_seconds"]
    return answer


def round_of(prediction):
    return prediction["stream"], prediction.get("horizon"), prediction["target"]


def last_predictions(predictions):
    """Each round's last prediction without its revision or `issued`, having checked that revisions count up from 0."""
    last, revisions = {}, {}
    for prediction in predictions:
        round_ = round_of(prediction)
        assert prediction["revision"] == revisions.get(round_, 0), f"{prediction} repeats or skips a revision"
        revisions[round_] = prediction["revision"] + 1
        last[round_] = {name: value for name, value in prediction.items() if name not in ("revision", "issued")}
    return last


def undisturbed(stamped_events, policies=()):
    """Each round's last prediction and each stream's learner, from the bare engine."""
    driver = Driver(*policies, {})
    for stamp, event in stamped_events:
        driver.send(event, stamp)
    predictions = last_predictions(json.loads(msgspec.json.encode(driver.finish().published())))
    return predictions, {each.stream: each.state for each in driver.records(LearnerRecord) if not each.horizon}
