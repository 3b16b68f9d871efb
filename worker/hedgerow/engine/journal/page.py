"""A page of the journal: up to 16 kept rounds, packed into bytes.

Kept rounds are most of a stream's state, and are seldom read. So they are packed tightly: numbers as differences from
the page's first round, and names as places in one list. `_write` and `_read` define that stored layout.
"""

from collections.abc import Callable
from typing import Final, final

import msgspec
from librt.strings import BytesWriter, write_f64_le
from mypy_extensions import i32, i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.forecasts import Forecasts
from hedgerow.engine.model.publication import Override, Publication
from hedgerow.engine.model.roster import NOBODY, Roster, roster_of
from hedgerow.engine.model.round import Round
from hedgerow.engine.records import Appendix, HistoryRecord, JournalRecord, Key, Parts, Record, SnapshotRecord
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored, require
from hedgerow.engine.stored.packing import (
    Unpacker,
    write_bytes,
    write_count,
    write_difference,
    write_gap,
    write_numbers,
)
from hedgerow.engine.stored.scratch import Scratch, Spilled, spill
from hedgerow.rules.method import Method, method_of

PAGE_ROUNDS: Final = 16
DAMAGED: Final = "its kept rounds are damaged"

_BELOW_ALL: Final = -(2**64)  # Lower than any target.
_WORTH_SPILLING_BYTES: Final = 1000  # The snapshot of a learner that has just started is smaller.

# A packed round starts with these flags. The commonest fit one byte.
_PUBLISHED: Final = 1
_NUMBER: Final = 2  # The outcome is a number. With neither this flag nor the next, it is withdrawn.
_CLASS: Final = 4
_NUMBERED: Final = 8  # The horizon was given as an integer.
_MEMO: Final = 16
_CORRECTED: Final = 32
_DOUBTED: Final = 64
_HAS_CLASSES: Final = 128
_BINARY: Final = 256
_REFRESHED: Final = 512
_VOID: Final = 1024
_HAS_TURN: Final = 2048
_HAS_MISSING: Final = 4096
_HAS_REPLACED: Final = 8192
_STEERED: Final = 16384
_OVERRIDDEN: Final = 32768
_HAS_EXCLUDED: Final = 65536
_HAS_PARTS: Final = 131072

_decode_snapshot: Final[Callable[[bytes], SnapshotRecord]] = msgspec.msgpack.Decoder(SnapshotRecord).decode


@final
@mypyc_attr(acyclic=True)
class JournalPage(Stored):
    def __init__(self, stream: str, horizon: str, number: i64, settings: str) -> None:
        super().__init__(stream)
        self.horizon = horizon
        self.number = number

        # What was done to the learner before the page's first round.
        self.settings = settings  # It took up these settings, which are JSON.
        self.retired: tuple[str, ...] = ()  # These experts expired.
        self._snapshot: SnapshotRecord | Spilled | None = None  # The learner after all these steps.
        self.is_fresh = False  # It was reset or cloned, so earlier pages have no bearing on it.
        self.snapshot_size: i32 = 0  # In bytes. A stream has many pages, so their small fields are narrow.

        # The rounds.
        self.count: i64 = 0
        self.size: i32 = 0  # In bytes.
        self._logged_size: i32 = 0  # If it has only gained rounds since the last commit, its size then. Otherwise 0.
        self.names = NOBODY  # Their experts and classes.
        self.first_target = 0
        self.first_ordinal = 0
        self.first_timestamp = 0
        self._parts: list[bytes] | Spilled = []  # Joining these at each round would copy the page each time.

        # What lets a search pass over the page without unpacking it.
        self.low = 0  # The lowest target.
        self.high = -1  # The highest.
        self.last_ordinal = -1
        self.earlier_high = _BELOW_ALL  # No earlier page has a higher target.
        self.lateness = 0  # No earlier page has a target further than this below those of the pages before it.

    @staticmethod
    def holding(round_: Round, settings: str) -> "JournalPage":
        """A page that belongs to no journal, for a round that leaves its stream without having been kept."""
        page = JournalPage(round_.stream, round_.horizon, 0, settings)
        round_.forget_position()
        page.append(round_)
        return page

    def start(self) -> i64:
        """The position of its first round in the journal."""
        return self.number * PAGE_ROUNDS

    def method(self) -> Method:
        return method_of(self.settings)

    def follow(self, earlier: "list[JournalPage]", are_all: bool) -> None:
        """Work out `earlier_high` and `lateness`, from all the earlier pages or else from just the last of them."""
        if not are_all:
            self.earlier_high = earlier[0].earlier_high
            self.lateness = earlier[0].lateness
        for page in earlier:
            if page.count and self.earlier_high != _BELOW_ALL:
                self.lateness = max(self.lateness, self.earlier_high - page.low)
            if page.count and self.follows_only_lower(page.high):
                self.earlier_high = page.high

    def follows_only_lower(self, target: int) -> bool:
        """Whether all the earlier pages' targets are below this one."""
        return self.earlier_high < target

    def has_snapshot(self) -> bool:
        return self._snapshot is not None

    def restore(self) -> Ensemble:
        """A new learner from the page's snapshot. Raises `ValueError` if there is none, or it is damaged."""
        snapshot = self._read_snapshot()
        if snapshot is None:
            raise ValueError("a journal starts with no snapshot")
        return Ensemble.from_snapshot(snapshot, self.method())

    def read(self, with_memos: bool = True) -> list[Round]:
        """Copies of its rounds. Raises `ValueError` if they are damaged. Only relearning and rewriting need memos."""
        data = Unpacker(self._entries())
        method = self.method()
        rounds = [self._read(data, method, self.start() + index, with_memos) for index in range(self.count)]
        require(data.is_done(), "a page of kept rounds is too long")
        return rounds

    def changed(self) -> None:
        self._logged_size = 0
        super().changed()

    def begin_by_retiring(self, experts: set[str]) -> None:
        self.retired = tuple(sorted(experts))
        self.changed()

    def begin_afresh(self, snapshot: SnapshotRecord) -> None:
        self.is_fresh = True
        self.set_snapshot(snapshot)

    def set_snapshot(self, snapshot: SnapshotRecord | None) -> None:
        self._snapshot = snapshot
        self.snapshot_size = (
            0 if snapshot is None else len(snapshot.state) + sum([len(each) for each in snapshot.hours])
        )
        self.changed()

    def append(self, round_: Round) -> None:
        publication = round_.publication
        if round_.memo is None and publication and publication.classes.names != round_.forecasts.classes.names:
            round_.replace_publication(None)  # The classes that named its numbers have left with their experts.
        names = self.names
        logged_size = self._logged_size if self.is_changed() else self.size
        self._add(round_)
        self.changed()
        if self.names is names:  # An appendix cannot carry new names.
            self._logged_size = logged_size

    def rewrite(self, rounds: list[Round]) -> None:
        """Take back the rounds that `read` gave, some of which may have changed."""
        parts = self._parts
        before = self._entries(), self.first_timestamp
        self._set_entries(b"")
        self.count = 0
        for round_ in rounds:
            self._add(round_)
        if (self._entries(), self.first_timestamp) != before:
            self.changed()
        else:
            self._parts = parts  # They may be spilled, and only a commit would spill them again.

    def empty(self) -> None:
        """Free the memory of a page that has been erased."""
        self._set_entries(b"")
        self.count = 0
        self._snapshot = None

    # The record.

    def spill(self, scratch: Scratch) -> None:
        if self.snapshot_size >= _WORTH_SPILLING_BYTES and isinstance(self._snapshot, SnapshotRecord):
            self._snapshot = spill(msgspec.msgpack.encode(self._snapshot), scratch)
        if self.count == PAGE_ROUNDS and not isinstance(self._parts, Spilled):
            self._parts = spill(self._entries(), scratch)

    def estimated_bytes(self) -> i64:
        if self._logged_size:
            return SMALL_RECORD_BYTES + i64(self.size - self._logged_size)
        return 2 * SMALL_RECORD_BYTES + i64(self.size) + i64(self.snapshot_size)

    def key(self) -> Key:
        return records.JOURNAL, self.stream, self.horizon, self.number

    def to_record(self) -> JournalRecord:
        return self._record_with(self._read_snapshot())

    def to_history(self, timed: bool) -> HistoryRecord:
        return HistoryRecord(timed, self._record_with(None))

    def _record_with(self, snapshot: SnapshotRecord | None) -> JournalRecord:
        return JournalRecord(
            self.stream,
            self.horizon,
            self.number,
            self.settings,
            self.names.names,
            self._entries(),
            self.count,
            self.first_target,
            self.first_ordinal,
            self.first_timestamp,
            self.low,
            self.high,
            self.last_ordinal,
            None if self.earlier_high == _BELOW_ALL else self.earlier_high,
            snapshot,
            self.is_fresh,
            self.retired,
            self.lateness,
        )

    def to_changelog(self) -> Record | Appendix:
        """Only the new rounds, where nothing else has changed."""
        start = self._logged_size
        if not start:
            return self.to_record()
        last = b"" if isinstance(self._parts, Spilled) else self._parts[-1]
        return Appendix(
            self.stream,
            self.horizon,
            self.number,
            start,
            last if start + len(last) == self.size else self._entries()[start:],
            self.count,
            self.low,
            self.high,
            self.last_ordinal,
        )

    @staticmethod
    def from_record(record: JournalRecord, stream: str) -> "JournalPage":
        require(record.count <= PAGE_ROUNDS, DAMAGED)
        settings = method_of(record.settings).description  # All pages then share one string.
        page = JournalPage(stream, record.horizon, record.number, settings)
        page.names = roster_of(record.names)
        page._set_entries(record.entries)
        page.count = record.count
        page.first_target = record.first_target
        page.first_ordinal = record.first_ordinal
        page.first_timestamp = record.first_timestamp
        page.low = record.low
        page.high = record.high
        page.last_ordinal = record.last_ordinal
        page.earlier_high = _BELOW_ALL if record.earlier_high is None else record.earlier_high
        page.set_snapshot(record.snapshot)
        page.is_fresh = record.is_fresh
        page.retired = record.retired
        page.lateness = record.lateness
        return page

    # Packing.

    def _entries(self) -> bytes:
        return self._parts.read() if isinstance(self._parts, Spilled) else b"".join(self._parts)

    def _read_snapshot(self) -> SnapshotRecord | None:
        if isinstance(self._snapshot, Spilled):
            return _decode_snapshot(self._snapshot.read())
        return self._snapshot

    def _set_entries(self, entries: bytes) -> None:
        self._parts = [entries]
        self.size = len(entries)

    def _add(self, round_: Round) -> None:
        if not self.count:
            self.first_target = self.low = self.high = round_.target
            self.first_ordinal = max(round_.ordinal, 0)  # A round that leaves unsettled has none.
            self.first_timestamp = round_.valued_at
        self.low = min(self.low, round_.target)
        self.high = max(self.high, round_.target)
        self.last_ordinal = round_.ordinal
        output = BytesWriter()
        self._write(output, round_)
        assert not isinstance(self._parts, Spilled)  # Only a full page is.
        self._parts.append(output.getvalue())
        self.size += i32(len(output))
        self.count += 1
        if self.count == PAGE_ROUNDS:
            self._set_entries(self._entries())

    def _write(self, output: BytesWriter, round_: Round) -> None:
        forecasts = round_.forecasts
        outcome = round_.outcome
        flags = _flags(round_)
        write_count(output, flags)
        write_gap(output, round_.target - self.first_target)
        write_difference(output, round_.ordinal - self.first_ordinal)
        write_difference(output, round_.valued_at - self.first_timestamp)
        write_count(output, self.start() + self.count - round_.predicted_position)
        write_count(output, round_.revisions)
        self._write_names(output, forecasts.experts)
        if forecasts.classes.size:
            self._write_names(output, forecasts.classes)
        write_numbers(output, forecasts.numbers)
        if isinstance(outcome, str):
            write_count(output, self._place_of(outcome))
        elif outcome is not None:
            write_f64_le(output, outcome)
        if round_.refreshed_by is not None:
            write_gap(output, round_.target - round_.refreshed_by)
        if round_.turn:
            write_count(output, round_.turn)
        if round_.publication is not None:
            round_.publication.write(output, exact=False, near=round_.valued_at)
        if round_.keeps_memo and round_.memo is not None:
            write_bytes(output, round_.memo.save())
        if flags >= _HAS_MISSING:
            self._write_rarities(output, round_)

    def _write_rarities(self, output: BytesWriter, round_: Round) -> None:
        if round_.publication is not None and round_.publication.missing.size:
            self._write_names(output, round_.publication.missing)
        if round_.replaced is not None:
            write_f64_le(output, round_.replaced)
        override = round_.override
        if override is not None:
            write_difference(output, override.timestamp - round_.valued_at)
            if override.value is not None:
                write_f64_le(output, override.value)
                write_bytes(output, override.reason.encode())
        excluded = round_.excluded
        if excluded is not None:
            self._write_names(output, excluded.experts)
            self._write_names(output, excluded.classes)
            write_count(output, int(excluded.binary))
            write_numbers(output, excluded.numbers)
        if round_.parts is not None:
            write_bytes(output, msgspec.msgpack.encode(round_.parts))

    def _read(self, data: Unpacker, method: Method, position: i64, with_memos: bool) -> Round:
        flags = data.count()
        target = self.first_target + data.gap()
        ordinal = self.first_ordinal + data.difference()
        valued_at = self.first_timestamp + data.difference()
        predicted_position = position - data.count()
        revisions = data.count()
        experts = self._read_names(data)
        classes = self._read_names(data) if flags & _HAS_CLASSES else NOBODY
        forecasts = Forecasts(NOBODY, classes.size or method.width, classes)
        forecasts.fill(experts, data.numbers(experts.size * forecasts.width))
        forecasts.binary = bool(flags & _BINARY)

        round_ = Round(self.stream, self.horizon, target, forecasts)
        round_.label = int(self.horizon) if flags & _NUMBERED else self.horizon or None
        round_.predicted_position = predicted_position
        round_.revisions = revisions
        round_.is_void = bool(flags & _VOID)
        round_.ordinal = ordinal
        round_.valued_at = valued_at
        round_.is_corrected = bool(flags & _CORRECTED)
        round_.is_doubted = bool(flags & _DOUBTED)
        round_.keeps_memo = bool(flags & _MEMO)
        if flags & _CLASS:
            round_.outcome = self._name_at(data.count())
        elif flags & _NUMBER:
            round_.outcome = data.number()
        if flags & _REFRESHED:
            round_.refreshed_by = target - data.gap()
        if flags & _HAS_TURN:
            round_.turn = data.count()
        if flags & _PUBLISHED:
            round_.publication = Publication.read(data, forecasts.width, classes, valued_at)
        if flags & _MEMO:
            memo = data.data()
            round_.memo = method.load_memo(memo, forecasts.width) if with_memos else None
        if flags >= _HAS_MISSING:
            self._read_rarities(data, flags, round_, method)
        return round_

    def _read_rarities(self, data: Unpacker, flags: int, round_: Round, method: Method) -> None:
        if flags & _HAS_MISSING and round_.publication is not None:
            round_.publication.missing = self._read_names(data)
        if flags & _HAS_REPLACED:
            round_.replaced = data.number()
        if flags & _STEERED:
            override = round_.override = Override(None, "", round_.valued_at + data.difference())
            if flags & _OVERRIDDEN:
                override.value = data.number()
                override.reason = data.data().decode()
        if flags & _HAS_EXCLUDED:
            experts = self._read_names(data)
            classes = self._read_names(data)
            excluded = round_.excluded = Forecasts(NOBODY, classes.size or method.width, classes)
            excluded.binary = bool(data.count())
            excluded.fill(experts, data.numbers(experts.size * excluded.width))
        if flags & _HAS_PARTS:
            round_.parts = msgspec.msgpack.decode(data.data(), type=Parts)

    def _write_names(self, output: BytesWriter, roster: Roster) -> None:
        """Write how many they are, and their places among the page's names, unless they are simply its first."""
        if not self.names.size:
            self.names = roster
        are_first = roster is self.names or roster.names == self.names.names[: roster.size]
        write_count(output, 2 * roster.size + int(are_first))
        if not are_first:
            for name in roster.names:
                write_count(output, self._place_of(name))

    def _read_names(self, data: Unpacker) -> Roster:
        code = data.count()
        size = code >> 1
        if not code & 1:
            return roster_of(tuple([self._name_at(data.count()) for _ in range(size)]))
        return self.names if size == self.names.size else roster_of(self.names.names[:size])

    def _place_of(self, name: str) -> i64:
        if self.names.find(name) < 0:
            self.names = self.names.followed_by([name])
        return self.names.find(name)

    def _name_at(self, place: int) -> str:
        if place >= self.names.size:
            raise ValueError("a kept round has a name that its page lacks")
        return self.names.names[place]


def _flags(round_: Round) -> i64:
    flags: i64 = 0 if round_.publication is None else _PUBLISHED
    if round_.outcome is not None:
        flags |= _CLASS if isinstance(round_.outcome, str) else _NUMBER
    flags |= _NUMBERED if isinstance(round_.label, int) else 0
    flags |= _MEMO if round_.keeps_memo and round_.memo is not None else 0
    flags |= _CORRECTED if round_.is_corrected else 0
    flags |= _DOUBTED if round_.is_doubted else 0
    flags |= _HAS_CLASSES if round_.forecasts.classes.size else 0
    flags |= _BINARY if round_.forecasts.binary else 0
    flags |= 0 if round_.refreshed_by is None else _REFRESHED
    flags |= _HAS_TURN if round_.turn else 0
    flags |= _HAS_MISSING if round_.publication is not None and round_.publication.missing.size else 0
    flags |= 0 if round_.replaced is None else _HAS_REPLACED
    flags |= 0 if round_.excluded is None else _HAS_EXCLUDED
    flags |= 0 if round_.parts is None else _HAS_PARTS
    if round_.override is not None:
        flags |= _STEERED | (0 if round_.override.value is None else _OVERRIDDEN)
    return flags | (_VOID if round_.is_void else 0)
