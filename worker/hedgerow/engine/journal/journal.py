"""One track's kept rounds, and whatever else was done to its learner, in order."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.journal.page import DAMAGED, PAGE_ROUNDS, JournalPage
from hedgerow.engine.journal.relearn import Relearning
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.round import BEFORE_JOURNAL, Round
from hedgerow.engine.records import NOT_STALE, JournalRecord, LearnerRecord
from hedgerow.engine.stored.changes import Stored, require

# Pages can only be dropped up to a snapshot. More snapshots take more room, and fewer leave more old rounds waiting.
_FEWEST_BETWEEN_SNAPSHOTS: Final = 4 * PAGE_ROUNDS
_MOST_BETWEEN_SNAPSHOTS: Final = 16 * PAGE_ROUNDS

Unpacked = dict[JournalPage, list[Round]]  # The pages that earlier searches have read.


def rounds_between_snapshots(open_rounds: i64) -> i64:
    """Each round that is open at a snapshot must store its memo. So the later outcomes come, the fewer we take."""
    return min(max(3 * open_rounds, _FEWEST_BETWEEN_SNAPSHOTS), _MOST_BETWEEN_SNAPSHOTS)


@final
class Place:
    """A copy of a kept round, and where it lies. To change the round, change the copy and call `Track.correct`."""

    def __init__(self, page: JournalPage, rounds: list[Round], index: i64) -> None:
        self.page = page
        self.rounds = rounds  # All of the page's.
        self.round = rounds[index]
        self.position = page.start() + index


@final
@mypyc_attr(acyclic=True)
class Journal:
    """The track's record says which pages the journal has. So the methods that add or drop one take the track."""

    def __init__(self, stream: str, horizon: str) -> None:
        self.pages: list[JournalPage] = []  # Numbered without a gap. The first has a snapshot.
        self.position: i64 = BEFORE_JOURNAL  # The position that the next round will have.
        self.stale_from: i64 = NOT_STALE  # The first position whose round has changed since it was learned.
        self._last_snapshot: i64 = 0  # The position of the newest snapshot.
        self._stream = stream
        self._horizon = horizon

    def is_stale(self) -> bool:
        return self.stale_from != NOT_STALE

    def suits(self, settings: str, keeps_rounds: bool) -> bool:
        """Whether it can go on as it is under a policy."""
        return not self.pages or (keeps_rounds and self.pages[-1].settings == settings)

    def has_rounds_below(self, ordinal: int) -> bool:
        """Whether its first page has only rounds below this ordinal, so that `let_go` may drop it."""
        return bool(self.pages) and self.pages[0].last_ordinal < ordinal

    def count_from(self, ordinal: int) -> int:
        """About how many of its rounds have this ordinal or a higher one. No page is unpacked."""
        return sum([min(page.count, max(page.last_ordinal + 1 - ordinal, 0)) for page in self.pages])

    def highest_target(self) -> int | None:
        return max([page.high for page in self.pages if page.count], default=None)

    # Keeping rounds.

    def make_room(self, track: Stored, ensemble: Ensemble, round_: Round) -> None:
        """Call this before a round is learned, since a new page may need a snapshot of the learner as it is now."""
        if self.position == BEFORE_JOURNAL or (self.position % PAGE_ROUNDS == 0 and self.pages[-1].count > 0):
            page = self._add_page(track, ensemble.learner.method.description)
            if len(self.pages) == 1 or self._is_snapshot_due(round_):
                page.set_snapshot(ensemble.to_snapshot())
                self._last_snapshot = page.start()

    def append(self, round_: Round) -> None:
        """Keep the round that was just learned."""
        if round_.memo is not None:
            # Relearning may start at the newest snapshot, and cannot then repeat a prediction from before it.
            round_.keeps_memo = round_.memo.is_score_only or round_.predicted_position < self._last_snapshot
        self.pages[-1].append(round_)
        self.position += 1

    def let_go(self, track: Stored, kept_from: int) -> list[JournalPage]:
        """Drop the pages that no correction can need, now that ordinals below `kept_from` are not kept."""
        pages = self.pages
        count: i64 = 0
        for index in range(1, len(pages)):
            if pages[index - 1].last_ordinal >= kept_from or not kept_from:
                break
            if pages[index].has_snapshot():
                count = index
        return self._drop_pages(track, count)

    def clear(self, track: Stored) -> list[JournalPage]:
        """Drop all the pages, and return them."""
        self.position = BEFORE_JOURNAL
        self.stale_from = NOT_STALE
        return self._drop_pages(track, len(self.pages))

    # Other steps. Each starts a page of its own, and is called just after the learner has taken the step.

    def note_settings(self, track: Stored, ensemble: Ensemble) -> None:
        if self.pages and self.pages[-1].settings != ensemble.learner.method.description:
            self._interrupt(track, ensemble)

    def note_retirement(self, track: Stored, ensemble: Ensemble, experts: set[str]) -> None:
        if self.pages:
            self._interrupt(track, ensemble).begin_by_retiring(experts)

    def note_fresh_start(self, track: Stored, ensemble: Ensemble) -> None:
        if self.pages:
            self._interrupt(track, ensemble).begin_afresh(ensemble.to_snapshot())
            self._last_snapshot = self.position

    # Corrections.

    def find(self, target: int, unpacked: Unpacked | None = None) -> Place | None:
        """The round of this target, if any page has it."""
        for page in self.pages_that_may_have(target):
            rounds = None if unpacked is None else unpacked.get(page)
            if rounds is None:
                rounds = page.read()
            if unpacked is not None:
                unpacked[page] = rounds
            for index in range(len(rounds)):
                if rounds[index].target == target:
                    return Place(page, rounds, index)
        return None

    def pages_that_may_have(self, target: int) -> list[JournalPage]:
        """Outcomes come roughly in the order of their targets, and each page says how roughly. So few are looked at."""
        pages = self.pages
        first: i64 = 0
        last: i64 = len(pages) - 1
        while first < last:  # Bisect for the last page before which all targets are lower.
            middle = (first + last + 1) // 2
            if pages[middle].follows_only_lower(target):
                first = middle
            else:
                last = middle - 1
        candidates: list[JournalPage] = []
        for index in range(first, len(pages) - 1):
            page = pages[index]
            candidates.append(page)
            if page.count and page.high - pages[-1].lateness > target:
                break  # Not even the latest outcome so far came that late.
        return [page for page in candidates + pages[-1:] if page.low <= target <= page.high]

    def correct(self, place: Place) -> None:
        """Write a changed round back to its page. The journal is then stale until `relearn`."""
        place.page.rewrite(place.rounds)
        self.stale_from = min(self.stale_from, place.position) if self.is_stale() else place.position

    def relearn(self, track: Stored, open_rounds: dict[int, Round]) -> Ensemble:
        """Return the learner that the corrected rounds lead to. The open rounds get the memos it would have made."""
        first = self._index_at(self.stale_from)
        while not self.pages[first].has_snapshot():
            first -= 1
        relearning = Relearning(self.pages[first:])
        for round_ in open_rounds.values():
            if round_.predicted_position > self.stale_from and round_.memo is not None and not round_.is_score_only():
                relearning.predict_again(round_)
        ensemble = relearning.run()
        self.stale_from = NOT_STALE
        track.changed()
        track.note_effort(relearning.bytes_read)
        return ensemble

    # Records.

    def page(self, number: int) -> JournalPage | None:
        index = number - self.pages[0].number if self.pages else -1
        return self.pages[index] if 0 <= index < len(self.pages) else None

    def load(self, learner: LearnerRecord, records: list[JournalRecord]) -> None:
        """Take the stored pages, in the order of their numbers. They stay packed. Raises `ValueError`."""
        require(len(records) == learner.pages, DAMAGED)
        for index, record in enumerate(records):
            require(record.number == learner.first_page + index, DAMAGED)
            self._extend(JournalPage.from_record(record, self._stream))
        require(not self.pages or self.pages[0].has_snapshot(), DAMAGED)
        self.stale_from = learner.stale_from
        if self.is_stale():
            require(bool(self.pages) and self.pages[0].start() <= self.stale_from < self.position, DAMAGED)

    def _interrupt(self, track: Stored, ensemble: Ensemble) -> JournalPage:
        """Start a page at a position later than that of every prediction so far, so that they all precede its step."""
        last = self.pages[-1]
        if last.count == PAGE_ROUNDS:
            self._add_page(track, last.settings)
        return self._add_page(track, ensemble.learner.method.description)

    def _add_page(self, track: Stored, settings: str) -> JournalPage:
        page = JournalPage(self._stream, self._horizon, self.pages[-1].number + 1 if self.pages else 0, settings)
        # Each page's bounds follow from those of the page before. But then one stray target would loosen them for ever.
        # So once in a journal's length, they are worked out afresh from the pages that are left.
        is_afresh = page.number % (1 << len(self.pages).bit_length()) == 0
        page.follow(self.pages if is_afresh else self.pages[-1:], is_afresh)
        self._extend(page)
        track.changed()
        track.adopt(page)
        return page

    def _extend(self, page: JournalPage) -> None:
        self.pages.append(page)
        self.position = page.start() + page.count
        if page.has_snapshot():
            self._last_snapshot = page.start()

    def _drop_pages(self, track: Stored, count: i64) -> list[JournalPage]:
        dropped = self.pages[:count]
        if dropped:
            del self.pages[:count]
            track.changed()
        for page in dropped:
            page.erase()
        return dropped

    def _is_snapshot_due(self, round_: Round) -> bool:
        """Take fewer snapshots where they cost more: where they are large, and where outcomes come late.

        Each round that is open at a snapshot must store its memo.
        """
        since = self.position - self._last_snapshot
        open_for = 0 if round_.memo is None else self.position - round_.predicted_position
        if since >= _MOST_BETWEEN_SNAPSHOTS:
            return True
        if since < max(6 * open_for, _FEWEST_BETWEEN_SNAPSHOTS):
            return False
        pages = self.pages[self._index_at(self._last_snapshot) :]
        return sum([int(page.size) for page in pages]) >= 3 * int(pages[0].snapshot_size)

    def _index_at(self, position: i64) -> i64:
        """The index of the page that has this position."""
        return min(position // PAGE_ROUNDS - self.pages[0].number, len(self.pages) - 1)
