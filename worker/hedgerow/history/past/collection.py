"""Gathering past rounds, and giving each of them once, in bounded memory.

The rounds come in pages, in no useful order: a stream's newest from its state, and the rest from the history topic,
mixed with those of every other stream. So the pages go into a scratch database, still packed, and that sorts them.

A round can come twice. It may leave the state for the topic between the reading of one and of the other. And an import,
or a replay after a delete, brings back rounds that the topic already has.
"""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain
from typing import Self

import msgspec

from hedgerow.engine import PastRound, archived_rounds, kept_history, open_history, policy_in
from hedgerow.engine.policy import Policy, policy_for
from hedgerow.engine.records import HeadRecord, HistoryRecord, Record
from hedgerow.errors import HedgerowError, UnsoundError
from hedgerow.events.targets import parse_time
from hedgerow.history.read.layout.columns import Kind
from hedgerow.history.read.options import HistoryError, quote
from hedgerow.storage.encoding import pack

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_IN_STATE = _HIGHEST  # In place of the timestamp of a commit: the state is newer than any.
_INTEGER = re.compile(r"-?[0-9]{1,19}")

_unpack = msgspec.msgpack.Decoder(HistoryRecord).decode

Learner = tuple[str, str]  # A stream and a horizon.


@dataclass(frozen=True)
class Selection:
    """Which rounds are wanted. Both ends are included, and a date as `end` includes its whole day."""

    streams: str = "*"
    start: str | None = None
    end: str | None = None

    def __post_init__(self) -> None:
        for end in (self.start, self.end):
            if end is not None and not _INTEGER.fullmatch(end):
                parse_time(end, "UTC")  # Only for its error, before any work is done.

    def targets(self, timed: bool, timezone: str) -> tuple[int, int] | None:
        """A stream's lowest and highest wanted target. None if the ends are not of its kind: times, or integers."""
        if any(bool(_INTEGER.fullmatch(end)) == timed for end in (self.start, self.end) if end is not None):
            return None
        low, high = _LOWEST, _HIGHEST
        if self.start is not None:
            low = parse_time(self.start, timezone)[0] if timed else int(self.start)
        if self.end is not None:
            high = 1000 * parse_time(self.end, timezone)[1] + 999 if timed else int(self.end)
        return low, high


@dataclass
class PastStream:
    """What is known of a stream besides its rounds."""

    timezone: str
    always_excluded: frozenset[str] = frozenset()
    """The experts whom its policy excludes, as against those who are excluded by hand."""
    policy: Policy = field(default_factory=Policy)
    """The rule and the loss of its newest rounds."""
    newest: tuple[int, int] = (-1, _LOWEST)
    """The timestamp and the highest target of the page that `policy` came from."""


@dataclass
class Contents:
    """The names that the rounds use, so that a table can have its columns before its first row."""

    kind: Kind = "numbers"
    timed: bool = True
    experts: set[str] = field(default_factory=set)
    components: set[str] = field(default_factory=set)
    """The classes, or the quantile levels."""
    _example: str | None = None  # The stream that set `kind` and `timed`.

    def add(self, record: HistoryRecord) -> None:
        """Raises `HistoryError` if one table cannot hold these rounds with the earlier ones."""
        policy = policy_in(record)
        if policy.shape != "classes":
            self._note_kind("quantiles" if policy.shape == "quantiles" else "numbers", record)
            self.experts.update(record.page.names)
            self.components.update(map(str, policy.quantiles))
            return
        for round_ in _unpacked(record):  # Only they tell the experts' names from those of the classes.
            for expert, forecast in (round_.forecasts | round_.excluded).items():
                if forecast is None:
                    continue
                self._note_kind("classes" if isinstance(forecast, dict) else "numbers", record)
                self.experts.add(expert)
                if isinstance(forecast, dict):
                    self.components.update(forecast)
            if self.kind == "classes" and isinstance(round_.outcome, str):
                self.components.add(round_.outcome)

    def sorted_components(self) -> list[str]:
        return sorted(self.components, key=float) if self.kind == "quantiles" else sorted(self.components)

    def _note_kind(self, kind: Kind, record: HistoryRecord) -> None:
        if self._example is None:
            self.kind, self.timed, self._example = kind, record.timed, record.page.stream
        elif (kind, record.timed) != (self.kind, self.timed):
            raise HistoryError(
                f"{_describe(self._example, self.kind, self.timed)}, and "
                f"{_describe(record.page.stream, kind, record.timed)}. One table cannot hold both: choose one kind "
                "with --streams, or with --from and --to"
            )


class Collection:
    """Use it in a `with`, which removes the scratch file. Add every stream's state first, and then the topic."""

    def __init__(self, selection: Selection, policies: Sequence[Policy]) -> None:
        self.contents = Contents()
        self.streams: dict[str, PastStream] = {}
        self.policies = policies
        self.size = 0
        """About how many rounds it has."""
        self._selection = selection
        self._db = sqlite3.connect("")  # A temporary file, which goes even if the process is killed.
        self._db.execute("CREATE TABLE pages (stream, horizon, low, timestamp, is_open, record)")
        self._db.execute("CREATE INDEX by_learner ON pages (stream, horizon, low)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def add_state(self, records: list[Record]) -> None:
        """Add one stream's kept and open rounds."""
        head = next((each for each in records if isinstance(each, HeadRecord)), None)
        if head is None or not fnmatchcase(head.stream, self._selection.streams):
            return
        self.streams[head.stream] = PastStream(head.timezone, frozenset(head.excluded) - set(head.excluded_by_hand))
        for record in kept_history(records):
            self._add(record, _IN_STATE, is_open=False)
        for record in open_history(records):
            self._add(record, _IN_STATE, is_open=True)

    def add_archived(self, timestamp: int, record: HistoryRecord) -> None:
        """Add a record of the history topic, with the timestamp of its commit."""
        name = record.page.stream
        if name not in self.streams:  # It is not wanted, or it has been deleted or has expired.
            if not fnmatchcase(name, self._selection.streams):
                return
            self.streams[name] = PastStream(policy_for(self.policies, name).timezone)
        self._add(record, timestamp, is_open=False)

    def learners(self) -> list[Learner]:
        """Each stream and horizon that may have rounds, sorted."""
        return sorted(self._db.execute("SELECT DISTINCT stream, horizon FROM pages"))

    def rounds(self, learner: Learner) -> Iterator[PastRound]:
        """A learner's rounds in the selected range, each once, by target."""
        wanted = self._selection.targets(self.contents.timed, self.streams[learner[0]].timezone)
        low, high = wanted or (_HIGHEST, _LOWEST)
        return (round_ for round_ in self._merged(learner, "") if low <= round_.target <= high)

    def open_rounds(self, learner: Learner) -> Iterator[PastRound]:
        """A learner's rounds that await their outcome, by target, whatever the range of targets."""
        return self._merged(learner, "AND is_open")

    def _add(self, record: HistoryRecord, timestamp: int, is_open: bool) -> None:
        page = record.page
        stream = self.streams[page.stream]
        wanted = self._selection.targets(record.timed, stream.timezone)
        if wanted is None or not (is_open or (wanted[0] <= page.high and page.low <= wanted[1])):
            return
        with _reading(page.stream):
            self.contents.add(record)
            if (timestamp, page.high) > stream.newest:
                stream.policy, stream.newest = policy_in(record), (timestamp, page.high)
            row = page.stream, page.horizon, page.low, timestamp, is_open, pack(record)
            self._db.execute("INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?)", row)
        self.size += page.count

    def _merged(self, learner: Learner, condition: str) -> Iterator[PastRound]:
        """The pages come by their lowest target, so a round below the next page's can have no further copy."""
        query = f"SELECT low, timestamp, record FROM pages WHERE stream = ? AND horizon = ? {condition} ORDER BY low"
        best: dict[int, tuple[tuple[int, ...], PastRound]] = {}
        for low, timestamp, packed in chain(self._db.execute(query, learner), [(_HIGHEST + 1, 0, None)]):
            for target in sorted(target for target in best if target < low):
                yield best.pop(target)[1]
            for round_ in _unpacked(_unpack(packed)) if packed else ():
                merit = _merit(round_, timestamp)
                if round_.target not in best or merit >= best[round_.target][0]:
                    best[round_.target] = merit, round_


def _merit(round_: PastRound, timestamp: int) -> tuple[int, ...]:
    """Rank a round's copies. A settled one wins, then a published one, the later outcome, and the newer copy."""
    return round_.valued_at is not None, round_.is_published, round_.valued_at or 0, timestamp


def _unpacked(record: HistoryRecord) -> list[PastRound]:
    with _reading(record.page.stream):
        return archived_rounds(record)


@contextmanager
def _reading(stream: str) -> Iterator[None]:
    try:
        yield
    except HistoryError:
        raise
    except ValueError as error:
        raise UnsoundError(f"the history of {quote(stream)} is damaged: {error}") from None
    except sqlite3.OperationalError as error:
        raise HedgerowError(f"the scratch file failed ({error}): point TMPDIR at a disk with more room") from None


def _describe(stream: str, kind: Kind, timed: bool) -> str:
    return f"{quote(stream)} has {kind} for targets that are {'times' if timed else 'integers'}"
