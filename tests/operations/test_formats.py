"""What a worker stored, as sample.py recorded it, still opens and continues to the right values."""

from types import SimpleNamespace

import pytest

from hedgerow.engine.loading import load
from hedgerow.engine.records import FORMAT, Head, Learner, Page, Pending, Round
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import envelope_of
from hedgerow.operations import archive
from hedgerow.operations.orders import imports
from hedgerow.ports import Topic
from hedgerow.service import commands
from hedgerow.storage.changelog import decode_changes, decode_checkpoint, decode_segment
from hedgerow.storage.redis_copy import decode_position, decode_record, encode_field
from tests.operations.engines import engine_for, records_of
from tests.operations.sample import POLICIES, layouts_of, read_sample, results_of

HISTORY = {"advice", "outcome", "reset", "delete"}
MEND = "stored state means something else now: raise FORMAT, and run `python -m tests.operations.sample`"


@pytest.fixture(scope="module")
def sample():
    return read_sample()


def assert_continues(engine, sample):
    assert_close(results_of(engine, sample.sequel), sample.expected)


def assert_close(found, expected):
    """Reports may gain fields, and processors differ in the last digits."""
    if isinstance(expected, dict):
        for key in expected:
            assert_close(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-10), MEND
    else:
        assert found == expected, MEND


def loaded(records, sample):
    """The kernels check no bounds, so they are never given a state of another layout."""
    assert layouts_of(sample.policies) == sample.layouts, MEND
    engine = engine_for(*sample.policies)
    assert not load(engine, records), MEND
    return engine


def test_every_rule_is_in_the_sample_with_the_layout_that_it_has_now(sample):
    assert layouts_of(POLICIES) == sample.layouts, MEND


def test_the_redis_hash(sample):
    fields = dict(sample.redis)
    position, records = decode_position(fields.pop(b"position")), list(map(decode_record, fields.values()))

    assert (position.format, position.segment) == (FORMAT, len(sample.changelog))
    assert [encode_field(record.key) for record in records] == list(fields)
    assert set(map(type, records)) == {Head, Learner, Page, Pending, Round}
    assert_continues(loaded(records, sample), sample)


def test_the_changelog(sample):
    records, parts = {}, []
    for segment in map(decode_segment, sample.changelog):
        parts.append(segment.data)
        if segment.checkpoint:
            records.update(decode_changes(parts))
            parts = []

    assert_continues(loaded(filter(None, records.values()), sample), sample)


def test_the_offsets_metadata(sample):
    assert len(sample.offsets) == 3
    for kind, offset, metadata in sample.offsets:
        checkpoint = decode_checkpoint(metadata)
        assert checkpoint == decode_segment(sample.changelog[-1]).checkpoint
        assert (checkpoint.partitions, checkpoint.offsets[Topic[kind.upper()]]) == (1, offset)


def replayed(sample, kinds):
    engine, codec, seen = loaded([], sample), Codec(), set()
    for headers, value in sample.inbox:
        envelope = envelope_of(SimpleNamespace(headers=headers.copy))
        if envelope.kind not in kinds:
            continue
        seen.add(envelope.kind)
        if envelope.kind == "advice":
            engine.advise(codec.advice(value), envelope.stamp, envelope.partition, envelope.quiet)
        elif envelope.kind == "outcome":
            engine.settle(codec.outcome(value), envelope.stamp, envelope.partition)
        else:
            commands.obey(engine, envelope.kind, value)
    engine.take_predictions()
    assert seen == kinds
    return engine


@pytest.mark.parametrize("kinds", [HISTORY, {"import"}])
def test_the_inbox(sample, kinds):
    assert_continues(replayed(sample, kinds), sample)


def test_the_same_history_still_puts_every_number_in_the_same_place(sample):
    """Two numbers that changed places need not show in the next few predictions."""
    stored = numbers_of(decode_record(value) for field, value in sample.redis if field != b"position")
    now = numbers_of(records_of(replayed(sample, HISTORY)))

    assert now.keys() == stored.keys()
    for key in stored:
        assert now[key] == pytest.approx(stored[key], rel=1e-7, abs=1e-10, nan_ok=True), f"{key}: {MEND}"


def numbers_of(records):
    arrays = {each.key: getattr(each, "state", getattr(each, "memo", b"")) for each in records}
    return {key: memoryview(data).cast("d").tolist() for key, data in arrays.items()}


def test_the_export_file(sample, tmp_path):
    engine = loaded([], sample)
    (path := tmp_path / "export").write_text(sample.export)

    assert archive.verify(path).incomplete == []
    for _, envelope, value in imports(path):
        commands.obey(engine, envelope.kind, value)
    assert_continues(engine, sample)
