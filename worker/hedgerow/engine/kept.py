"""Settled rounds, kept so that they can be learned again and looked up. They lie packed in pages."""

from typing import Final, final

from librt.strings import BytesWriter, write_f64_le
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.changes import SMALL_RECORD_BYTES, Changes, Stored
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.packing import Unpacker, write_bytes, write_count, write_difference, write_gap, write_numbers
from hedgerow.engine.publication import read_publication
from hedgerow.engine.records import Appendix, JournalRecord, Key, Record, SnapshotRecord
from hedgerow.engine.roster import NOBODY, Roster, roster_of
from hedgerow.engine.rounds import Round
from hedgerow.engine.shapes import Value
from hedgerow.rules.method import Method, method_of

PAGE_ROUNDS: Final = 16

# Flags. The commonest fit one byte.
_PUBLISHED: Final = 1
_NUMBER: Final = 2  # The outcome is one. With neither this nor the next, it is withdrawn.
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


@final
@mypyc_attr(acyclic=True)
class KeptRound:
    def __init__(self, round_: Round, outcome: Value | None, ordinal: int, stamp: int) -> None:
        self.round = round_
        self.outcome = outcome  # None while it is withdrawn.
        self.ordinal = ordinal  # How many targets with rounds its stream had settled before.
        self.stamp = stamp  # Of the outcome's last value.
        self.is_corrected = False
        self.is_doubted = False
        self.keeps_memo = False  # Whether its memo is stored, since no replay will make it again.


@final
@mypyc_attr(acyclic=True)
class JournalPage(Stored):
    """Some rounds of one learner, in the order in which it learned them, and what was done to it before the first."""

    def __init__(self, stream: str, horizon: str, number: i64, settings: str) -> None:
        super().__init__(stream)
        self.horizon = horizon
        self.number = number
        self.settings = settings  # Those under which its rounds were learned, as JSON.
        self.retired: tuple[str, ...] = ()  # The experts who expired.
        self.is_fresh = False  # The learner was reset or cloned, so earlier pages have no bearing on it.
        self.snapshot: SnapshotRecord | None = None  # The learner before the first round.
        self.earlier_high: int | None = None  # No earlier page has a higher target.
        self.lateness = 0  # No earlier page has a target further than this below its `earlier_high`.
        self.names = NOBODY  # Of its rounds' experts and classes.
        self.size: i64 = 0  # Of its entries, in bytes.
        self._parts: list[bytes] = []  # Its entries. Joining them at each round would copy the page each time.
        self.count: i64 = 0
        # An entry gives these three as differences from the first's.
        self.first_target = 0
        self.first_ordinal = 0
        self.first_stamp = 0
        # To tell without unpacking whether it is wanted.
        self.low = 0
        self.high = -1
        self.last_ordinal = -1
        self.earliest_prediction: i64 = self.start()

    def start(self) -> i64:
        """The position of its first round in the journal."""
        return self.number * PAGE_ROUNDS

    def method(self) -> Method:
        return method_of(self.settings)

    def entries(self) -> bytes:
        return b"".join(self._parts)

    def set_entries(self, entries: bytes) -> None:
        self._parts = [entries]
        self.size = len(entries)

    def append(self, kept: KeptRound, changes: Changes) -> None:
        names = self.names
        size = self.size
        self._add(kept)
        changes.append_to(self, size if self.names is names else 0)

    def _add(self, kept: KeptRound) -> None:
        round_ = kept.round
        if not self.count:
            self.first_target = self.low = self.high = round_.target
            self.first_ordinal = kept.ordinal
            self.first_stamp = kept.stamp
        self.low = min(self.low, round_.target)
        self.high = max(self.high, round_.target)
        self.last_ordinal = kept.ordinal
        if not kept.keeps_memo and round_.publication is not None:
            self.earliest_prediction = min(self.earliest_prediction, round_.predicted_at)
        output = BytesWriter()
        self._write(output, kept)
        self._parts.append(output.getvalue())
        self.size += len(output)
        self.count += 1
        if self.count == PAGE_ROUNDS:
            self.set_entries(self.entries())

    def rewrite(self, rounds: list[KeptRound]) -> bool:
        """Take back its rounds. Returns whether any has changed."""
        before = self.entries()
        self.set_entries(b"")
        self.count = 0
        self.earliest_prediction = self.start()
        for kept in rounds:
            self._add(kept)
        return self.entries() != before

    def read(self) -> list[KeptRound]:
        """Copies of its rounds. Raises `ValueError` if they are damaged."""
        data = Unpacker(self.entries())
        method = self.method()
        rounds = [self._read(data, method, self.start() + index) for index in range(self.count)]
        if not data.is_done():
            raise ValueError("a page of kept rounds is too long")
        return rounds

    def estimated_bytes(self) -> i64:
        if self.unchanged_bytes:
            return SMALL_RECORD_BYTES + self.size - self.unchanged_bytes
        return 2 * SMALL_RECORD_BYTES + self.size + (0 if self.snapshot is None else len(self.snapshot.state))

    def key(self) -> Key:
        return records.JOURNAL, self.stream, self.horizon, self.number

    def record(self) -> Record:
        return JournalRecord(
            self.stream,
            self.horizon,
            self.number,
            self.settings,
            self.names.names,
            self.entries(),
            self.count,
            self.first_target,
            self.first_ordinal,
            self.first_stamp,
            self.low,
            self.high,
            self.last_ordinal,
            self.earliest_prediction,
            self.earlier_high,
            self.snapshot,
            self.is_fresh,
            self.retired,
            self.lateness,
        )

    def change(self) -> Record | Appendix:
        start = self.unchanged_bytes
        if not start:
            return self.record()
        last = self._parts[-1]
        return Appendix(
            self.stream,
            self.horizon,
            self.number,
            start,
            last if start + len(last) == self.size else self.entries()[start:],
            self.count,
            self.low,
            self.high,
            self.last_ordinal,
            self.earliest_prediction,
        )

    def _write(self, output: BytesWriter, kept: KeptRound) -> None:
        round_ = kept.round
        forecasts = round_.forecasts
        outcome = kept.outcome
        write_count(output, _flags(kept))
        write_gap(output, round_.target - self.first_target)
        write_difference(output, kept.ordinal - self.first_ordinal)
        write_difference(output, kept.stamp - self.first_stamp)
        write_count(output, self.start() + self.count - round_.predicted_at)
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
            round_.publication.write(output, exact=False)
        if kept.keeps_memo and round_.memo is not None:
            write_bytes(output, round_.memo.save())

    def _read(self, data: Unpacker, method: Method, position: i64) -> KeptRound:
        flags = data.count()
        target = self.first_target + data.gap()
        ordinal = self.first_ordinal + data.difference()
        stamp = self.first_stamp + data.difference()
        predicted_at = position - data.count()
        revisions = data.count()
        experts = self._read_names(data)
        classes = self._read_names(data) if flags & _HAS_CLASSES else NOBODY
        forecasts = Forecasts(NOBODY, classes.size or method.width, classes)
        forecasts.fill(experts, data.numbers(experts.size * forecasts.width))
        forecasts.binary = bool(flags & _BINARY)

        round_ = Round(self.stream, self.horizon, target, forecasts)
        round_.label = int(self.horizon) if flags & _NUMBERED else self.horizon or None
        round_.predicted_at = predicted_at
        round_.revisions = revisions
        round_.is_void = bool(flags & _VOID)
        kept = KeptRound(round_, None, ordinal, stamp)
        kept.is_corrected = bool(flags & _CORRECTED)
        kept.is_doubted = bool(flags & _DOUBTED)
        kept.keeps_memo = bool(flags & _MEMO)
        if flags & _CLASS:
            kept.outcome = self._name_at(data.count())
        elif flags & _NUMBER:
            kept.outcome = data.number()
        if flags & _REFRESHED:
            round_.refreshed_by = target - data.gap()
        if flags & _HAS_TURN:
            round_.turn = data.count()
        if flags & _PUBLISHED:
            round_.publication = read_publication(data, forecasts.width, classes)
        if flags & _MEMO:
            round_.memo = method.load_memo(data.data(), forecasts.width)
        return kept

    def _write_names(self, output: BytesWriter, roster: Roster) -> None:
        """Their count, and then their places among the page's names, unless they are its first."""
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


def page_of(record: JournalRecord, stream: str) -> JournalPage:
    page = JournalPage(stream, record.horizon, record.number, method_of(record.settings).description)
    page.names = roster_of(record.names)
    page.set_entries(record.entries)
    page.count = record.count
    page.first_target = record.first_target
    page.first_ordinal = record.first_ordinal
    page.first_stamp = record.first_stamp
    page.low = record.low
    page.high = record.high
    page.last_ordinal = record.last_ordinal
    page.earliest_prediction = record.earliest_prediction
    page.earlier_high = record.earlier_high
    page.snapshot = record.snapshot
    page.is_fresh = record.is_fresh
    page.retired = record.retired
    page.lateness = record.lateness
    return page


def _flags(kept: KeptRound) -> i64:
    round_ = kept.round
    flags: i64 = 0 if round_.publication is None else _PUBLISHED
    if kept.outcome is not None:
        flags |= _CLASS if isinstance(kept.outcome, str) else _NUMBER
    flags |= _NUMBERED if isinstance(round_.label, int) else 0
    flags |= _MEMO if kept.keeps_memo and round_.memo is not None else 0
    flags |= _CORRECTED if kept.is_corrected else 0
    flags |= _DOUBTED if kept.is_doubted else 0
    flags |= _HAS_CLASSES if round_.forecasts.classes.size else 0
    flags |= _BINARY if round_.forecasts.binary else 0
    flags |= 0 if round_.refreshed_by is None else _REFRESHED
    flags |= _HAS_TURN if round_.turn else 0
    return flags | (_VOID if round_.is_void else 0)
