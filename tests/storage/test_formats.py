"""What a worker of any release stored, as sample.py recorded it, still opens and continues to the right values."""

import hashlib
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.adapters.memory import MemoryStore
from hedgerow.engine.records import (
    FORMAT,
    LEARNER,
    FingerprintsRecord,
    HeadRecord,
    IndexRecord,
    JournalRecord,
    LearnerRecord,
    OutcomeRecord,
    RoundRecord,
)
from hedgerow.errors import UnsoundError
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import envelope_of
from hedgerow.operations import archive
from hedgerow.operations.orders import imports
from hedgerow.ports import Chunk, Topic
from hedgerow.service import commands
from hedgerow.storage.changelog import apply_segments, decode_checkpoint, decode_segment
from hedgerow.storage.encoding import encode_field, pack
from hedgerow.storage.formats import State, v1
from hedgerow.storage.redis_copy import decode_position, read_head, read_heads, read_learners
from tests.driver import Driver
from tests.storage.sample import MEND, POLICIES, hash_records, read_sample, results_of
from tests.storage.sequels import assert_sequel

HISTORY = {"advice", "outcome", "reset", "delete", "clone"}
CURRENT = read_sample(FORMAT)


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def version(request):
    return request.param


@pytest.fixture(scope="module")
def sample(version):
    return read_sample(version)


def assert_continues(driver, sample, version, is_stored=True):
    """Also once it has been stored in today's format."""
    stored_anew = driver.copy()
    for each in (driver, stored_anew):
        assert_sequel(results_of(each, sample.sequel), sample, version, is_stored)


def loaded(records, sample):
    driver = Driver(*sample.policies)
    assert not driver.load(records).consequences, MEND
    return driver


def test_every_rule_is_in_the_sample():
    assert CURRENT.policies == POLICIES, MEND


def test_the_redis_hash(sample, version):
    fields = dict(sample.redis)
    position, records = decode_position(fields.pop(b"position")), hash_records(sample.redis, version)

    assert (position.format, position.segment) == (version, len(sample.changelog))
    assert [encode_field(record.key) for record in records] == list(fields)
    assert set(map(type, records)) >= {HeadRecord, LearnerRecord, OutcomeRecord, FingerprintsRecord, RoundRecord}
    assert version == 1 or set(map(type, records)) >= {IndexRecord, JournalRecord}
    assert_continues(loaded(records, sample), sample, version)


def test_redis_is_read_stream_by_stream_as_it_is_when_whole(sample, version):
    store, fields = MemoryStore(), dict(sample.redis)
    position = fields.pop(b"position")
    store.write(0, Chunk(None, position, [each for entry in fields.items() for each in entry], []))
    store.set_partitions(1)
    records = {record.key: record for record in hash_records(sample.redis, version)}
    heads = [record for record in records.values() if isinstance(record, HeadRecord)]

    assert read_heads(store, 0) == heads != []
    for head in heads:
        assert read_head(store, head.stream) == head
        assert read_learners(store, head.stream) == [records[LEARNER, head.stream, each] for each in head.horizons]


def test_the_changelog(sample, version):
    state, segments = State(), []
    for segment in map(decode_segment, sample.changelog):
        segments.append(segment)
        if segment.checkpoint:
            apply_segments(state, segments)
            segments = []

    assert_continues(loaded(state.records().values(), sample), sample, version)


def test_format_1_becomes_the_format_2_that_release_0_2_made_of_it():
    """Release 0.2 wrote its first commits on top of that, so a changelog that has both formats depends on it."""
    entries = [entry for entry in read_sample(1).redis if entry[0] != b"position"]
    rows = v1.upgrade([v1.Decoder().hash_entry(*entry) for entry in entries])

    assert hashlib.sha256(pack(rows)).hexdigest() == "2767a2d1d6d09be9fdce4a4221d00a3f7cad324574983c0c5cdcb46a5aa59670"


def test_the_learners_of_format_2_keep_their_weights():
    """These are the weights that release 0.2 reports for the same records."""
    weights = {
        "ahead": 0.375012123859,
        "auto": 0.967643206847,
        "auto-absolute": 0.981816429928,
        "auto-log": 0.889242764041,
        "auto-quantiles": 0.73628284354,
        "brief": 0.992236024647,
    }
    sample = read_sample(2)
    driver = loaded(hash_records(sample.redis, 2), sample)

    assert {stream: driver.learner(stream=stream).experts["a"].weight for stream in weights} == pytest.approx(weights)


def test_the_offsets_metadata(sample):
    assert len(sample.offsets) == 3
    for kind, offset, metadata in sample.offsets:
        checkpoint = decode_checkpoint(metadata)
        assert checkpoint == decode_segment(sample.changelog[-1]).checkpoint
        assert (checkpoint.partitions, checkpoint.offsets[Topic[kind.upper()]]) == (1, offset)


def replayed(sample, kinds):
    driver, codec, seen = loaded([], sample), Codec(), set()
    for headers, value in sample.inbox:
        envelope = envelope_of(SimpleNamespace(headers=headers.copy))
        if envelope.kind not in kinds:
            continue
        seen.add(envelope.kind)
        if envelope.kind == "advice":
            driver.send(codec.advice(value), envelope.stamp, envelope.partition, envelope.quiet)
        elif envelope.kind == "outcome":
            driver.send(codec.outcome(value), envelope.stamp, envelope.partition)
        else:
            driver.obey(envelope.kind, value)
    driver.published()
    driver.reports()  # So that it learns the corrections.
    assert seen >= kinds - {"clone"}  # Format 1 has no such command.
    return driver


@pytest.mark.parametrize("kinds", [HISTORY, {"import"}])
def test_the_inbox(sample, version, kinds):
    assert_continues(replayed(sample, kinds), sample, version, is_stored=kinds != HISTORY)


def test_the_same_history_still_puts_every_number_in_the_same_place():
    """Two numbers that changed places need not show in the next few predictions."""
    stored = numbers_of(hash_records(CURRENT.redis))
    now = numbers_of(replayed(CURRENT, HISTORY).records())

    assert now.keys() == stored.keys()
    for key in stored:
        assert now[key] == pytest.approx(stored[key], rel=1e-7, abs=1e-10, nan_ok=True), f"{key}: {MEND}"


def numbers_of(records):
    arrays = {each.key: getattr(each, "state", getattr(each, "memo", b"")) for each in records}
    return {key: memoryview(data).cast("d").tolist() for key, data in arrays.items()}


def test_the_export_file(sample, version, tmp_path):
    driver = loaded([], sample)
    (path := tmp_path / "export").write_text(sample.export)

    assert archive.verify(path).incomplete == []
    for _, envelope, value in imports(path):
        driver.obey(envelope.kind, value)
    assert_continues(driver, sample, version)


def test_an_import_that_release_0_1_left_halfway_is_finished(monkeypatch, tmp_path):
    """It staged the parts as the outcomes of a stream with no name."""
    sample = read_sample(1)
    (path := tmp_path / "export").write_text(sample.export)
    monkeypatch.setattr(commands, "PART_CHARACTERS", 1000)
    first, *rest = [value for stream, _, value in imports(path) if stream == "ridge"]
    text = json.loads(first)["text"]
    staged = [[0, "", False, [], None, None, None, None, 0], [4, "", 0, text, 0, 0, 0, False, False]]

    state = State()
    state.apply_commit(pack([staged, [], []]), 1)
    driver = loaded(state.records().values(), sample)
    for part in rest:
        driver.obey("import", part)

    assert [(report.stream, report.rounds) for report in driver.reports()] == [("ridge", 40)]
    assert {record.stream for record in driver.records()} == {"ridge"}


@settings(max_examples=500)
@given(st.sampled_from(CURRENT.redis), st.integers(0, 10**6))
def test_any_flipped_bit_in_redis_is_noticed(entry, bit):
    field, value = entry
    data = bytearray(field + value)
    data[bit // 8 % len(data)] ^= 1 << bit % 8
    damaged = bytes(data[: len(field)]), bytes(data[len(field) :])
    if field == b"position" == damaged[0]:
        assert decode_position(damaged[1]) is None
    else:
        with pytest.raises(UnsoundError):
            State().add_hash_entries([damaged])
