"""A track: all that a stream has for one horizon. Each horizon learns by itself."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.journal.journal import Journal, Place
from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.lookup.answers import LearnerReport
from hedgerow.engine.lookup.summary import LearnerSummary
from hedgerow.engine.model import leads
from hedgerow.engine.model.ensemble import EXPECTED_FOR_ROUNDS, Ensemble
from hedgerow.engine.model.errors import ErrorSums
from hedgerow.engine.model.hours import HoursPage
from hedgerow.engine.model.roster import NOBODY, Roster, roster_of
from hedgerow.engine.model.round import NAME_BYTES, PARTS, Round
from hedgerow.engine.policy.plan import Plan
from hedgerow.engine.records import HoursRecord, JournalRecord, Key, LearnerRecord
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored, require
from hedgerow.events import limits
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.method import Method, method_of

NO_NAMES: Final[frozenset[str]] = frozenset()
_EXPERT_BYTES: Final = 100  # Roughly what a learner stores about one expert.


@final
@mypyc_attr(acyclic=True)
class Track(Stored):
    """One horizon's learner, open rounds and journal.

    A correction only edits the journal, which leaves the learner out of date. `current` is the one way to the learner,
    and relearns first if it must. So a batch of corrections costs one relearning, and nothing can use stale weights.
    Only `summary` and `to_record` look at the learner as it stands, and neither predicts or learns.
    """

    def __init__(self, stream: str, horizon: str, plan: Plan, ensemble: Ensemble) -> None:
        super().__init__(stream)
        self.horizon = horizon  # "" for advice that gives none.
        self.plan = plan
        self.excluded = NO_NAMES  # The exclusions that its open rounds have been brought in line with.
        self.returning: dict[str, int] | None = None  # See `_follow_returning`.
        self.scored_at: int | None = None  # The timestamp of the last outcome.
        self.highest_settled: int | None = None  # Of the targets. With it, a history says what each prediction knew.
        self.journal = Journal(stream, horizon)
        self.rounds: dict[int, Round] = {}  # The open rounds by target, oldest first.
        self._newest: Round | None = None  # Most advice is for this round, and it is quicker to reach.
        self._ensemble = ensemble
        self.hours: list[HoursPage] = []
        self.is_lead = horizon.startswith(leads.LEAD)  # It serves one band of a rolling curve's leads.
        self.revised: dict[int, int] | None = None  # See `leads.count_revisions`.

    def current(self) -> Ensemble:
        """The learner in its `Ensemble`, with every correction learned. Only the track's own methods may change it."""
        if self.journal.is_stale():
            relearned = self.journal.relearn(self, self.rounds)
            relearned.learner.method = self._ensemble.learner.method
            self._ensemble = relearned
            self._learner_changed()
        return self._ensemble

    def report(self) -> LearnerReport:
        self.current()
        return self.summary().report()

    def summary(self) -> LearnerSummary:
        """How the learner stood when it last learned. This never relearns, so monitoring changes nothing."""
        return LearnerSummary(
            self.stream, self.horizon, self._ensemble, self.plan, self.excluded, self.returning, self.rounds
        )

    def stored_method(self) -> Method:
        """The settings that the learner has learned under. They differ from the plan's only just after loading."""
        return self._ensemble.learner.method

    # Open rounds. The stream adds and removes them, since it counts and lists them too.

    def round_at(self, target: int) -> Round | None:
        if self._newest is not None and self._newest.target == target:
            return self._newest
        return self.rounds.get(target) if self.rounds else None

    def add_round(self, round_: Round) -> None:
        self.rounds[round_.target] = self._newest = round_

    def remove_round(self, round_: Round) -> None:
        del self.rounds[round_.target]
        if round_ is self._newest:
            self._newest = None

    def is_complete(self, round_: Round) -> bool:
        """Whether a round need wait for no further advice."""
        expected = self._expected()
        if round_.is_declared_complete or (expected.size > 0 and round_.forecasts.has_heard_from(expected)):
            return True
        if self._has_only_parts(round_):
            return True
        if not self.excluded and self._ensemble.rhythms is None:
            return False
        for name in expected.names:
            if self._is_missing(name, round_):
                return False
        return any(round_.forecasts.has_heard(name) for name in expected.names)

    def missing(self, round_: Round) -> Roster:
        """The experts who are expected, due and not excluded, and who have not reported in this round."""
        expected = self._expected()
        if self.is_lead or round_.forecasts.has_heard_from(expected) or self._has_only_parts(round_):
            return NOBODY
        absent = [name for name in expected.names if self._is_missing(name, round_)]
        return roster_of(tuple(absent)) if absent else NOBODY

    def predict(
        self,
        round_: Round,
        panel: Panel,
        is_complete: bool,
        missing: Roster,
        is_issued: bool,
        stand_in: Ensemble | None,
    ) -> None:
        """Give a round that has a forecast its new prediction. `is_issued` says that its timestamps are true.

        If another learner stands in, readers see that one's prediction, and this track still learns from its own.
        """
        own = self.current().predict(round_, panel, is_complete)
        publication = own if stand_in is None else stand_in.predict(round_, panel, is_complete)
        publication.missing = missing
        publication.timestamp = round_.advised_at
        publication.is_issued = is_issued
        publication.ahead = None if self.highest_settled is None else round_.target - self.highest_settled
        round_.set_prediction(publication, self.journal.position)
        round_.set_memo(own.memo)

    def _is_missing(self, name: str, round_: Round) -> bool:
        if round_.forecasts.has_heard(name) or name in self.excluded:
            return False
        return self._ensemble.is_due(name, round_.target)

    def _has_only_parts(self, round_: Round) -> bool:
        """Whether it is a round of a derived stream with no experts of its own, whomever a wide policy may name."""
        return round_.has_only_parts() and self.current().expected.names in ((), (PARTS,))

    def _expected(self) -> Roster:
        usual = self.current().expected  # A withdrawal may have changed who that is.
        return self.plan.expected if self.plan.expected.size else usual

    def is_rolling(self, band: i64) -> bool:
        """Whether its predictions in this band of leads have lately all been revised at a shorter lead."""
        return self.revised is not None and self.revised.get(band, 0) >= leads.ROLLING

    def count_revisions(self, round_: Round, timed: bool) -> None:
        """Take note of the leads at which a round that was just settled had been predicted."""
        if round_.lead and (round_.earlier_bands or self.revised is not None):
            revised = self.revised or {}
            leads.count_revisions(revised, round_.earlier_bands, leads.band_of(round_.lead, timed))
            self.revised = revised or None
            self.changed()

    # Learning.

    def learn(self, round_: Round, timestamp: int, panel: Panel) -> i64:
        """Learn from a round that was just settled, and keep it. Returns how many experts made way for newcomers."""
        ensemble = self.current()
        experts = ensemble.experts
        self.scored_at = timestamp
        if self.highest_settled is None or round_.target > self.highest_settled:
            self.highest_settled = round_.target
        if self.plan.keeps_rounds:
            self.journal.make_room(self, ensemble, round_)
        round_.is_doubted = ensemble.learn(round_, panel)
        self._learner_changed()
        if self.plan.keeps_rounds:
            self.journal.append(round_)
        if self.returning is not None:
            self._follow_returning(self.returning, round_)
        return 0 if ensemble.experts is experts else _count_missing(experts, ensemble.experts)

    def _follow_returning(self, returning: dict[str, int], round_: Round) -> None:
        """Count the rounds that experts miss after their exclusion ends. Only those can make them silent."""
        still_awaited: dict[str, int] = {}
        for name, missed in returning.items():
            was_benched = round_.excluded is not None and round_.excluded.has_heard(name)
            if not was_benched and self._ensemble.is_due(name, round_.target):
                missed += 1
            if missed < EXPECTED_FOR_ROUNDS and not round_.forecasts.has_heard(name):
                still_awaited[name] = missed
        self.returning = still_awaited or None

    def renew(self, place: Place, valued_at: int) -> None:
        """Give a kept round's outcome a later timestamp. Nothing need be relearned."""
        place.round.renew(valued_at)
        place.page.rewrite(place.rounds)

    def correct(self, place: Place) -> None:
        """Store a kept round that has been changed. The learner catches up when it is next needed."""
        self.journal.correct(place)
        self.changed()

    # Whatever else is done to the learner is noted in the journal too, so that relearning can repeat it.

    def retire(self, experts: set[str]) -> None:
        ensemble = self.current()
        ensemble.retire(experts)
        self.journal.note_retirement(self, ensemble, experts)
        self._learner_changed()

    def start_afresh(self) -> None:
        """Forget all that was learned, and go on under the plan's settings. The same experts are still expected."""
        ensemble = self.current()
        ensemble.experts = NOBODY
        ensemble.bench = None
        ensemble.errors = ErrorSums()
        ensemble.learner = self.plan.method.start()
        self.journal.note_fresh_start(self, ensemble)
        self._learner_changed()

    def take_after(self, model: Ensemble) -> None:
        """Give a learner that has learned nothing the weights of another."""
        ensemble = self.current()
        ensemble.learner.take_after(model.learner, model.experts.names)
        ensemble.experts = model.experts
        self.journal.note_fresh_start(self, ensemble)
        self._learner_changed()

    def carry_over(self) -> None:
        """Go on under the plan's settings with what was learned, which must mean the same under them."""
        ensemble = self.current()
        ensemble.learner = self.plan.method.adopt(ensemble.learner)
        self._learner_changed()

    def follow_plan(self) -> bool:
        """Take up the plan's prior, after loading. Returns whether the prior has changed.

        If other settings have changed too, call `carry_over` or `start_afresh` first.
        """
        method = self.plan.method
        is_unchanged = self.journal.suits(method.description, self.plan.keeps_rounds)
        ensemble = self._ensemble if is_unchanged else self.current()  # A mere restart need not relearn.
        if ensemble.learner.method.signature != method.signature:
            self.changed()
        ensemble.learner.method = method
        has_new_prior = ensemble.experts.size > 0 and ensemble.learner.follow_prior(ensemble.experts.names)
        if has_new_prior:
            self.changed()
        if self.plan.keeps_rounds:
            self.journal.note_settings(self, ensemble)
        return has_new_prior

    def let_go(self, kept_from: int) -> list[JournalPage]:
        """Drop the pages of the journal that are no longer needed, and return them. Their rounds are then final."""
        if self.journal.is_stale() and self.journal.has_rounds_below(kept_from):
            self.current()  # Relearning may need the pages that are about to go.
        if self.plan.keeps_rounds or not self.journal.pages:
            return self.journal.let_go(self, kept_from)
        self.current()
        for round_ in self.rounds.values():
            round_.forget_position()
        return self.journal.clear(self)

    def set_excluded(self, experts: frozenset[str]) -> None:
        self.returning = (self.returning or {}) | dict.fromkeys(sorted(self.excluded - experts), 0) or None
        self.excluded = experts
        self.changed()

    def _learner_changed(self) -> None:
        """Have the track's record written, and those pages of the learner's calendar that have changed."""
        self.changed()
        learner = self._ensemble.learner
        calendar = learner.calendar
        pages = calendar.pages()
        while len(self.hours) > pages:
            self.hours.pop().erase()
        for number in range(pages):
            if number == len(self.hours):
                self.hours.append(HoursPage(self.stream, self.horizon, number, learner))
                self.adopt(self.hours[number])
            elif calendar.changed_pages >> number & 1:
                self.hours[number].follow(learner)
        calendar.changed_pages = 0

    def erase(self) -> None:
        for page in self.hours:
            page.erase()
        super().erase()

    # The record.

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + self._ensemble.experts.size * (NAME_BYTES + _EXPERT_BYTES)

    def key(self) -> Key:
        return records.LEARNER, self.stream, self.horizon

    def to_record(self) -> LearnerRecord:
        ensemble = self._ensemble
        pages = self.journal.pages
        return LearnerRecord(
            self.stream,
            self.horizon,
            ensemble.learner.method.signature,
            ensemble.learner.save(),
            ensemble.experts.names,
            ensemble.expected_names(),
            ensemble.missed,
            self.scored_at,
            pages[0].number if pages else 0,
            len(pages),
            self.journal.stale_from,
            ensemble.bench,
            tuple(sorted(self.excluded)) if self.excluded else (),
            self.highest_settled,
            ensemble.errors.to_fields(),
            None if ensemble.rhythms is None else ensemble.rhythms.to_record(),
            self.returning,
            () if self.revised is None else tuple(sorted(self.revised.items())),
        )

    @staticmethod
    def from_record(
        record: LearnerRecord, pages: list[JournalRecord], hours: list[HoursRecord], stream: str, plan: Plan
    ) -> "Track":
        """The learner keeps the settings that it was stored under, until `follow_plan`. Raises `ValueError`."""
        require(len(record.experts) <= limits.EXPERTS, "a learner has too many experts")
        track = Track(stream, record.horizon, plan, Ensemble.from_snapshot(record, method_of(record.signature)))
        track.scored_at = record.scored_at
        track.highest_settled = record.highest_settled
        track.excluded = frozenset(record.excluded) or NO_NAMES
        track.returning = record.returning
        track.revised = dict(record.revised) or None
        track.journal.load(record, pages)
        learner = track._ensemble.learner
        require([page.number for page in hours] == list(range(len(hours))), "a learner lacks some of its hours")
        learner.calendar.load_pages([page.state for page in hours], len(record.experts))
        learner.calendar.changed_pages = 0
        track.hours = [HoursPage(stream, record.horizon, page.number, learner) for page in hours]
        return track


def _count_missing(before: Roster, after: Roster) -> i64:
    return len([name for name in before.names if after.find(name) < 0])
