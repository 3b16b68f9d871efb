"""A round: the forecasts for one target at one horizon, the prediction made from them, and in the end the outcome."""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.lookup.index import IndexPage
from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.leads import band_of
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.publication import Override, Publication
from hedgerow.engine.model.roster import NOBODY, Roster, roster_of
from hedgerow.engine.model.shapes import Value
from hedgerow.engine.policy.plan import Plan
from hedgerow.engine.records import Key, OverrideRecord, Parts, RoundRecord
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored, require
from hedgerow.engine.stored.packing import Unpacker
from hedgerow.events.targets import spell_time, spell_timestamp
from hedgerow.events.types import Overridden, Prediction
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.method import Method

PARTS: Final = "parts"  # The expert whose forecast a total or a period makes from its parts.
BEFORE_JOURNAL: Final = -1  # The position of a prediction that was made before its track had a journal.

# Rough sizes in a record.
NAME_BYTES: Final = 16
_FORECAST_BYTES: Final = 24  # One number, with its share of the last prediction.

_OPEN: Final = -1


@final
@mypyc_attr(acyclic=True)
class Round(Stored):
    """An open round has a record of its own. Once settled it is detached, and packed into a page of the journal."""

    def __init__(self, stream: str, horizon: str, target: int, forecasts: Forecasts) -> None:
        super().__init__(stream)
        self.horizon = horizon
        self.target = target
        self.label: str | int | None = None  # The horizon as the first advice spelled it: 1 or "1".
        self.serial: i64 = 0  # Orders a stream's rounds by when they opened.
        self.listed_in: IndexPage | None = None  # None while the stream's head lists it.

        # The advice.
        self.forecasts = forecasts
        self.excluded: Forecasts | None = None  # What excluded experts have sent. The rule never sees it.
        self.lacks = NOBODY  # The experts who count as missing from it. Only `Stream.note_lack` changes this.
        self.parts: Parts | None = None  # In a derived stream, once all its parts are predicted.
        self.opened_at = 0  # The timestamp of the first advice.
        self.advised_at = 0  # That of the latest event that changed `forecasts`.
        self.heard_at = 0  # Under `expire`, the stream's clock at the last advice.
        self.deadline: int | None = None  # Set once some advice has come in time. A backfill never sets it.
        self.is_declared_complete = False  # Some advice said that no more will follow.
        self.refreshed_by: int | None = None  # Under `refresh`, the target whose outcome opened this round.
        self.is_void = False  # That outcome is withdrawn, so this round is scored but teaches nothing.

        # The prediction.
        self.is_unpublished = False  # The round has advice that no prediction has used yet.
        self.revisions: i64 = 0  # How many predictions have been published.
        self.publication: Publication | None = None  # The last prediction, as readers saw it.
        self.memo: Memo | None = None  # What the rule needs to learn from it. Relearning may replace this.
        self.predicted_position: i64 = BEFORE_JOURNAL  # The journal's position when it was made.
        self.turn: i64 = 0  # Among the rounds of one target, the one predicted last has the highest.
        self.override: Override | None = None
        self.lead = 0  # With no horizon, its lead at the last prediction. 0 where that is unknown. See `leads`.
        self.earlier_bands: i64 = 0  # A bit for each band of leads in which it was predicted before.

        # The outcome.
        self.ordinal = _OPEN  # How many targets with rounds the stream had settled before this one.
        self.outcome: Value | None = None  # None while the round is open, or the outcome is withdrawn.
        self.valued_at = 0  # The timestamp of the outcome's latest value.
        self.is_corrected = False
        self.replaced: float | None = None  # See `Known.replaced`.
        self.is_doubted = False  # The rule took the outcome for a false reading.
        self.keeps_memo = False  # The journal stores the memo, since relearning cannot make it again.

    def is_open(self) -> bool:
        return self.ordinal == _OPEN

    # Advice.

    def add(self, submission: Submission) -> None:
        """Take in forecasts that `Forecasts.match` has lined up."""
        self.forecasts.merge(submission)
        self.changed()

    def absorb(self, submission: Submission) -> None:
        """Take in forecasts from another round, unless they do not fit."""
        self.forecasts.absorb(submission)
        self.changed()

    def tables(self) -> list[Forecasts]:
        """The forecasts that count, and then any of excluded experts. No expert has reported in both."""
        return [self.forecasts] if self.excluded is None else [self.forecasts, self.excluded]

    def left_out(self, excluded: frozenset[str]) -> frozenset[str]:
        """Whose advice this round leaves out, given who is excluded now.

        The two differ if the round froze before a command. Advice that was sent in time may still come after that.
        """
        if not excluded and self.excluded is None:
            return excluded
        for name in excluded:
            if self.forecasts.has_reported(self.forecasts.experts.find(name)):
                excluded = excluded - {name}
        if self.excluded is not None:
            for name in self.excluded.reporters():
                if name not in excluded:
                    excluded = excluded | {name}
        return excluded

    def has_only_excluded(self) -> bool:
        """Whether no advice has counted yet. Were the excluded experts asleep, the round would not be open."""
        return self.excluded is not None and not self.forecasts.reported and self.publication is None

    def begin_again(self, timestamp: int) -> None:
        """Take the terms from the first advice that counts, and not from what excluded experts sent before it."""
        self.opened_at = self.advised_at = timestamp
        self.deadline = None

    def set_parts(self, parts: Parts | None) -> None:
        self.parts = parts
        self.changed()

    def has_only_parts(self) -> bool:
        """Whether it is a derived round with no forecast but that of its parts."""
        if self.parts is None or self.forecasts.awake != 1:
            return False
        return self.forecasts.has_forecast_from(PARTS)

    def is_exact(self) -> bool:
        """Whether its value is its parts' sum or mean, which no rule may change."""
        return self.parts is not None and self.parts.is_exact and self.has_only_parts()

    def is_news_from_excluded(self, submission: Submission) -> bool:
        return self.excluded is None or self.excluded.match(submission)

    def add_excluded(self, submission: Submission) -> None:
        if self.excluded is None:
            self.excluded = Forecasts(NOBODY, submission.width, submission.classes)
        self.excluded.absorb(submission)
        self.changed()

    def rearrange(self, excluded: frozenset[str], timestamp: int) -> bool:
        """Move forecasts between the two tables, now that these experts are excluded.

        Returns whether a forecast moved, and not only nulls. The round must then be predicted again.
        """
        leaving = [name for name in self.forecasts.reporters() if name in excluded]
        returning = (
            [] if self.excluded is None else [name for name in self.excluded.reporters() if name not in excluded]
        )
        moving = leaving + returning
        has_forecast_moved = any(table.has_forecast_from(name) for table in self.tables() for name in moving)
        if leaving:
            self.add_excluded(self.forecasts.remove(leaving))
        if self.excluded is not None and returning:
            self.absorb(self.excluded.remove(returning))
        if not has_forecast_moved:
            return False
        self.advised_at = max(self.advised_at, timestamp)
        self.set_memo(None)
        return True

    def note_terms(self, deadline: int | None, timestamp: int, is_last: bool) -> None:
        """Take note of when some advice was sent, and whether it said that it is the last."""
        if self.deadline is None and deadline is not None and timestamp <= deadline:
            self.deadline = deadline
        self.advised_at = max(self.advised_at, timestamp)
        self.is_declared_complete |= is_last
        self.changed()

    def note_refresh(self, settled_target: int, deadline: int | None, is_void: bool) -> None:
        """Mark a round that `refresh` has just opened. It has all its advice."""
        self.refreshed_by = settled_target
        self.advised_at = self.opened_at
        self.deadline = deadline
        self.is_declared_complete = True
        self.set_void(is_void)

    def set_lacks(self, experts: Roster) -> None:
        self.lacks = experts
        self.changed()

    def hear(self, clock: int) -> None:
        self.heard_at = clock
        self.changed()

    # Predictions.

    def postpone(self) -> None:
        """Mark the last prediction as out of date. It will be replaced before any outcome can score it."""
        if not self.is_unpublished:
            self.is_unpublished = True
            self.memo = None
            self.changed()

    def clear_unpublished(self) -> None:
        self.is_unpublished = False
        self.changed()

    def set_prediction(self, publication: Publication, position: i64) -> None:
        self.publication = publication
        self.memo = publication.memo
        self.predicted_position = position
        self.changed()

    def restate(self, missing: Roster, is_complete: bool) -> bool:
        """Say anew whom the last prediction lacked, now that others are excluded. Returns whether that differs."""
        publication = self.publication
        if publication is None or not self.forecasts.awake or missing.names == publication.missing.names:
            return False
        publication.missing = missing
        publication.is_complete = is_complete
        self.changed()
        return True

    def set_override(self, override: Override) -> None:
        self.override = override
        self.changed()

    def overridden_with(self) -> tuple[float, str] | None:
        """The value and the reason of the override that is in force, if one is."""
        override = self.override
        return None if override is None or override.value is None else (override.value, override.reason)

    def set_lead(self, lead: int, timed: bool) -> None:
        """Take note of the lead at which it is being predicted."""
        if self.lead and lead != self.lead:
            self.earlier_bands |= i64(1) << band_of(self.lead, timed)
        self.lead = lead
        self.changed()

    def set_turn(self, turn: i64) -> None:
        self.turn = turn
        self.changed()

    def count_revision(self) -> None:
        self.revisions += 1
        self.changed()

    def follow_revisions(self, revisions: i64) -> None:
        """Take the place of a round that has published so many revisions.

        If that is more than this one has, it must be published again: no revision may appear twice, and the prediction
        that is scored must be the last that readers saw.
        """
        if revisions > self.revisions:
            self.revisions = revisions
            self.postpone()

    def set_memo(self, memo: Memo | None) -> None:
        """Change what will be learned from. What was published stays as it is."""
        self.memo = memo
        self.changed()

    def forget_position(self) -> None:
        self.predicted_position = BEFORE_JOURNAL
        self.changed()

    def set_aside(self) -> list[str] | None:
        """The experts whose forecasts the last prediction left out as absurd, or None if there are none."""
        return None if self.publication is None else self.publication.set_aside(self.forecasts.experts)

    def to_prediction(self, plan: Plan, timed: bool) -> Prediction:
        """The last prediction, as the event that users read. The round must have a publication."""
        publication = self.publication
        assert publication is not None
        memo = publication.memo
        experts = self.forecasts.experts
        value = plan.shape.spell(memo.value, publication.classes, publication.binary)
        issued = publication.timestamp if publication.is_issued else None
        overridden = None
        override = self.override
        if override is not None:
            issued = None if issued is None else max(issued, override.timestamp)
            if override.value is not None:
                overridden = Overridden(override.reason, memo.value[0])
                value = override.value
        return Prediction(
            self.stream,
            spell_time(self.target) if timed else self.target,
            max(self.revisions - 1, 0),
            value,
            publication.weights_by_name(experts),
            publication.bias,
            publication.is_complete,
            self.label,
            publication.set_aside(experts),
            None if memo.intervals is None else dict(zip(plan.coverages, memo.bounds(), strict=True)),
            None if memo.thresholds is None else dict(zip(plan.thresholds, memo.chances(), strict=False)) or None,
            None if issued is None else spell_timestamp(issued),
            list(publication.missing.names) if publication.missing.size else None,
            overridden,
            self._moved_parts(value) if self.parts is not None and isinstance(value, float) else None,
        )

    def parts_by_name(self, value: float) -> dict[str, float] | None:
        """A total's parts, moved so that they add up to this value, or a period's steps as they were predicted."""
        parts = self.parts
        if parts is None or parts.names:
            return self._moved_parts(value)
        steps = zip(parts.offsets, parts.values, strict=False)
        return {spell_time(self.target + offset): each for offset, each in steps}

    def _moved_parts(self, value: float) -> dict[str, float] | None:
        parts = self.parts
        if parts is None or not parts.names:
            return None
        gap = value - math.fsum(parts.values)
        moved = zip(parts.names, parts.values, parts.shares, strict=False)
        return {name: each + share * gap for name, each, share in moved}

    # Outcomes.

    def settle(self, outcome: ReceivedOutcome, ordinal: int) -> None:
        self.ordinal = ordinal
        self.take_value(outcome, outcome.value)

    def take_value(self, outcome: ReceivedOutcome, value: Value | None) -> None:
        """Take an outcome, whose value the round's own policy reads as `value`."""
        self.outcome = value
        self.valued_at = outcome.valued_at
        self.is_corrected = outcome.is_corrected
        self.replaced = outcome.replaced

    def renew(self, valued_at: int) -> None:
        self.valued_at = valued_at

    def set_void(self, is_void: bool) -> None:
        self.is_void = is_void
        self.changed()

    # Changes of policy.

    def score_only(self, method: Method, clip: bool = False) -> None:
        """Have the published prediction scored, but not learned from, since the learner that made it is gone.

        Pass `clip` where the loss has changed: the new one may be infinite or undefined at that prediction.
        """
        if self.memo is not None and self.publication is not None:
            published = self.memo if self.memo.is_score_only else self.publication.memo
            self.memo = method.score_only(published.value, clip) if self.forecasts.awake else None
        self.changed()

    def replace_publication(self, publication: Publication | None) -> None:
        self.publication = publication
        self.changed()

    def empty(self, width: i64) -> None:
        """Forget all advice and predictions. The count of revisions stays, so that none is used twice."""
        self.forecasts = Forecasts(NOBODY, width, NOBODY)
        self.is_declared_complete = False
        self.memo = None
        self.publication = None
        self.override = None
        self.excluded = None
        self.parts = None
        self.changed()

    # The record of an open round.

    def estimated_bytes(self) -> i64:
        rows: i64 = self.forecasts.experts.size + (0 if self.parts is None else len(self.parts.values))
        return SMALL_RECORD_BYTES + rows * (NAME_BYTES + self.forecasts.width * _FORECAST_BYTES)

    def key(self) -> Key:
        return records.ROUND, self.stream, self.target, self.horizon

    def to_record(self) -> RoundRecord:
        publication = self.publication
        classes = self.forecasts.classes.names
        override = self.override
        return RoundRecord(
            self.stream,
            self.target,
            self.horizon,
            self.label,
            self.serial,
            self.opened_at,
            self.deadline,
            self.is_declared_complete,
            self.is_unpublished,
            self.revisions,
            self.forecasts.experts.names,
            classes,
            self.forecasts.binary,
            self.forecasts.save(),
            b"" if self.memo is None else self.memo.save(),
            self.heard_at,
            b"" if publication is None else publication.save(),
            None if publication is None or publication.classes.names == classes else publication.classes.names,
            self.predicted_position,
            self.refreshed_by,
            self.is_void,
            self.turn,
            self.advised_at,
            () if publication is None else publication.missing.names,
            None if override is None else OverrideRecord(override.value, override.reason, override.timestamp),
            None if self.excluded is None else self.excluded.to_record(),
            self.lacks.names,
            self.parts,
            self.lead,
            self.earlier_bands,
        )

    @staticmethod
    def from_record(record: RoundRecord, stream: str, method: Method) -> "Round":
        """Raises `ValueError` if the record is impossible under the method that made it."""
        require(record.horizon == horizon_of(record.label), "a round has two horizons")
        classes = roster_of(record.classes)
        forecasts = Forecasts.load(roster_of(record.experts), classes, record.binary, record.forecasts, method)

        round_ = Round(stream, record.horizon, record.target, forecasts)
        round_.label = record.label
        round_.serial = record.serial
        round_.opened_at = record.timestamp
        round_.advised_at = record.timestamp if record.advised_at is None else record.advised_at
        round_.heard_at = record.heard_at
        round_.deadline = record.deadline
        round_.is_declared_complete = record.declared
        round_.is_unpublished = record.unpublished
        round_.revisions = record.revisions
        round_.turn = record.turn
        round_.lead = record.lead
        round_.earlier_bands = record.earlier_bands
        round_.predicted_position = record.predicted_position
        round_.refreshed_by = record.refreshed_by
        round_.is_void = record.is_void
        round_.lacks = roster_of(record.lacks)
        round_.parts = record.parts
        if record.override is not None:
            round_.override = Override(record.override.value, record.override.reason, record.override.timestamp)
        if record.excluded is not None:
            round_.excluded = Forecasts.from_record(record.excluded, method)
        if forecasts.awake and not round_.is_unpublished:
            round_.memo = method.load_memo(record.memo, forecasts.width)
        if record.publication:
            shown = classes if record.published_classes is None else roster_of(record.published_classes)
            round_.publication = Publication.read(Unpacker(record.publication), shown.size or method.width, shown, 0)
            round_.publication.missing = roster_of(record.missing)
        elif round_.memo is not None:  # The memo has all that was published, apart from the weights.
            round_.publication = Publication(round_.memo, vec[float](), classes, forecasts.binary, record.declared)
        round_.check_publication(method)
        return round_

    def check_publication(self, method: Method) -> None:
        """Raise `ValueError` unless the stored prediction can be shown and scored."""
        require(self.override is None or method.settings.shape == "number", "only numbers can be overridden")
        publication = self.publication
        if publication is None:
            return
        problem = "a prediction is impossible"
        published = publication.memo
        require(len(publication.weights) <= self.forecasts.rows, problem)
        require(not publication.binary or publication.classes.size == 2, problem)
        require(len(published.bounds()) in (0, len(method.settings.intervals)), problem)
        require(len(published.chances()) in (0, len(method.settings.thresholds)), problem)
        will_be_learned = self.forecasts.awake > 0 and not self.is_unpublished and not self.is_score_only()
        if will_be_learned:
            require(len(published.value) == self.forecasts.width and method.is_possible(published), problem)

    def is_score_only(self) -> bool:
        return self.memo is not None and self.memo.is_score_only


def horizon_of(label: str | int | None) -> str:
    """The name of the horizon that advice gave. 1 and "1" are the same horizon, and none at all is ""."""
    return "" if label is None else str(label)
