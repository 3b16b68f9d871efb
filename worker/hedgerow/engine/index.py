"""Which rounds a stream has open, so that a look-up finds them in Redis without a scan.

The stream's head lists the newest. When they are too many they move to a page, which points to the page before it. A
page is written once, and erased when its last round has closed, so it may list rounds that are no longer open.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.changes import SMALL_RECORD_BYTES, Changes, Stored
from hedgerow.engine.records import IndexRecord, Key, Record

LISTED_IN_HEAD: Final = 32


@final
@mypyc_attr(acyclic=True)
class IndexPage(Stored):
    def __init__(self, stream: str, number: int, targets: tuple[int, ...], horizons: tuple[str, ...]) -> None:
        super().__init__(stream)
        self.number = number  # The serial of its last round.
        self.targets = targets
        self.horizons = horizons
        self.previous: int | None = None
        self.earlier_high: int | None = None  # No earlier page has a higher target.
        self.open_rounds: i64 = 0

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + 16 * len(self.targets)

    def key(self) -> Key:
        return records.INDEX, self.stream, self.number

    def record(self) -> Record:
        return IndexRecord(self.stream, self.number, self.targets, self.horizons, self.previous, self.earlier_high)


def append_page(pages: list[IndexPage], page: IndexPage, changes: Changes) -> None:
    if pages:
        last = pages[-1]
        high = max(last.targets)
        page.previous = last.number
        page.earlier_high = high if last.earlier_high is None else max(high, last.earlier_high)
    pages.append(page)
    changes.write(page)


def remove_page(pages: list[IndexPage], page: IndexPage, changes: Changes) -> None:
    place = pages.index(page)
    del pages[place]
    changes.erase(page)
    if place < len(pages):
        pages[place].previous = page.previous
        changes.write(pages[place])
