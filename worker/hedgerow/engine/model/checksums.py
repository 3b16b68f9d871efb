"""Two bytes for each outcome whose fingerprint a stream has forgotten. They tell a repeat from a late correction.

Such a correction cannot be learned, but the user must hear of it, and must hear nothing of history that is only sent
again. A stream has checksums for its kept targets and `limits.CHECKED_TARGETS` more. All earlier ones are added up in
one `Digest`, which can only be compared with the whole of that history.
"""

import math
from functools import lru_cache
from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_f64_le
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.model.fingerprints import FingerprintPage, fingerprints_like
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.records import ChecksumsRecord, Key
from hedgerow.engine.stored.changes import Stored, require
from hedgerow.engine.stored.packing import Unpacker, write_count, write_gap
from hedgerow.engine.stored.scratch import Scratch, Spilled, spill
from hedgerow.events import limits

_PAGE_TARGETS: Final = 256
_PRIME: Final = 65_521  # The largest that fits two bytes.
_NO_VALUE: Final = 65_535
_NOISE_BITS: Final = 24  # A number's last bits are rounded away, which leaves it eight digits.
_DAMAGED: Final = "its checksums of settled targets are damaged"


def checksum_of(fingerprint: float) -> i64:
    if not math.isfinite(fingerprint):
        return _NO_VALUE
    number = BytesWriter()
    write_f64_le(number, fingerprint or 0.0)  # So that -0 is 0.
    bits = read_i64_le(number.getvalue(), 0)
    return ((bits + (1 << (_NOISE_BITS - 1))) >> _NOISE_BITS) % _PRIME


def is_checksum_of(checksum: int, value: Value | None) -> bool:
    return checksum in [checksum_of(fingerprint) for fingerprint in fingerprints_like(value)]


@final
@mypyc_attr(acyclic=True)
class Digest:
    """Many outcomes as one number. Their order does not matter."""

    def __init__(self, count: int = 0, total: int = 0) -> None:
        self.count = count
        self.total = total

    def add(self, target: int, checksum: int) -> None:
        if checksum != _NO_VALUE:
            self.count += 1
            self.total = (self.total + checksum * (1 + target % _PRIME)) % 2**53


@final
@mypyc_attr(acyclic=True)
class ChecksumPage(Stored):
    """Up to 256 targets, in the order in which they were settled."""

    def __init__(self, stream: str, number: int) -> None:
        super().__init__(stream)
        self.number = number
        self.low = 0  # The lowest target.
        self.high = 0
        self.last = 0
        # The checksums, then the gaps from each target to the next, starting at 0.
        # Those are a gap, how often it repeats, and so on.
        self._content: Spilled | bytes = b""
        self.count: i64 = 0
        # Only a stream's first page has these: the digest of all earlier targets, and the last of them.
        self.earlier: Digest | None = None
        self.last_earlier: int | None = None

    def index_of(self, target: int) -> i64:
        """-1 if the page lacks the target."""
        return _indices(self._gaps()).get(target, -1) if self.low <= target <= self.high else -1

    def checksums(self) -> bytes:
        return self._read()[: 2 * self.count]

    def extend(self, forgotten: FingerprintPage) -> None:
        targets = forgotten.targets()
        self.low = min(self.low, min(targets)) if self.count else min(targets)
        self.high = max(self.high, max(targets)) if self.count else max(targets)
        checksums = BytesWriter()
        for index in range(forgotten.count()):
            _write_checksum(checksums, forgotten.fingerprint(index))
        self._content = self.checksums() + checksums.getvalue() + self._gaps() + _pack_gaps(self.last, targets)
        self.count += forgotten.count()
        self.last = targets[-1]
        self.changed()

    def replace(self, index: i64, fingerprint: float) -> None:
        checksum = BytesWriter()
        _write_checksum(checksum, fingerprint)
        before = self._read()
        self._content = before[: 2 * index] + checksum.getvalue() + before[2 * index + 2 :]
        self.changed()

    def take_over_from(self, oldest: "ChecksumPage") -> None:
        """Become the stream's first page."""
        digest = self.earlier = oldest.earlier or Digest()
        checksums = oldest.checksums()
        for index, target in enumerate(_targets(oldest._gaps())):
            digest.add(target, _checksum_at(checksums, index))
        self.last_earlier = oldest.last
        self.changed()

    def _gaps(self) -> bytes:
        return self._read()[2 * self.count :]

    def _read(self) -> bytes:
        return self._content.read() if isinstance(self._content, Spilled) else self._content

    def estimated_bytes(self) -> i64:
        return super().estimated_bytes() + 3 * self.count

    def spill(self, scratch: Scratch) -> None:
        if self.count == _PAGE_TARGETS and not isinstance(self._content, Spilled):
            self._content = spill(self._content, scratch)

    def key(self) -> Key:
        return records.CHECKSUMS, self.stream, self.number

    def to_record(self) -> ChecksumsRecord:
        earlier = None if self.earlier is None else (self.earlier.count, self.earlier.total)
        return ChecksumsRecord(
            self.stream,
            self.number,
            self.low,
            self.high,
            self.last,
            self._gaps(),
            self.checksums(),
            earlier,
            self.last_earlier,
        )

    @staticmethod
    def from_record(record: ChecksumsRecord, stream: str) -> "ChecksumPage":
        """Raises `ValueError`."""
        count = sum([repeats for _, repeats in _unpack_gaps(record.gaps)])
        require(0 < count <= _PAGE_TARGETS and len(record.checksums) == 2 * count, _DAMAGED)
        page = ChecksumPage(stream, record.number)
        page.low = record.low
        page.high = record.high
        page.last = record.last
        page._content = record.checksums + record.gaps
        page.count = count
        page.earlier = None if record.earlier is None else Digest(record.earlier[0], record.earlier[1])
        page.last_earlier = record.last_earlier
        return page


@final
@mypyc_attr(acyclic=True)
class Checksums:
    def __init__(self) -> None:
        self.pages: list[ChecksumPage] = []  # Oldest first.

    def find(self, target: int) -> int | None:
        """The checksum of the target's outcome, if there still is one."""
        for page in reversed(self.pages):
            index = page.index_of(target)
            if index >= 0:
                return _checksum_at(page.checksums(), index)
        return None

    def add(self, head: Stored, forgotten: FingerprintPage, kept: int) -> None:
        """Take a page of fingerprints that leaves a stream with so many kept targets."""
        pages = self.pages
        if not pages or pages[-1].count + forgotten.count() > _PAGE_TARGETS:
            pages.append(ChecksumPage(head.stream, pages[-1].number + 1 if pages else 0))
            head.adopt(pages[-1])
        pages[-1].extend(forgotten)
        while len(pages) > 2 and (len(pages) - 2) * _PAGE_TARGETS >= kept + limits.CHECKED_TARGETS:
            oldest = pages.pop(0)
            pages[0].take_over_from(oldest)
            oldest.erase()

    def replace(self, target: int, fingerprint: float) -> None:
        """Give a target another outcome, if it has a checksum."""
        for page in reversed(self.pages):
            index = page.index_of(target)
            if index >= 0:
                page.replace(index, fingerprint)
                return

    def load(self, stream: str, stored: list[ChecksumsRecord]) -> None:
        """Take the stored pages, in the order of their numbers. Raises `ValueError`."""
        for record in stored:
            require(record.number == stored[0].number + len(self.pages), _DAMAGED)
            self.pages.append(ChecksumPage.from_record(record, stream))


def _checksum_at(checksums: bytes, index: i64) -> i64:
    return checksums[2 * index] * 256 + checksums[2 * index + 1]


def _write_checksum(output: BytesWriter, fingerprint: float) -> None:
    checksum = checksum_of(fingerprint)
    output.append(int(checksum >> 8))
    output.append(int(checksum & 255))


def _pack_gaps(previous: int, targets: list[int]) -> bytes:
    output = BytesWriter()
    repeats = 0
    for index, target in enumerate(targets):
        gap = target - previous
        previous = target
        repeats += 1
        if index + 1 == len(targets) or targets[index + 1] - target != gap:
            write_gap(output, gap)
            write_count(output, repeats)
            repeats = 0
    return output.getvalue()


def _unpack_gaps(gaps: bytes) -> list[tuple[int, int]]:
    data = Unpacker(gaps)
    runs: list[tuple[int, int]] = []
    while not data.is_done():
        gap = data.gap()
        runs.append((gap, data.count()))
    return runs


def _targets(gaps: bytes) -> list[int]:
    targets: list[int] = []
    target = 0
    for gap, repeats in _unpack_gaps(gaps):
        for _ in range(repeats):
            target += gap
            targets.append(target)
    return targets


@lru_cache(maxsize=64)
def _indices(gaps: bytes) -> dict[int, int]:
    """History is sent again in order, so the next question is most likely about the same page."""
    return {target: index for index, target in enumerate(_targets(gaps))}
