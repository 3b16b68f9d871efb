"""A stream's memory of its settled targets, which keeps history that is sent twice from being learned twice.

The last ones lie with their outcomes in small pages, so that settling a target rewrites one page however many are
remembered. The targets of a page that is forgotten join the spans, which are stored with the stream's head.
"""

import math
import zlib
from typing import Final, final

from librt.strings import BytesWriter, read_f64_le, read_i64_le, write_f64_le, write_i64_le
from mypy_extensions import i64, mypyc_attr
from xxhash import xxh3_64_intdigest

from hedgerow.engine import records
from hedgerow.engine.changes import Changes, Stored
from hedgerow.engine.records import Key, PageRecord, Record
from hedgerow.engine.shapes import Value
from hedgerow.engine.spans import Span, add_targets
from hedgerow.events import limits

ENTRY_BYTES: Final = 16  # A target, and its outcome's fingerprint.
PAGE_ENTRIES: Final = 16
PAGE_BYTES: Final = PAGE_ENTRIES * ENTRY_BYTES
DIGITS: Final = 12  # Outcomes that agree this far are the same.
VACANT: Final = math.inf  # The fingerprint of a withdrawal from a target with no round, which is then free again.
FAR_PAGES: Final = 1000  # A target is far ahead if it leaps over what would have filled this many pages.


@final
@mypyc_attr(acyclic=True)
class Page(Stored):
    def __init__(self, stream: str, number: int, entries: bytes) -> None:
        super().__init__(stream)
        self.number = number
        self.entries = entries

    def targets(self) -> list[int]:
        return [read_i64_le(self.entries, start) for start in range(0, len(self.entries), ENTRY_BYTES)]

    def outcomes(self) -> dict[int, float]:
        """The fingerprints by target, less those that are vacant."""
        marks = [read_f64_le(self.entries, start) for start in range(8, len(self.entries), ENTRY_BYTES)]
        return {target: mark for target, mark in zip(self.targets(), marks, strict=True) if mark != VACANT}

    def key(self) -> Key:
        return records.PAGE, self.stream, self.number

    def record(self) -> Record:
        return PageRecord(self.stream, self.number, self.entries)


@final
@mypyc_attr(acyclic=True)
class Settled:
    def __init__(self) -> None:
        self.pages: list[Page] = []
        self.spans: list[Span] = []
        # `keep` counts only the targets that had a round, or a flood of other readings would push those out.
        self.with_rounds = 0  # How many there have been.
        self.kept_from = 0  # How many of them are no longer kept.
        self.amendable_from = 0  # From this ordinal on, an outcome that had no round can be revised too.
        self._highest: i64 = 0  # Of all its targets, if there are any.
        self._far: int | None = None

    def count(self) -> int:
        """How many targets were ever settled."""
        return self.pages[-1].number * PAGE_ENTRIES + len(self.pages[-1].entries) // ENTRY_BYTES if self.pages else 0

    def keep_at_most(self, keep: int) -> bool:
        """Returns whether that is fewer than were kept."""
        before = self.kept_from + self.amendable_from
        self.kept_from = max(self.kept_from, self.with_rounds - keep)
        self.amendable_from = max(self.amendable_from, self.count() - keep)
        return self.kept_from + self.amendable_from > before

    def is_beyond(self, target: int) -> bool:
        """Whether the target is higher than all that were ever settled."""
        return not self.pages or target > self._highest

    def is_far_ahead(self, target: int) -> bool:
        return self._far is not None and target > self._far and self.is_beyond(target)

    def passed(self) -> int | None:
        """The highest of the targets that were settled lately. A stray one soon stops counting."""
        return max([max(page.targets()) for page in self.pages[-2:]]) if self.pages else None

    def ordinal_of(self, target: i64) -> i64:
        """How many targets were settled before it, or -1 if its outcome is not remembered."""
        if self.is_beyond(target):
            return -1
        for page in reversed(self.pages):
            start: i64 = len(page.entries)
            while start:  # Backwards, since a target that was vacant may come again.
                start -= ENTRY_BYTES
                if read_i64_le(page.entries, start) == target:
                    return page.number * PAGE_ENTRIES + start // ENTRY_BYTES
        return -1

    def fingerprint_at(self, ordinal: i64) -> float:
        return read_f64_le(self._page_at(ordinal).entries, ordinal % PAGE_ENTRIES * ENTRY_BYTES + 8)

    def amend(self, target: i64, mark: float, changes: Changes) -> None:
        """Give a target another outcome, if it is remembered."""
        ordinal = self.ordinal_of(target)
        if ordinal < 0:
            return
        page = self._page_at(ordinal)
        start = ordinal % PAGE_ENTRIES * ENTRY_BYTES
        entries = BytesWriter()
        entries.write(page.entries[: start + 8])
        write_f64_le(entries, mark)
        entries.write(page.entries[start + ENTRY_BYTES :])
        page.entries = entries.getvalue()
        changes.write(page)

    def span_of(self, target: int) -> Span | None:
        """One that covers the target, which may then have been settled and forgotten."""
        if not self.is_beyond(target):
            for span in self.spans:
                if span.covers(target):
                    return span
        return None

    def is_before_all(self, target: int) -> bool:
        """Whether the stream has forgotten outcomes, and the target is lower than all whose outcomes it remembers."""
        if not self.spans or self.is_beyond(target):
            return False
        return all(target < min(page.targets()) for page in self.pages)

    def remember(self, head: Stored, target: i64, mark: float, changes: Changes) -> None:
        if self.is_beyond(target):
            self._highest = target
        if not self.pages or len(self.pages[-1].entries) == PAGE_BYTES:
            self._turn_the_page(head, changes)
        page = self.pages[-1]
        entries = BytesWriter()
        entries.write(page.entries)
        write_i64_le(entries, target)
        write_f64_le(entries, mark)
        page.entries = entries.getvalue()
        changes.write(page)

    def load(self, spans: list[Span], pages: list[Page]) -> None:
        """Take what was stored. The pages come in the order of their numbers."""
        for page in pages:
            size = len(page.entries)
            least = ENTRY_BYTES if page is pages[-1] else PAGE_BYTES
            if size % ENTRY_BYTES or not least <= size <= PAGE_BYTES:
                raise ValueError("its settled targets are cut short")
        if pages and pages[-1].number - pages[0].number >= len(pages):
            raise ValueError("a page of its settled targets is missing")
        if any(span.low > span.high for span in spans) or (spans and not pages):
            raise ValueError("its spans of settled targets are impossible")
        self.pages = pages
        self.spans = spans
        if pages:
            self._highest = max([max(page.targets()) for page in pages] + [span.high for span in spans])
        if len(pages) > 1:
            self._gauge(pages[-2])

    def _page_at(self, ordinal: i64) -> Page:
        return self.pages[ordinal // PAGE_ENTRIES - self.pages[0].number]

    def _turn_the_page(self, head: Stored, changes: Changes) -> None:
        number = 0
        if self.pages:
            self._gauge(self.pages[-1])
            number = self.pages[-1].number + 1
        if len(self.pages) * PAGE_ENTRIES > limits.SETTLED_TARGETS:
            oldest = self.pages.pop(0)
            add_targets(self.spans, sorted(oldest.outcomes()))
            changes.erase(oldest)
            changes.write(head)
        self.pages.append(Page(head.stream, number, b""))

    def _gauge(self, full: Page) -> None:
        first = int(read_i64_le(full.entries, 0))
        last = int(read_i64_le(full.entries, PAGE_BYTES - ENTRY_BYTES))
        self._far = last + FAR_PAGES * abs(last - first)


def fingerprint(value: Value | None, has_round: bool = True) -> float:
    """NaN for a withdrawal. For a class, 53 bits of a hash, and negative so that it cannot be taken for a CRC32."""
    if value is None:
        return math.nan if has_round else VACANT
    return -1.0 - (xxh3_64_intdigest(value.encode()) >> 11) if isinstance(value, str) else value


def is_fingerprint_of(known: float, value: Value | None) -> bool:
    if value is None:
        return not math.isfinite(known)
    if known == VACANT:
        return False
    if isinstance(value, str) and known >= 0:
        return known == zlib.crc32(value.encode())  # As release 0.1 stored it.
    if isinstance(value, str):
        return known == fingerprint(value)
    # Two numbers can be as close as you like and still round apart, so it takes both tests.
    return math.isclose(known, value, rel_tol=0.5 * 10.0**-DIGITS) or f"{known:.{DIGITS}g}" == f"{value:.{DIGITS}g}"
