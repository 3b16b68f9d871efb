"""Which rounds a stream has open, so that a look-up finds them in Redis without a scan.

The stream's head lists the newest. When they are too many they move to a page, which points to the page before it. A
page is written once, and erased when its last round has closed, so it may list rounds that are no longer open.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.records import IndexRecord, Key
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored, require

LISTED_IN_HEAD: Final = 32


@final
@mypyc_attr(acyclic=True)
class IndexPage(Stored):
    def __init__(self, stream: str, number: int, targets: tuple[int, ...], horizons: tuple[str, ...]) -> None:
        super().__init__(stream)
        self.number = number  # The serial of its last round.
        self.targets = targets
        self.horizons = horizons
        self.previous: int | None = None  # The number of the page before it.
        self.earlier_high: int | None = None  # No earlier page has a higher target.
        self.depth = 1  # Counts the pages, as they were when it was written.
        self.skip: tuple[int, int] | None = None  # An earlier page, and the lowest target from that one up to this.
        self.open_rounds: i64 = 0  # How many of its rounds are still open.

    def link_to(self, previous: int | None) -> None:
        self.previous = previous
        self.changed()

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + 16 * len(self.targets)

    def key(self) -> Key:
        return records.INDEX, self.stream, self.number

    def to_record(self) -> IndexRecord:
        return IndexRecord(
            self.stream,
            self.number,
            self.targets,
            self.horizons,
            self.previous,
            self.earlier_high,
            self.depth,
            self.skip,
        )

    @staticmethod
    def from_record(record: IndexRecord, stream: str, previous: int | None) -> "IndexPage":
        """`previous` is the number of the stored page before it. Raises `ValueError`."""
        require(record.previous == previous and len(record.targets) == len(record.horizons), "its index is broken")
        page = IndexPage(stream, record.number, record.targets, record.horizons)
        page.previous = previous
        page.earlier_high = record.earlier_high
        page.depth = record.depth
        page.skip = record.skip
        return page


def append_page(pages: list[IndexPage], page: IndexPage) -> None:
    if pages:
        last = pages[-1]
        high = max(last.targets)
        page.previous = last.number
        page.earlier_high = high if last.earlier_high is None else max(high, last.earlier_high)
        page.depth = last.depth + 1
        skipped = pages[-_skip_length(page.depth) :]
        page.skip = skipped[0].number, min([min(each.targets) for each in skipped])
    pages.append(page)


def remove_page(pages: list[IndexPage], page: IndexPage) -> None:
    place = pages.index(page)
    del pages[place]
    page.erase()
    if place < len(pages):
        pages[place].link_to(page.previous)


def _skip_length(depth: int) -> int:
    """1, 1, 3, 1, 1, 3, 7, ... With these, one skip a page reaches any of n pages in about 2 log n steps."""
    while depth & (depth + 1):
        depth -= (1 << (depth.bit_length() - 1)) - 1
    return depth
