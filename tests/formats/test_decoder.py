"""The decoder returns an event, or raises RejectedError with a short message. Nothing else."""

import json
from codecs import BOM_UTF8

import msgspec
import pytest
from confluent_kafka import Producer
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.events.codec import Codec
from hedgerow.events.limits import CURVE_TARGETS, EVENT_BYTES
from hedgerow.events.types import RejectedError
from tests.deployment import eventually
from tests.formats.events import (
    BAD,
    LONGEST_MESSAGE,
    SOUND,
    advice,
    curve,
    damaged,
    decoder,
    nearly_sound,
    outcome,
    validator,
)

BROKER_LIMIT_BYTES = 1_048_588

CODEC = Codec()


def as_bytes(events):
    return events.map(lambda event: json.dumps(event).encode())


def hostile(kind):
    values = st.binary() | as_bytes(nearly_sound(kind)) | damaged(as_bytes(SOUND[kind]))
    return st.builds(bytes.__add__, st.sampled_from([b"", b"", b"\0\0\0\0\1", BOM_UTF8]), values)


@pytest.mark.parametrize("case", BAD)
def test_a_bad_event_is_told_what_to_mend(case):
    kind, value, reason, hint = BAD[case]
    with pytest.raises(RejectedError) as raised:
        getattr(CODEC, kind)(value)
    assert raised.value.reason == reason
    assert hint in str(raised.value)
    assert len(str(raised.value)) <= LONGEST_MESSAGE


@pytest.mark.parametrize("kind", SOUND)
@settings(max_examples=200)
@given(data=st.data())
def test_any_bytes_are_a_sound_event_or_a_short_rejection(kind, data):
    decode = decoder(kind)
    try:
        event = decode(data.draw(hostile(kind)))
    except RejectedError as error:
        assert error.reason in ("malformed", "invalid_value")
        assert 20 < len(str(error)) <= LONGEST_MESSAGE
        assert str(error).isprintable()
    else:
        assert decode(msgspec.json.encode(event)) == event


@pytest.mark.parametrize("kind", SOUND)
@given(data=st.data(), schema_id=st.binary(min_size=4, max_size=4))
def test_a_frame_a_byte_order_mark_and_unknown_fields_change_nothing(kind, data, schema_id):
    decode, event = decoder(kind), data.draw(SOUND[kind])
    text = json.dumps(event).encode()
    dressed = [b"\0" + schema_id + text, BOM_UTF8 + text + b"\r\n", json.dumps(event | {"model": {"v": [2]}}).encode()]
    assert [decode(value) for value in dressed] == [decode(text)] * 3


def test_an_event_with_a_target_is_single_whatever_else_it_has():
    assert CODEC.advice(advice(targets='["cost", "risk"]')) == CODEC.advice(advice())


def test_an_event_may_reach_the_limit():
    longest = curve(targets=[1] * CURVE_TARGETS, values=[1] * CURVE_TARGETS)
    assert len(CODEC.outcome(longest).values) == CURVE_TARGETS
    assert CODEC.advice(advice().ljust(EVENT_BYTES)) == CODEC.advice(advice())


def test_on_kafka_each_bad_event_is_one_dead_letter_and_harms_no_stream(deployment):
    """The dead-letter topic is the user's own, at the broker's default size, so the largest record must be cut."""
    deployment.create_topics(1, ["advice", "outcomes", "dead-letters"])
    producer = Producer({**deployment.client, "message.max.bytes": 2 * BROKER_LIMIT_BYTES})
    topics = {"advice": f"{deployment.name}.advice", "outcome": f"{deployment.name}.outcomes"}
    bad = BAD | {"largest": ("advice", advice().ljust(BROKER_LIMIT_BYTES - 100), "limit", "at most")}
    producer.produce(topics["advice"], advice('{"a": 1, "b": 3}', complete="true"), b"s")
    for case, (kind, value, _, _) in bad.items():
        producer.produce(topics[kind], value, case)
        producer.flush()
    producer.produce(topics["outcome"], outcome(1), b"s")
    producer.flush()
    worker = deployment.start_worker().wait_until_serving()
    learner = eventually(lambda: (found := deployment.inspect("s")).get("rounds") and found)

    assert (learner["rounds"], learner["loss"], sorted(learner["experts"])) == (1, 1.0, ["a", "b"])
    assert [prediction["value"] for prediction in deployment.predictions()] == [2.0]
    letters = deployment.dead_letters()
    assert sorted(letter["key"].decode() for letter in letters) == sorted(bad)
    for letter in letters:
        kind, value, reason, hint = bad[case := letter["key"].decode()]
        assert (letter["topic"], letter["reason"], hint in letter["message"]) == (topics[kind], reason, True)
        assert ("truncated" in letter) == (case == "largest")
        assert value.startswith(letter["value"]) if case == "largest" else letter["value"] == value
        validator("dead-letter-headers").validate({name: text for name, text in letter.items() if type(text) is str})
    assert worker.stop() == 0
