"""What has happened to each of a stream's targets. Nothing else works this out: everything asks `Targets`.

A stream cannot remember every target in full, so it remembers less of each as newer ones are settled:

    Stage        The stream has                    Advice is           Another outcome is
    unseen       nothing                           taken               the first
    open         a round at some horizon           taken               the first
    waiting      an outcome not yet learned        taken if earlier    a correction
    kept         the settled rounds, in journals   late                a correction
    remembered   a fingerprint of the outcome      late                a conflict, if the target had a round
    forgotten    a span, and perhaps a checksum    late                ignored, and reported if it is news
"""

from typing import Any, Final, Literal, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.journal.journal import Place, Unpacked
from hedgerow.engine.model.checksums import Checksums
from hedgerow.engine.model.fingerprints import VACANT, Fingerprints, fingerprint_of, is_fingerprint_of
from hedgerow.engine.model.leads import LONGEST
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.retention import Retention, days_back
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.model.spans import Span, add_targets
from hedgerow.engine.model.track import Track
from hedgerow.engine.policy.plan import Keep
from hedgerow.engine.records import FingerprintsRecord, HeadRecord, Reach
from hedgerow.engine.stored.changes import Stored, require
from hedgerow.events import limits

Stage = Literal["unseen", "open", "waiting", "kept", "remembered", "forgotten"]

# Most streams have nothing waiting. Sharing one empty table saves memory, and a cache miss at every event.
NOTHING: Final[dict[Any, Any]] = {}


@final
@mypyc_attr(acyclic=True)
class Known:
    """What a stream knows about one target."""

    def __init__(self, stage: Stage, fingerprint: float | None = None, is_correctable: bool = False) -> None:
        self.stage = stage
        self.fingerprint = fingerprint  # Of the outcome. None if the target has had none, or it is forgotten.
        self.is_correctable = is_correctable
        self.valued_at: int | None = None  # The timestamp of the outcome's latest value, where that is known.
        # The fingerprint of the value that the outcome had before events began to correct it. If that value comes
        # again, it is an old reading. A correction from a table clears this, since that table's next run repeats it.
        self.replaced: float | None = None
        self.is_presumed = False  # A span with gaps covers the target, so it may never have been settled.

    def has_value(self, value: Value | None) -> bool:
        """Whether the target's outcome is known to be this. None stands for a withdrawal."""
        return self.fingerprint is not None and is_fingerprint_of(self.fingerprint, value)

    def had_value(self, value: Value | None) -> bool:
        """Whether the target's outcome was this, until an event corrected it."""
        return self.replaced is not None and is_fingerprint_of(self.replaced, value)

    def is_newer_than(self, timestamp: int) -> bool:
        """Whether the target's outcome was sent after this timestamp."""
        return self.valued_at is not None and timestamp < self.valued_at

    def has_learned_value(self) -> bool:
        """Whether its outcome has been learned, and the stream still knows what it was."""
        return self.is_settled() and self.stage != "forgotten"

    def is_settled(self) -> bool:
        """Whether its outcome has been learned, or is presumed to have been. A vacant target's has not."""
        return self.stage in ("kept", "remembered", "forgotten") and self.fingerprint != VACANT


_UNSEEN: Final = Known("unseen")
_OPEN: Final = Known("open")


@final
@mypyc_attr(acyclic=True)
class Targets:
    """The counts and the spans are stored in the stream's head, so the methods that change them take it."""

    def __init__(self, tracks: dict[str, Track], keep: Keep) -> None:
        self.held: dict[int, ReceivedOutcome] = NOTHING  # Outcomes with open rounds, in the order of learning.
        self.unmatched: dict[int, ReceivedOutcome] = NOTHING  # Outcomes with no round, oldest first.
        self.fingerprints = Fingerprints()
        self.checksums = Checksums()
        self.spans: list[Span] = []
        self.retention = Retention(keep)
        self.amendable_from = 0  # The lowest slot of a fingerprint that may change, if its target had no round.
        self._tracks = tracks  # The stream's own table.
        self._is_any_settled = False
        self._highest: i64 = 0  # The highest target that was ever settled.

    # Questions.

    def find(self, target: int, unpacked: Unpacked | None = None) -> Known:
        """Say what has happened to a target. To find many, pass the same `unpacked` each time."""
        waiting = self.waiting(target)
        if waiting is not None:
            known = Known("waiting", fingerprint_of(waiting.value), self._will_be_kept(waiting))
            known.replaced = waiting.replaced
            known.valued_at = waiting.valued_at
            return known
        if self._is_open(target):
            return _OPEN
        if self.is_beyond(target):
            return _UNSEEN

        slot = self.fingerprints.slot_of(target)
        place = self._first_place(target, unpacked)
        if place is not None and place.round.ordinal >= self.retention.kept_from:
            round_ = place.round
            fingerprint = self.fingerprints.at(slot) if slot >= 0 else fingerprint_of(round_.outcome)
            known = Known("kept", fingerprint, round_.ordinal >= self._kept_from_once_released())
            known.replaced = round_.replaced
            known.valued_at = round_.valued_at
            return known
        if slot >= 0:
            room = self.retention.keep.targets - len(self.held)
            is_recent = slot >= max(self.amendable_from, self.fingerprints.count - room)
            return Known("remembered", self.fingerprints.at(slot), is_recent and place is None)
        return self._find_in_spans(target)

    def find_quickly(self, target: int) -> Known:
        """Like `find`, for the settled stages only, and without reading a journal.

        So a kept target passes for a remembered or forgotten one. That is enough to spot late advice.
        """
        if self.is_beyond(target):
            return _UNSEEN
        slot = self.fingerprints.slot_of(target)
        return Known("remembered", self.fingerprints.at(slot)) if slot >= 0 else self._find_in_spans(target)

    def waiting(self, target: int) -> ReceivedOutcome | None:
        if not (self.held or self.unmatched):
            return None
        return self.held.get(target) or self.unmatched.get(target)

    def has_outcome_before(self, target: int, timestamp: int) -> bool:
        """Whether the target has a waiting outcome that was sent before this timestamp."""
        waiting = self.waiting(target)
        return waiting is not None and timestamp > waiting.timestamp and not waiting.leaves_vacant(timestamp)

    def has_had_outcomes(self) -> bool:
        return self._is_any_settled or bool(self.held or self.unmatched)

    def is_beyond(self, target: int) -> bool:
        """Whether the target is higher than all that were ever settled. Nearly every event's is."""
        return not self._is_any_settled or target > self._highest

    def lead_of(self, target: int) -> int:
        """How far the target is beyond the highest that was ever settled. 0 if it is not, or if none was."""
        if not self._is_any_settled:
            return 0
        highest: int = self._highest
        return min(max(target - highest, 0), LONGEST)

    def is_far_ahead(self, target: int) -> bool:
        far_ahead = self.fingerprints.far_ahead
        return far_ahead is not None and target > far_ahead and self.is_beyond(target)

    def is_before_all(self, target: int) -> bool:
        """Whether the stream has forgotten outcomes, and the target is lower than all that it remembers."""
        return bool(self.spans) and not self.is_beyond(target) and target < self.fingerprints.lowest()

    def reach_of(self, target: int, timed: bool) -> Reach:
        """The `keep` under which a settled target would still be kept."""
        if timed:
            return days_back(target, self.fingerprints.highest_lately() or target)
        place = self._first_place(target, None)
        if place is not None:
            return Reach(self.retention.settled + len(self.held) - place.round.ordinal, False)
        slot = self.fingerprints.slot_of(target)
        if slot >= 0:
            return Reach(self.fingerprints.count + len(self.held) - slot, False)
        later = [page.count() for page in self.fingerprints.pages] + [span.count_from(target) for span in self.spans]
        return Reach(sum(later) + len(self.held), False)

    # Waiting outcomes.

    def add_waiting(self, outcome: ReceivedOutcome) -> None:
        if outcome.is_held:
            self.held = self.held or {}
            self.held[outcome.target] = outcome
        else:
            self.unmatched = self.unmatched or {}
            self.unmatched[outcome.target] = outcome

    def remove_waiting(self, outcome: ReceivedOutcome) -> None:
        del (self.held if outcome.is_held else self.unmatched)[outcome.target]
        self.held = self.held or NOTHING
        self.unmatched = self.unmatched or NOTHING

    # Settled targets.

    def remember(self, head: Stored, outcome: ReceivedOutcome, rounds: i64, timed: bool) -> None:
        """Remember that a target with so many rounds has had its outcome. The oldest move on to their next stage."""
        if self.is_beyond(outcome.target):
            self._highest = outcome.target
            self._is_any_settled = True
        forgotten = self.fingerprints.add(head, outcome.target, _fingerprint(outcome.value, rounds > 0))
        if forgotten is not None:
            add_targets(self.spans, forgotten.settled_targets())
            self.checksums.add(head, forgotten, self.retention.settled - self.retention.kept_from)
        if rounds:
            self.retention.add(outcome.target, rounds, timed)
        self.amendable_from = max(self.amendable_from, self.fingerprints.count - self.retention.keep.targets)
        head.changed()

    def correct(self, target: int, value: Value | None, has_round: bool) -> None:
        if self.fingerprints.slot_of(target) >= 0:
            self.fingerprints.replace(target, _fingerprint(value, has_round))
        else:
            self.checksums.replace(target, fingerprint_of(value))

    def apply_keep(self, head: Stored) -> bool:
        """Take up a `keep` that may have changed. Returns whether any target is no longer kept."""
        amendable_from = self.fingerprints.count - self.retention.keep.targets
        has_shed = self.retention.trim()
        if has_shed or amendable_from > self.amendable_from:
            self.amendable_from = max(self.amendable_from, amendable_from)
            head.changed()
        return has_shed

    def load(self, head: HeadRecord, stream: str, pages: list[FingerprintsRecord]) -> None:
        """Take what was stored, apart from the waiting outcomes. Raises `ValueError`."""
        self.fingerprints.load(stream, pages)
        self.spans = [Span(low, high, step, count) for low, high, step, count in head.spans]
        are_sound = all(span.low <= span.high for span in self.spans) and bool(pages or not self.spans)
        require(are_sound, "its spans of settled targets are impossible")
        require(len(self.spans) <= limits.SPANS, "it has too many settled targets")
        require(head.timed or not head.stretches, "its kept targets are impossible")
        self.retention.load(head.with_rounds, head.kept_from, head.stretches)
        self.amendable_from = self.fingerprints.count if head.amendable_from is None else head.amendable_from
        if pages:
            self._highest = max([self.fingerprints.highest(), *[span.high for span in self.spans]])
            self._is_any_settled = True
        if head.timed and self.retention.lacks_times():
            self._find_times()

    def _find_times(self) -> None:
        """Tell the retention when its targets are. It was stored under a `keep` that only counted them."""
        retention = self.retention
        journals = [track.journal for track in self._tracks.values()]
        if retention.settled - retention.kept_from <= retention.keep.least_timed:  # All stay, so unpack nothing.
            rounds = sum([journal.count_from(retention.kept_from) for journal in journals])
            retention.assume_times(self.fingerprints.highest_lately() or 0, rounds)
            return
        kept: dict[int, tuple[int, int]] = {}
        for page in [page for journal in journals for page in journal.pages]:
            for round_ in page.read(with_memos=False):
                kept[round_.ordinal] = round_.target, kept.get(round_.ordinal, (0, 0))[1] + 1
        retention.take_times(kept)

    def _will_be_kept(self, waiting: ReceivedOutcome) -> bool:
        """Whether its target would be kept if all the held outcomes were learned now."""
        if not waiting.is_held:
            return self.retention.keep.targets > 0
        ordinal = self.retention.settled + list(self.held).index(waiting.target)
        return ordinal >= self._kept_from_once_released()

    def _kept_from_once_released(self) -> int:
        """The held outcomes came first, and will push kept targets out. No result may depend on whether they wait."""
        if not self.held:
            return self.retention.kept_from
        retention = self.retention.copy()
        for target in self.held:
            rounds = len([track for track in self._tracks.values() if target in track.rounds])
            retention.add(target, rounds, timed=retention.counts_time())
        return retention.kept_from

    def _is_open(self, target: int) -> bool:
        for track in self._tracks.values():  # noqa: SIM110 - compiled, a loop is quicker than `any`
            if track.round_at(target) is not None:
                return True
        return False

    def _first_place(self, target: int, unpacked: Unpacked | None) -> Place | None:
        for track in self._tracks.values():
            place = track.journal.find(target, unpacked)
            if place is not None:
                return place
        return None

    def _find_in_spans(self, target: int) -> Known:
        for span in self.spans:
            if span.covers(target):
                known = Known("forgotten")
                known.is_presumed = not span.is_exact()
                return known
        return _UNSEEN


def _fingerprint(value: Value | None, has_round: bool) -> float:
    return VACANT if value is None and not has_round else fingerprint_of(value)
