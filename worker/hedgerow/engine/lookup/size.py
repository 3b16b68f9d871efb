"""How many bytes a stream will store once it keeps all that it may, judged by a few of its records."""

from dataclasses import dataclass
from typing import Final

from hedgerow.engine import records
from hedgerow.engine.journal.journal import rounds_between_snapshots
from hedgerow.engine.journal.page import PAGE_ROUNDS, JournalPage
from hedgerow.engine.lookup.search import Read
from hedgerow.engine.policy.plan import Keep
from hedgerow.engine.records import HeadRecord, HoursRecord, JournalRecord, LearnerRecord
from hedgerow.events import limits
from hedgerow.rules.base.calendar import PAGES

_SAMPLED_HORIZONS: Final = 4
_FINGERPRINTS_BYTES: Final = 2500
_CHECKSUM_BYTES: Final = 2.5  # With its share of the page.
_OPEN_ROUND_BYTES: Final = 250  # What an open round takes beyond a kept one.


@dataclass(frozen=True)
class Size:
    """In bytes, as stored."""

    resident: float = 0.0  # What a worker holds in memory.
    spilled: float = 0.0  # What it holds in its scratch file.

    @property
    def stored(self) -> float:
        return self.resident + self.spilled

    def __add__(self, other: "Size") -> "Size":
        return Size(self.resident + other.resident, self.spilled + other.spilled)

    def times(self, factor: float) -> "Size":
        return Size(factor * self.resident, factor * self.spilled)


def full_size(read: Read, head: HeadRecord, keep: Keep) -> Size:
    """It takes the stream to go on as it has so far. One that has settled no round counts as it is now."""
    horizons = head.horizons[
        len(head.horizons) // (2 * _SAMPLED_HORIZONS) :: len(head.horizons) // _SAMPLED_HORIZONS or 1
    ]
    found = read([(records.LEARNER, head.stream, horizon) for horizon in horizons])
    learners = [each for each in found if isinstance(each, LearnerRecord)]
    if not learners:
        return Size()
    targets = _kept_targets(head, keep)
    rounds_each = targets * _rounds_per_target(head) / len(head.horizons)
    open_each = head.open_rounds / len(head.horizons)
    sizes = [_track_size(read, learner, rounds_each, open_each) for learner in learners]
    checksums = _CHECKSUM_BYTES * (targets + limits.CHECKED_TARGETS)
    return Size(_FINGERPRINTS_BYTES, checksums) + sum(sizes, Size()).times(len(head.horizons) / len(sizes))


def _rounds_per_target(head: HeadRecord) -> float:
    """A young stream's first targets lack their longer horizons, so go by its latest."""
    if not head.stretches:
        return float(len(head.horizons))
    return max([rounds / targets for _, _, _, targets, rounds in head.stretches[-2:]])


def _kept_targets(head: HeadRecord, keep: Keep) -> float:
    if not head.timed or not keep.span_us:
        return float(keep.targets)
    kept = head.with_rounds - head.kept_from
    span = head.stretches[-1][1] - head.stretches[0][0] if head.stretches else 0
    within_span = keep.span_us * (kept - 1) / span + 1 if span > 0 else float(kept)
    fitting = min(within_span, keep.most_rounds / _rounds_per_target(head), float(limits.MOST_KEPT_TARGETS))
    return max(fitting, float(keep.least_timed))


def _track_size(read: Read, learner: LearnerRecord, kept_rounds: float, open_now: float) -> Size:
    """Its learner, its open and kept rounds, those that wait for a snapshot before they can go, and the snapshots."""
    learner_bytes = len(learner.state) + len(learner.signature) + sum([len(name) for name in learner.experts])
    hours = read([(records.HOURS, learner.stream, learner.horizon, number) for number in range(PAGES)])
    learner_bytes += sum([len(each.state) for each in hours if isinstance(each, HoursRecord)])
    last = learner.first_page + learner.pages - 1
    found = read([(records.JOURNAL, learner.stream, learner.horizon, last)]) if learner.pages else []
    pages = [JournalPage.from_record(each, each.stream) for each in found if isinstance(each, JournalRecord)]
    if not pages or not pages[0].count or not kept_rounds:
        return Size(learner_bytes)
    page = pages[0]
    rounds = page.read()
    newest = rounds[-1]
    open_rounds = int(page.start() + page.count - newest.predicted_position)
    memo_bytes = 0 if newest.memo is None else len(newest.memo.save())
    memos = sum([len(each.memo.save()) for each in rounds if each.memo is not None])
    between = int(rounds_between_snapshots(open_rounds))
    page_bytes = len(page.settings) + sum([len(name) + 1 for name in page.names.names]) + _OPEN_ROUND_BYTES // 4
    round_bytes = (int(page.size) - memos) / len(rounds) + page_bytes / PAGE_ROUNDS
    stored_rounds = kept_rounds + between / 2
    snapshots = stored_rounds / between + 0.5
    at_each_snapshot = learner_bytes + min(open_rounds, between) * (memo_bytes or round_bytes)
    # A young horizon's outcomes have not yet shown how late they come, but its rounds are open already.
    open_bytes = max(open_rounds, open_now) * (2 * round_bytes + _OPEN_ROUND_BYTES)
    in_last_page = min(PAGE_ROUNDS / 2, stored_rounds)
    in_full_pages = (stored_rounds - in_last_page) * round_bytes + snapshots * at_each_snapshot
    return Size(learner_bytes + open_bytes + in_last_page * round_bytes, in_full_pages)
