"""A stream's memory of its newest settled targets, which keeps history that is sent twice from being learned twice.

The entries lie in small pages, so that settling a target rewrites one page however many are remembered.
"""

import struct
import zlib
from typing import Final, final

from librt.strings import BytesWriter, read_f64_le, read_i64_le, write_f64_le, write_i64_le
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.changes import Changes, Stored
from hedgerow.engine.records import Key, PageRecord, Record
from hedgerow.engine.shapes import Value
from hedgerow.events import limits

ENTRY_BYTES: Final = 16  # A target, and its outcome's fingerprint.
PAGE_ENTRIES: Final = 16
PAGE_BYTES: Final = PAGE_ENTRIES * ENTRY_BYTES


@final
@mypyc_attr(acyclic=True)
class Page(Stored):
    def __init__(self, stream: str, number: int, entries: bytes) -> None:
        super().__init__(stream)
        self.number = number
        self.entries = entries

    def targets(self) -> list[int]:
        return [read_i64_le(self.entries, start) for start in range(0, len(self.entries), ENTRY_BYTES)]

    def key(self) -> Key:
        return records.PAGE, self.stream, self.number

    def record(self) -> Record:
        return PageRecord(self.stream, self.number, self.entries)


@final
@mypyc_attr(acyclic=True)
class Settled:
    def __init__(self) -> None:
        self.pages: list[Page] = []
        self.floor: int | None = None  # The newest past target that has been forgotten.
        self._newest: i64 = 0  # Of the pages' targets, if there are any.
        self._in_order = True  # Whether the pages are known to be sorted by target.

    def is_beyond(self, target: int) -> bool:
        """Whether the target is higher than all that were ever settled."""
        return not self.pages or target > self._newest

    def recall(self, target: i64) -> float | None:
        """The fingerprint of the outcome that settled the target, if it is remembered."""
        if self.is_beyond(target):
            return None
        for page in reversed(self.pages):
            for start in range(i64(0), i64(len(page.entries)), ENTRY_BYTES):
                if read_i64_le(page.entries, start) == target:
                    return read_f64_le(page.entries, start + 8)
        return None

    def has_forgotten(self, target: int) -> bool:
        """Whether the target may have been settled and then forgotten."""
        return self.floor is not None and target <= self.floor

    def remember(self, head: Stored, target: i64, value: Value, present: int | None, changes: Changes) -> None:
        """`present` is the target that stands for now. Integer targets have none."""
        is_newest = self.is_beyond(target)
        if not self.pages or len(self.pages[-1].entries) == PAGE_BYTES:
            self._turn_the_page(head, present, changes)
        if is_newest:
            self._newest = target
        else:
            self._in_order = False
        page = self.pages[-1]
        entries = BytesWriter()
        entries.write(page.entries)
        write_i64_le(entries, target)
        write_f64_le(entries, fingerprint(value))
        page.entries = entries.getvalue()
        changes.write(page)

    def load(self, page: Page) -> None:
        """Add a stored page. They come in the order of their numbers."""
        size = len(page.entries)
        follows_a_gap = bool(self.pages) and len(self.pages[-1].entries) < PAGE_BYTES
        if follows_a_gap or size % ENTRY_BYTES or not 0 < size <= PAGE_BYTES:
            raise ValueError("its settled targets are cut short")
        highest = max(page.targets())
        if self.is_beyond(highest):
            self._newest = highest
        self.pages.append(page)
        self._in_order = False

    def _turn_the_page(self, head: Stored, present: int | None, changes: Changes) -> None:
        if len(self.pages) * PAGE_ENTRIES > limits.SETTLED_TARGETS:
            self._forget_a_page(head, present, changes)
        number = self.pages[-1].number + 1 if self.pages else 0
        self.pages.append(Page(head.stream, number, b""))

    def _forget_a_page(self, head: Stored, present: int | None, changes: Changes) -> None:
        """Forget the lowest targets, so that a stray one far in the future cannot close the stream."""
        if not self._in_order:
            self._sort(changes)
        lowest = self.pages.pop(0)
        changes.erase(lowest)
        for target in lowest.targets():
            if (present is None or target <= present) and not self.has_forgotten(target):
                self.floor = target
                changes.write(head)

    def _sort(self, changes: Changes) -> None:
        entries = sorted(struct.iter_unpack("<q8s", b"".join([page.entries for page in self.pages])))
        packed = b"".join([struct.pack("<q8s", *entry) for entry in entries])
        for index, page in enumerate(self.pages):
            part = packed[index * PAGE_BYTES : (index + 1) * PAGE_BYTES]
            if page.entries != part:
                page.entries = part
                changes.write(page)
        self._in_order = True


def fingerprint(value: Value) -> float:
    return float(zlib.crc32(value.encode())) if isinstance(value, str) else value
