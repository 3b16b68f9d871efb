"""Taking a journal's steps again, from a snapshot. It publishes nothing.

After a correction, a replay to the end gives the learner that would have been. A replay of the oldest pages moves the
snapshot past them, so that they can go.
"""

from typing import final

from mypy_extensions import i64

from hedgerow.engine import learning
from hedgerow.engine.changes import Changes
from hedgerow.engine.journal import SOUND
from hedgerow.engine.kept import JournalPage, KeptRound
from hedgerow.engine.records import SnapshotRecord
from hedgerow.engine.roster import sorted_roster
from hedgerow.engine.rounds import Round
from hedgerow.engine.state import Horizon, stored_horizon
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.method import Method


def relearn(horizon: Horizon, excluded: frozenset[str], changes: Changes) -> None:
    """Bring a learner whose journal is stale, and the memos of its open rounds, in line with the journal."""
    journal = horizon.journal
    stale_from = journal.stale_from
    stale = journal.index_at(stale_from)
    first = journal.snapshot_before(stale)
    # The next corrections will most likely reach as far back as these, so the replay leaves a snapshot there.
    journal.pages[stale].snapshot = journal.pages[first].snapshot
    replay = _Replay(journal.pages[first:], journal.position + 1, changes)
    for round_ in horizon.rounds.values():
        if round_.predicted_at > stale_from and round_.memo is not None and not round_.memo.is_score_only:
            replay.expect(round_)
            changes.write(round_)
    past = replay.run(len(journal.pages) - first)
    replay.store(stale - first)
    journal.drop_snapshots_but(stale, changes)

    past.learner.method = horizon.learner.method
    horizon.learner = past.learner
    horizon.experts = past.experts
    horizon.expected = sorted_roster(set(past.expected.names) - excluded) if excluded else past.expected
    horizon.missed = past.missed
    journal.stale_from = SOUND
    changes.write(horizon)
    changes.note_effort(replay.size)


def move_snapshot(horizon: Horizon, index: i64, changes: Changes) -> None:
    """Give the page at this index a snapshot. The journal must be sound."""
    journal = horizon.journal
    first = journal.snapshot_before(index)
    if first < index:
        page = journal.pages[index]
        replay = _Replay(journal.pages[first:], page.start(), changes)
        page.snapshot = snapshot_of(replay.turn_to(page, replay.run(index - first)))
        changes.write(page)
        replay.store(index - first)


def snapshot_of(horizon: Horizon) -> SnapshotRecord:
    expected = None if horizon.expected.names == horizon.experts.names else horizon.expected.names
    return SnapshotRecord(horizon.learner.save(), horizon.experts.names, expected, horizon.missed)


def restored(page: JournalPage) -> Horizon:
    """A learner from a page's snapshot. It has no rounds, and belongs to no stream."""
    snapshot = page.snapshot
    if snapshot is None:
        raise ValueError("a journal starts with no snapshot")
    return stored_horizon(page.stream, page.horizon, page.method(), snapshot)


@final
class _Replay:
    """It starts at the first of its pages, and makes again the predictions from there up to the position `end`."""

    def __init__(self, pages: list[JournalPage], end: i64, changes: Changes) -> None:
        self.size: i64 = 0  # Of the pages that it has read, in bytes.
        self._pages = pages
        self._changes = changes
        self._panel = Panel()
        self._rounds: dict[JournalPage, list[KeptRound]] = {}
        self._due: dict[int, list[tuple[Round, Method | None]]] = {}  # By position, with any later thresholds.
        self._new_thresholds = pages[0]  # The last page so far that changed them.
        start = pages[0].start()
        for page in pages:
            if page.method().settings.thresholds != self._new_thresholds.method().settings.thresholds:
                self._new_thresholds = page
            if page.earliest_prediction >= end:
                continue
            self._rounds[page] = page.read()
            self.size += page.size
            for kept in self._rounds[page]:
                round_ = kept.round
                is_score_only = round_.memo is not None and round_.memo.is_score_only
                was_predicted = round_.publication is not None and round_.forecasts.awake > 0
                if start <= round_.predicted_at < end and was_predicted and not is_score_only:
                    self.expect(round_)

    def expect(self, round_: Round) -> None:
        """Have it predicted again. A change of thresholds while it was open blanks its own, as it did then."""
        change = self._new_thresholds
        later = change.method() if round_.predicted_at < change.start() else None
        self._due.setdefault(round_.predicted_at, []).append((round_, later))

    def run(self, pages: i64) -> Horizon:
        """Take the steps of so many pages, and return the learner that they leave."""
        past = restored(self._pages[0])
        for index in range(pages):
            page = self._pages[index]
            if index:
                past = self.turn_to(page, past)
            position = page.start()
            for kept in self._rounds[page]:
                self._predict(past, position)
                outcome = kept.outcome
                kept.is_doubted = outcome is not None and learning.learn(past, kept.round, outcome, self._panel)
                position += 1
            self._predict(past, position)
        return past

    def turn_to(self, page: JournalPage, past: Horizon) -> Horizon:
        """Do to the learner what was done before this page's first round."""
        if page.is_fresh:
            return restored(page)
        if page.settings != past.learner.method.description:
            past.learner = page.method().adopt(past.learner)
            past.learner.follow_prior(past.experts.names)
        if page.retired:
            learning.retire(past, set(page.retired))
        if page.snapshot is not None:
            page.snapshot = snapshot_of(past)
            self._changes.write(page)
        return past

    def store(self, first: i64) -> None:
        """Write back what has changed in the pages from this index on."""
        snapshot_at = self._pages[0].start()
        for index, page in enumerate(self._pages):
            if page.snapshot is not None:
                snapshot_at = page.start()
            if index >= first and page in self._rounds:
                for kept in self._rounds[page]:
                    kept.keeps_memo = kept.keeps_memo or (
                        kept.round.memo is not None and kept.round.predicted_at < snapshot_at
                    )
                if page.rewrite(self._rounds[page]):
                    self._changes.write(page)

    def _predict(self, past: Horizon, position: i64) -> None:
        rounds = self._due.pop(position, None)
        if rounds is None:
            return
        for round_, later in rounds:
            memo, _ = learning.predict(past, round_, self._panel)
            if later is not None:
                memo.thresholds = later.blank_threshold_memo()
            round_.memo = memo
