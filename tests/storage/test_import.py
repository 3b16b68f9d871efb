"""The export file and the `import` command, with no services."""

import base64
import contextlib
import json
import math
import struct

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.records import (
    FingerprintsRecord,
    HeadRecord,
    IndexRecord,
    JournalRecord,
    LearnerRecord,
    OutcomeRecord,
    RoundRecord,
)
from hedgerow.errors import HedgerowError
from hedgerow.events.types import RejectedError
from hedgerow.operations import archive
from hedgerow.operations.snapshot import Snapshot
from hedgerow.service import commands
from tests.driver import Driver
from tests.events import advice, correction, outcome, rounds

POLICY = {"rule": "ml_poly"}


def taught():
    """It has a record of every kind."""
    driver = Driver(POLICY)
    driver.feed([*rounds(range(20)), advice(20), *map(advice, range(100, 140))])
    driver.settle(25, 0.5, stamp=0)
    return driver


def parts(records):
    return list(commands.parts_of(msgspec.msgpack.encode(records)))


def take(driver, values):
    for value in values:
        driver.obey("import", value)
    return driver


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(commands, "PART_CHARACTERS", 200)


@pytest.fixture
def file(tmp_path):
    driver = taught()
    driver.feed(rounds(range(5), stream="t"))
    with (path := tmp_path / "state.jsonl").open("wb") as output:
        archive.write(output, "old", [Snapshot({record.key: record for record in driver.records()})])
    return path


def test_an_import_survives_a_restart_after_every_part_and_changes_nothing_until_the_last(small_parts):
    source, driver = taught(), Driver(POLICY | {"range": [-1, 2], "streams": "[!s]*"}, POLICY)
    driver.feed([*rounds(range(50, 90)), advice(90, horizon=3)])
    *first, last = parts(source.records())
    for part in first:
        take(driver, [part]).restart(POLICY)
        assert max(report.rounds for report in driver.reports()) == 40
    take(driver, [last]).commit()

    assert len(first) > 3
    assert driver.streams() == ["s"]
    assert driver.stored.keys() == {record.key for record in source.records()}
    events = [outcome(20), *rounds(range(21, 25))]
    assert driver.feed(events) == source.feed(events)


def test_parts_that_are_missing_or_mixed_are_rejected_and_the_next_import_works(small_parts):
    other = Driver(POLICY)
    other.feed(rounds(range(30)))
    ours, theirs, driver = parts(taught().records()), parts(other.records()), Driver(POLICY)

    for values in (ours[1:], [ours[0], *ours[2:]], [theirs[0], *ours[1:]], [b"{}"], [b""]):
        with pytest.raises(RejectedError):
            take(driver, values)
        assert "s" not in driver.streams()
    assert take(driver, [*theirs[:2], *ours]).only_report().rounds == 20


def test_an_import_repeats_no_revision_of_a_round_that_is_open_on_both_sides():
    driver = taught()
    values = parts(driver.records())
    driver.feed([advice(20) | {"forecasts": {"a": 0.1}}])
    take(driver, values)

    [last] = driver.feed([outcome(20)])
    assert last.revision == 2
    assert driver.only_report().last_prediction == last.value


def with_number(data, index, number):
    return data[: 8 * index] + struct.pack("d", number) + data[8 * index + 8 :]


DAMAGE = [
    (HeadRecord, "horizons", lambda _: ()),
    (HeadRecord, "stream", lambda _: "other"),
    (HeadRecord, "spans", lambda _: ((0, 2**63, 1, 1),)),
    (HeadRecord, "spans", lambda _: ((5, 0, 1, 1),)),
    (LearnerRecord, "state", lambda state: state[:-8]),
    (LearnerRecord, "state", lambda _: b""),
    (LearnerRecord, "state", lambda state: with_number(state, 0, -1)),
    (LearnerRecord, "state", lambda state: with_number(state, 0, math.inf)),
    (LearnerRecord, "state", lambda state: with_number(state, len(state) // 8 - 1, math.nan)),
    (LearnerRecord, "experts", lambda experts: (*experts, "d")),
    (LearnerRecord, "experts", lambda _: ("a", "a", "b")),
    (LearnerRecord, "signature", lambda _: '{"rule":"ridge"}'),
    (LearnerRecord, "signature", lambda _: '{"rule":"os"}'),
    (LearnerRecord, "signature", lambda _: '{"rule":"hedge"}'),
    (RoundRecord, "memo", lambda memo: memo[:-8]),
    (RoundRecord, "memo", lambda memo: with_number(memo, 1, math.nan)),
    (RoundRecord, "memo", lambda _: 10**9),
    (RoundRecord, "forecasts", lambda numbers: numbers * 2),
    (RoundRecord, "forecasts", lambda numbers: with_number(numbers, 0, -math.inf)),
    (RoundRecord, "forecasts", lambda numbers: with_number(numbers, 0, 1e60)),
    (RoundRecord, "classes", lambda _: ("H",)),
    (RoundRecord, "horizon", lambda _: "3"),
    (RoundRecord, "revisions", lambda _: -1),
    (FingerprintsRecord, "entries", lambda entries: entries[:-16]),
    (OutcomeRecord, "value", lambda _: math.inf),
    (LearnerRecord, "pages", lambda pages: pages + 1),
    (LearnerRecord, "stale_from", lambda _: 20),
    (RoundRecord, "predicted_position", lambda _: 21),
    (RoundRecord, "publication", lambda publication: publication[:-1]),
    (JournalRecord, "entries", lambda entries: entries[:-1]),
    (JournalRecord, "entries", lambda entries: entries + b"\0"),
    (JournalRecord, "count", lambda count: count - 1),
    (JournalRecord, "names", lambda names: names[:1]),
    (JournalRecord, "number", lambda _: 5),
    (JournalRecord, "settings", lambda _: '{"rule":"ridge"}'),
    (JournalRecord, "snapshot", lambda _: None),
    (JournalRecord, "snapshot", lambda snapshot: msgspec.structs.replace(snapshot, state=snapshot.state[:-8])),
    (IndexRecord, "horizons", lambda horizons: horizons[1:]),
    (IndexRecord, "previous", lambda _: 3),
]


@pytest.mark.parametrize(("kind", "field", "damage"), DAMAGE)
def test_the_worker_rejects_records_that_it_cannot_have_stored(kind, field, damage):
    records, driver = taught().records(), taught()
    record = next(record for record in records if isinstance(record, kind))
    setattr(record, field, damage(getattr(record, field)))

    with pytest.raises(RejectedError, match="damaged"):
        take(driver, parts(records))
    assert driver.only_report() == taught().only_report()


def test_damaged_bytes_with_a_good_checksum_are_rejected_or_do_no_harm():
    sound, events = msgspec.msgpack.encode(taught().records()), rounds(range(21, 25))

    @settings(max_examples=500)
    @given(st.lists(st.tuples(st.integers(0, len(sound) - 1), st.integers(0, 255)), min_size=1, max_size=3))
    def check(edits):
        data, driver = bytearray(sound), Driver(POLICY)
        for place, byte in edits:
            data[place] = byte
        try:
            take(driver, commands.parts_of(bytes(data)))
        except RejectedError:
            assert not driver.streams()
            return
        for event in [outcome(20), correction(3), *events]:
            with contextlib.suppress(RejectedError):
                driver.feed([event])
        driver.finish()
        assert driver.copy().reports()

    check()


def rewritten(line):
    entry = json.loads(line)
    data = base64.b64decode(entry["records"]).replace(struct.pack("d", outcome(3)["value"]), struct.pack("d", 0.5))
    return json.dumps(entry | {"records": base64.b64encode(data).decode()})


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [*lines[:2], lines[2][:40]], "line 3 cannot be read"),
        (lambda lines: [lines[0], *lines[2:]], "checksum"),
        (lambda lines: [lines[0], rewritten(lines[1]), *lines[2:]], "checksum"),
        (lambda lines: [line.replace('"stream":"t"', '"stream":"u"') for line in lines], "renamed"),
        (lambda lines: [*lines, *lines], "follows the end"),
        (lambda lines: [json.dumps(json.loads(lines[0]) | {"format": 99}), *lines[1:]], "format 99"),
        (lambda _: ["stream,target"], "is not a file that"),
        (lambda _: [], "is not a file that"),
    ],
)
def test_a_file_that_was_damaged_or_edited_is_refused(file, edit, problem):
    file.write_text("\n".join(edit(file.read_text().splitlines())))

    with pytest.raises(HedgerowError, match=problem):
        archive.verify(file)


def test_a_stream_too_large_to_send_is_refused_before_any_is_sent(file, monkeypatch):
    largest = max(len(entry.records) for entry in archive.read(file))
    monkeypatch.setattr(archive, "LARGEST_STREAM_BYTES", largest)
    assert archive.verify(file).streams == 2
    monkeypatch.setattr(archive, "LARGEST_STREAM_BYTES", largest - 1)
    with pytest.raises(HedgerowError, match=r"line 2 .* is over"):
        archive.verify(file)


def test_a_file_that_went_through_windows_is_the_same_file(file):
    entries = list(archive.read(file))
    file.write_text(file.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")

    assert archive.verify(file).streams == 2
    assert list(archive.read(file)) == entries
