"""One partition of a topic, with Kafka's transactions, gaps, compaction and retention."""

from bisect import bisect_left
from dataclasses import dataclass, field
from operator import attrgetter

from hedgerow.ports import Committed, Headers, Source

_CREATE_TIME = 1


@dataclass(eq=False)
class Writes:
    """One transaction."""

    committed: bool | None = None  # None while it is open.
    logs: list["Log"] = field(default_factory=list)
    offsets: dict[Source, Committed] = field(default_factory=dict)


@dataclass(slots=True)
class LogRecord:
    """See `hedgerow.ports.Message`."""

    place: int
    stamp: int
    name: bytes | None
    data: bytes | None
    extras: Headers | None
    transaction: Writes | None

    def key(self) -> bytes | None:
        return self.name

    def value(self) -> bytes | None:
        return self.data

    def headers(self) -> Headers | None:
        return self.extras

    def offset(self) -> int:
        return self.place

    def timestamp(self) -> tuple[int, int]:
        return _CREATE_TIME, self.stamp

    def __len__(self) -> int:
        return len(self.data or b"")


class Log:
    def __init__(self) -> None:
        self.first = self.end = 0
        self._records: list[LogRecord] = []
        self._open: dict[Writes, int] = {}  # Where each open transaction begins, earliest first.

    @property
    def stable(self) -> int:
        """The last stable offset. Readers see nothing from an open transaction's first record on."""
        return next(iter(self._open.values()), self.end)

    def append(
        self, stamp: int, key: bytes | None, value: bytes | None, headers: Headers | None, transaction: Writes | None
    ) -> None:
        if transaction is not None and transaction not in self._open:
            self._open[transaction] = self.end
            transaction.logs.append(self)
        self._records.append(LogRecord(self.end, stamp, key, value, headers, transaction))
        self.end += 1

    def mark(self, transaction: Writes) -> None:
        """End a transaction. Its control record takes an offset, and no reader sees it."""
        del self._open[transaction]
        self.end += 1

    def read(self, offset: int, most: int | None = None) -> tuple[list[LogRecord], int]:
        """The committed records from the offset on, and where to go on from."""
        start, stable = self._index(offset), self._index(self.stable)
        stop = stable if most is None else min(start + most, stable)
        reached = self._records[stop].place if stop < stable else max(self.stable, offset)
        return [record for record in self._records[start:stop] if _is_committed(record)], reached

    def compact(self, drop_tombstones: bool = False) -> None:
        """Keep each key's last committed record."""
        stable = self._index(self.stable)
        latest = {record.name: record for record in self._records[:stable] if _is_committed(record)}
        kept = [record for record in latest.values() if record.data is not None or not drop_tombstones]
        self._records[:stable] = sorted(kept, key=attrgetter("place"))

    def delete_before(self, offset: int) -> None:
        """Remove the records below the offset, as retention would."""
        self.first = max(self.first, min(offset, self.stable))
        del self._records[: self._index(self.first)]

    def _index(self, offset: int) -> int:
        return bisect_left(self._records, offset, key=attrgetter("place"))


def _is_committed(record: LogRecord) -> bool:
    return record.transaction is None or bool(record.transaction.committed)
