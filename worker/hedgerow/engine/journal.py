"""A learner's journal: its last rounds in the order in which it learned them, from a snapshot on.

A *position* counts the journal's steps. Each round notes the position at which it was predicted, so a replay can make
every prediction again at the same point, however late the outcomes were.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.changes import Changes
from hedgerow.engine.kept import PAGE_ROUNDS, JournalPage, KeptRound
from hedgerow.engine.rounds import BEFORE_ALL

SOUND: Final = -1
SNAPSHOT_EVERY_PAGES: Final = 32  # In a journal that long, so that a correction does not replay all of it.


@final
@mypyc_attr(acyclic=True)
class Journal:
    def __init__(self) -> None:
        self.pages: list[JournalPage] = []  # Numbered without a gap. The first has a snapshot.
        self.position: i64 = BEFORE_ALL  # That of the next step.
        self.stale_from: i64 = SOUND  # The position of the first round whose outcome has changed since it was learned.

    def extend(self, page: JournalPage) -> None:
        self.pages.append(page)
        self.position = page.start() + page.count

    def append(self, kept: KeptRound, changes: Changes) -> None:
        self.pages[-1].append(kept, changes)
        self.position += 1

    def suits(self, settings: str, keep: int) -> bool:
        """Whether it can go on as it is under a policy."""
        return not self.pages or (keep > 0 and self.pages[-1].settings == settings)

    def is_full(self) -> bool:
        """Whether the next round needs a new page."""
        return self.position == BEFORE_ALL or (self.position % PAGE_ROUNDS == 0 and self.pages[-1].count > 0)

    def add_page(self, stream: str, horizon: str, settings: str, changes: Changes) -> JournalPage:
        page = JournalPage(stream, horizon, self.pages[-1].number + 1 if self.pages else 0, settings)
        for earlier in self.pages:
            if earlier.count and (page.earlier_high is None or earlier.high > page.earlier_high):
                page.earlier_high = earlier.high
            if earlier.count and earlier.earlier_high is not None:
                page.lateness = max(page.lateness, earlier.earlier_high - earlier.low)
        self.extend(page)
        changes.write(page)
        return page

    def drop_pages(self, count: i64, changes: Changes) -> None:
        for page in self.pages[:count]:
            changes.erase(page)
        del self.pages[:count]
        if not self.pages:
            self.position = BEFORE_ALL

    def page(self, number: int) -> JournalPage | None:
        index = number - self.pages[0].number if self.pages else -1
        return self.pages[index] if 0 <= index < len(self.pages) else None

    def index_at(self, position: i64) -> i64:
        """That of the page with this position."""
        return min(position // PAGE_ROUNDS - self.pages[0].number, len(self.pages) - 1)

    def snapshot_before(self, index: i64) -> i64:
        """The index of the last page that has a snapshot, up to this one."""
        while self.pages[index].snapshot is None:
            index -= 1
        return index

    def drop_snapshots_but(self, index: i64, changes: Changes) -> None:
        """Of those that replays left, only the one at this index stays."""
        for page in self.pages[1:]:
            is_lasting = page.is_fresh or page.number % SNAPSHOT_EVERY_PAGES == 0
            if page.snapshot is not None and not is_lasting and page is not self.pages[index]:
                page.snapshot = None
                changes.write(page)

    def can_replay(self, position: i64) -> bool:
        """Whether a replay from the last snapshot passes this position."""
        last: i64 = len(self.pages) - 1
        return position >= self.pages[last].start() or position >= self.pages[self.snapshot_before(last)].start()

    def mark_stale(self, position: i64) -> None:
        self.stale_from = position if self.stale_from == SOUND else min(self.stale_from, position)
