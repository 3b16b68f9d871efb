"""Writing a learner's journal: the rounds that it learns, and what else is done to it."""

from mypy_extensions import i64

from hedgerow.engine.changes import Changes
from hedgerow.engine.journal import SNAPSHOT_EVERY_PAGES
from hedgerow.engine.kept import PAGE_ROUNDS, JournalPage, KeptRound
from hedgerow.engine.replaying import move_snapshot, snapshot_of
from hedgerow.engine.rounds import BEFORE_ALL
from hedgerow.engine.state import Horizon


def make_room(horizon: Horizon, changes: Changes) -> None:
    """Call it before the learner learns a round that is to be kept."""
    journal = horizon.journal
    if journal.is_full():
        page = _add_page(horizon, changes)
        is_long = len(journal.pages) > SNAPSHOT_EVERY_PAGES
        if len(journal.pages) == 1 or (is_long and page.number % SNAPSHOT_EVERY_PAGES == 0):
            page.snapshot = snapshot_of(horizon)


def keep(horizon: Horizon, kept: KeptRound, kept_from: int, changes: Changes) -> None:
    """Add the round that was just learned, and drop the pages whose targets all come before this ordinal."""
    journal = horizon.journal
    pages = journal.pages
    last: i64 = len(pages) - 1
    memo = kept.round.memo
    publication = kept.round.publication
    if memo is not None:
        kept.keeps_memo = memo.is_score_only or not journal.can_replay(kept.round.predicted_at)
    elif publication is not None and publication.classes.names != kept.round.forecasts.classes.names:
        kept.round.publication = None  # A change of policy took the classes that name its numbers.
    journal.append(kept, changes)
    expired: i64 = 0
    while kept_from and expired < last and pages[expired].last_ordinal < kept_from:
        expired += 1
    if expired:
        move_snapshot(horizon, expired, changes)
        journal.drop_pages(expired, changes)


def note_settings(horizon: Horizon, changes: Changes) -> None:
    """Call it once a learner has taken up its policy, which may be new."""
    pages = horizon.journal.pages
    if pages and pages[-1].settings != horizon.learner.method.description:
        _interrupt(horizon, changes)


def note_retirement(horizon: Horizon, names: set[str], changes: Changes) -> None:
    if horizon.journal.pages:
        _interrupt(horizon, changes).retired = tuple(sorted(names))


def note_fresh_start(horizon: Horizon, changes: Changes) -> None:
    """Call it once a learner has been reset or cloned."""
    if horizon.journal.pages:
        page = _interrupt(horizon, changes)
        page.is_fresh = True
        page.snapshot = snapshot_of(horizon)


def keep_nothing(horizon: Horizon, changes: Changes) -> None:
    """Drop the journal, which must be sound."""
    horizon.journal.drop_pages(len(horizon.journal.pages), changes)
    changes.write(horizon)
    for round_ in horizon.rounds.values():
        round_.predicted_at = BEFORE_ALL
        changes.write(round_)


def _interrupt(horizon: Horizon, changes: Changes) -> JournalPage:
    """Start a page at a position of its own, later than that of every prediction so far."""
    journal = horizon.journal
    last = journal.pages[-1]
    if last.count == PAGE_ROUNDS:
        journal.add_page(horizon.stream, horizon.name, last.settings, changes)
    return _add_page(horizon, changes)


def _add_page(horizon: Horizon, changes: Changes) -> JournalPage:
    changes.write(horizon)
    return horizon.journal.add_page(horizon.stream, horizon.name, horizon.learner.method.description, changes)
