"""A stream's last settled targets, each with a fingerprint of its outcome. They tell a repeat from a correction.

They lie in small pages, so that settling a target rewrites one page however many are remembered. A target's *slot*
here is the number of targets that the stream settled before it, with or without a round.
"""

import math
import zlib
from typing import Final, final

from librt.strings import BytesWriter, read_f64_le, read_i64_le, write_f64_le, write_i64_le
from mypy_extensions import i64, mypyc_attr
from xxhash import xxh3_64_intdigest

from hedgerow.engine import records
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.records import FingerprintsRecord, Key
from hedgerow.engine.stored.changes import Stored, require
from hedgerow.events import limits

WITHDRAWN: Final = math.nan  # The fingerprint of a withdrawal from a target that had a round.
VACANT: Final = math.inf  # The same for a target that had none. Such a target is free for advice again.

_DIGITS: Final = 12  # Outcomes that agree this far are the same.
_ENTRY_BYTES: Final = 16  # A target and a fingerprint.
_PAGE_ENTRIES: Final = 16
_PAGE_BYTES: Final = _PAGE_ENTRIES * _ENTRY_BYTES
_FAR_PAGES: Final = 1000  # A target is far ahead if it leaps over what would have filled this many pages.


def fingerprint_of(value: Value | None) -> float:
    """A number is its own fingerprint. A class gets 53 bits of a hash, as a negative number."""
    if value is None:
        return WITHDRAWN
    return -1.0 - (xxh3_64_intdigest(value.encode()) >> 11) if isinstance(value, str) else value


def is_fingerprint_of(known: float, value: Value | None) -> bool:
    if value is None:
        return not math.isfinite(known)
    if known == VACANT:
        return False
    if isinstance(value, str):  # A stored fingerprint of a class is a CRC32 if it is not negative.
        return known == (zlib.crc32(value.encode()) if known >= 0 else fingerprint_of(value))
    # Two numbers can be as close as you like and still round apart, so it takes both tests.
    return math.isclose(known, value, rel_tol=0.5 * 10.0**-_DIGITS) or f"{known:.{_DIGITS}g}" == f"{value:.{_DIGITS}g}"


def fingerprints_like(value: Value | None) -> list[float]:
    """The fingerprints that the same value may have had. For a number, they are the ends of that range."""
    if value is None:
        return [WITHDRAWN]
    if isinstance(value, str):
        return [fingerprint_of(value), float(zlib.crc32(value.encode()))]
    slack = value * 10.0 ** (1 - _DIGITS)
    return [value - slack, value + slack]


@final
@mypyc_attr(acyclic=True)
class FingerprintPage(Stored):
    """Up to 16 targets with their fingerprints, in the order in which they were settled."""

    def __init__(self, stream: str, number: int, entries: bytes) -> None:
        super().__init__(stream)
        self.number = number
        self._entries = entries

    def count(self) -> i64:
        return len(self._entries) // _ENTRY_BYTES

    def target(self, index: i64) -> i64:
        return read_i64_le(self._entries, index * _ENTRY_BYTES)

    def fingerprint(self, index: i64) -> float:
        return read_f64_le(self._entries, index * _ENTRY_BYTES + 8)

    def targets(self) -> list[int]:
        return [self.target(index) for index in range(self.count())]

    def settled_targets(self) -> list[int]:
        """The targets that are not vacant, sorted."""
        return sorted({self.target(index) for index in range(self.count()) if self.fingerprint(index) != VACANT})

    def append(self, target: i64, fingerprint: float) -> None:
        self._set(self._entries, target, fingerprint, b"")

    def replace(self, index: i64, fingerprint: float) -> None:
        start = index * _ENTRY_BYTES
        self._set(self._entries[:start], self.target(index), fingerprint, self._entries[start + _ENTRY_BYTES :])

    def _set(self, before: bytes, target: i64, fingerprint: float, after: bytes) -> None:
        entries = BytesWriter()
        entries.write(before)
        write_i64_le(entries, target)
        write_f64_le(entries, fingerprint)
        entries.write(after)
        self._entries = entries.getvalue()
        self.changed()

    def key(self) -> Key:
        return records.FINGERPRINTS, self.stream, self.number

    def to_record(self) -> FingerprintsRecord:
        return FingerprintsRecord(self.stream, self.number, self._entries)


@final
@mypyc_attr(acyclic=True)
class Fingerprints:
    def __init__(self) -> None:
        self.pages: list[FingerprintPage] = []  # Numbered without a gap. All but the last are full.
        self.count: i64 = 0  # How many targets were ever settled.
        self.far_ahead: int | None = None  # A target above this is probably in another unit.
        self._last: FingerprintPage | None = None

    def slot_of(self, target: i64) -> i64:
        """-1 if the target is not remembered."""
        for page in reversed(self.pages):
            index = page.count()
            while index:  # Backwards, since a target that was vacant may come again.
                index -= 1
                if page.target(index) == target:
                    return page.number * _PAGE_ENTRIES + index
        return -1

    def at(self, slot: i64) -> float:
        return self._page_at(slot).fingerprint(slot % _PAGE_ENTRIES)

    def lowest(self) -> int:
        return min([min(page.targets()) for page in self.pages])

    def highest(self) -> int:
        return max([max(page.targets()) for page in self.pages])

    def highest_lately(self) -> int | None:
        """The highest of the last 17 to 32 targets. So a stray one soon stops counting."""
        return max([max(page.targets()) for page in self.pages[-2:]]) if self.pages else None

    def add(self, head: Stored, target: i64, fingerprint: float) -> FingerprintPage | None:
        """Remember a target. If that pushes the oldest page out, returns that page."""
        forgotten = None
        page = self._last
        if page is None or page.count() == _PAGE_ENTRIES:
            if page is not None:
                self._gauge(page)
            if len(self.pages) * _PAGE_ENTRIES > limits.SETTLED_TARGETS:
                forgotten = self.pages.pop(0)
                forgotten.erase()
            page = self._last = FingerprintPage(head.stream, self.count // _PAGE_ENTRIES, b"")
            self.pages.append(page)
            head.adopt(page)
        page.append(target, fingerprint)
        self.count += 1
        return forgotten

    def replace(self, target: i64, fingerprint: float) -> None:
        """Give a target another outcome, if it is remembered."""
        slot = self.slot_of(target)
        if slot >= 0:
            self._page_at(slot).replace(slot % _PAGE_ENTRIES, fingerprint)

    def load(self, stream: str, stored: list[FingerprintsRecord]) -> None:
        """Take the stored pages, in the order of their numbers. Raises `ValueError`."""
        require(len(stored) <= limits.SETTLED_TARGETS, "it has too many settled targets")
        for record in stored:
            size = len(record.entries)
            least = _ENTRY_BYTES if record is stored[-1] else _PAGE_BYTES
            require(size % _ENTRY_BYTES == 0 and least <= size <= _PAGE_BYTES, "its settled targets are cut short")
            require(record.number == stored[0].number + len(self.pages), "a page of its settled targets is missing")
            page = self._last = FingerprintPage(stream, record.number, record.entries)
            self.pages.append(page)
            self.count = page.number * _PAGE_ENTRIES + page.count()
        if len(self.pages) > 1:
            self._gauge(self.pages[-2])

    def _page_at(self, slot: i64) -> FingerprintPage:
        return self.pages[slot // _PAGE_ENTRIES - self.pages[0].number]

    def _gauge(self, full: FingerprintPage) -> None:
        """Judge from a full page how fast the targets advance."""
        first = int(full.target(0))
        last = int(full.target(_PAGE_ENTRIES - 1))
        self.far_ahead = last + _FAR_PAGES * abs(last - first)
