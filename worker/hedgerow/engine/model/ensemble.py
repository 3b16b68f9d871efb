"""A rule's learner together with the names of its experts.

The rules know an expert only by its row. An ensemble gives out the rows, as experts join and leave. It also knows whom
to wait for in the next round. A round's first life and its relearning both go through the methods here.
"""

import hashlib
from typing import Final, final

import msgspec
from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.model import bench
from hedgerow.engine.model.errors import ErrorSums
from hedgerow.engine.model.forecasts import Forecasts
from hedgerow.engine.model.publication import Publication
from hedgerow.engine.model.rhythms import Rhythms
from hedgerow.engine.model.roster import NOBODY, roster_of, sorted_roster
from hedgerow.engine.model.round import Round
from hedgerow.engine.records import BenchScores, LearnerRecord, SnapshotRecord
from hedgerow.events import limits
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.learner import Learner
from hedgerow.rules.method import Method

EXPECTED_FOR_ROUNDS: Final = 3  # An expert who misses this many due rounds in a row is no longer waited for.


@final
@mypyc_attr(acyclic=True)
class Ensemble:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.experts = NOBODY  # In the order of the learner's rows.
        self.expected = NOBODY  # The experts who reported in one of the last three settled rounds they were due in.
        self.missed: dict[str, int] | None = None  # For those of them who missed the last, how many in a row.
        self.rhythms: Rhythms | None = None
        self.bench: BenchScores | None = None  # How the excluded experts have done.
        self.errors = ErrorSums()

    def is_due(self, expert: str, target: int) -> bool:
        """False where the expert's own rhythm skips this target."""
        return self.rhythms is None or self.rhythms.is_due(expert, target)

    def predict(self, round_: Round, panel: Panel, is_complete: bool) -> Publication:
        """Combine a round's forecasts, of which it needs at least one. Neither the round nor the learner changes.

        `panel` is scratch space.
        """
        forecasts = round_.forecasts
        learner = self.learner
        experts = self.experts
        if not forecasts.seat(experts, panel):
            # Only an outcome changes a learner, so until then newcomers join a copy of it.
            newcomers = forecasts.newcomers(experts)
            learner = learner.copy()
            learner.welcome(newcomers, experts.names)
            experts = experts.followed_by(newcomers)
            forecasts.seat(experts, panel)
        if learner.method.is_random:
            panel.draw = _draw(learner.method.settings.seed, round_)
        panel.is_exact = round_.is_exact()
        panel.target = float(round_.target)
        return Publication.of(learner.predict(panel), forecasts, experts, panel, is_complete)

    def learn(self, round_: Round, panel: Panel) -> bool:
        """Score a settled round, and learn from it. Returns whether the rule doubted the outcome."""
        value = round_.outcome
        if value is None:
            return False
        forecasts = round_.forecasts
        if not round_.is_void and forecasts.reported:  # Otherwise only excluded experts have reported.
            self._note_who_reported(round_.target, forecasts)
        memo = round_.memo
        if memo is None or round_.publication is None or not forecasts.can_score(value):
            return False
        published = round_.publication.memo
        if round_.revisions and not isinstance(value, str):
            self._note_error(round_, published, value)
        outcome = float(forecasts.classes.find(value)) if isinstance(value, str) else value
        are_all_known = forecasts.seat(self.experts, panel)
        if round_.is_void:
            if round_.revisions:  # Readers saw it, so it is scored.
                forecasts.seat_strangers(self.experts, panel)
                self.learner.score(panel, published, None, outcome)
            return False
        if not are_all_known:
            self._welcome(forecasts)
            forecasts.seat(self.experts, panel)
        panel.target = float(round_.target)
        scored = memo if memo.is_score_only else published
        self.learner.score(panel, scored, memo, outcome)
        is_doubted = self.learner.learn(panel, memo, outcome)
        if round_.excluded is not None:
            tuning = self.learner.method.tuning
            our_loss = tuning.loss.total(scored.value, 0, forecasts.width, outcome)
            rounds = self.learner.published_ledger().rounds
            self.bench = bench.scored(self.bench or {}, round_.excluded, value, our_loss, rounds, tuning)
        return is_doubted

    def retire(self, names: set[str]) -> None:
        """Drop these experts, and wait for them no more."""
        if not names.isdisjoint(self.experts.names):
            self._dismiss(names)
        self.expected = sorted_roster(set(self.expected.names) - names)
        if self.rhythms is not None:
            self.rhythms.forget(names)
        if self.bench is not None:
            self.bench = {name: scores for name, scores in self.bench.items() if name not in names}

    def to_snapshot(self) -> SnapshotRecord:
        return SnapshotRecord(
            self.learner.save(),
            self.experts.names,
            self.expected_names(),
            self.missed,
            self.bench,
            self.errors.to_fields(),
            None if self.rhythms is None else self.rhythms.to_record(),
            tuple(self.learner.calendar.save_pages()),
        )

    def expected_names(self) -> tuple[str, ...] | None:
        """The expected experts as a record has them: None where they are just the learner's."""
        return None if self.expected.names == self.experts.names else self.expected.names

    @staticmethod
    def from_snapshot(record: SnapshotRecord | LearnerRecord, method: Method) -> "Ensemble":
        """Raises `ValueError` if the method cannot have made this state.

        A learner's record lacks the pages of its calendar. That is enough for a report, and a track loads them itself.
        """
        ensemble = Ensemble(method.load(record.state, len(record.experts)))
        if isinstance(record, SnapshotRecord):
            ensemble.learner.calendar.load_pages(list(record.hours), len(record.experts))
        ensemble.experts = roster_of(record.experts)
        ensemble.expected = ensemble.experts if record.expected is None else roster_of(record.expected)
        ensemble.missed = record.missed
        ensemble.bench = record.bench
        if record.errors is not None:
            ensemble.errors.load(record.errors)
        if record.rhythms is not None:
            ensemble.rhythms = Rhythms.from_record(record.rhythms)
        return ensemble

    def _note_error(self, round_: Round, published: Memo, outcome: float) -> None:
        """Of quantiles, only the median is a forecast of the outcome itself."""
        override = round_.override
        if override is not None and override.value is not None:
            self.errors.add(override.value - outcome)
        elif len(published.value) == 1:
            self.errors.add(published.value[0] - outcome)
        else:
            levels = self.learner.method.settings.quantiles
            if 0.5 in levels:
                self.errors.add(published.value[levels.index(0.5)] - outcome)

    def _note_who_reported(self, target: int, forecasts: Forecasts) -> None:
        if self.rhythms is not None:
            self.rhythms.note_reports(target, forecasts)
        if forecasts.reported == self.expected.size and forecasts.has_heard_from(self.expected):
            self.missed = None
            return
        missed: dict[str, int] = {}
        present: i64 = 0
        for place in range(self.expected.size):
            if forecasts.has_reported(self.expected.place_in(forecasts.experts, place)):
                present += 1
                continue
            name = self.expected.names[place]
            if self.rhythms is None:
                self.rhythms = Rhythms()
            self.rhythms.note_absence(name, target)
            rounds = 0 if self.missed is None else self.missed.get(name, 0)
            if self.rhythms.is_due(name, target):
                rounds += 1
            if rounds < EXPECTED_FOR_ROUNDS:
                missed[name] = rounds
        self.missed = missed or None
        if present < forecasts.reported or present + len(missed) < self.expected.size:
            self.expected = sorted_roster({*forecasts.reporters(), *missed})

    def _welcome(self, forecasts: Forecasts) -> None:
        newcomers = forecasts.newcomers(self.experts)
        excess: i64 = self.experts.size + len(newcomers) - limits.EXPERTS
        if excess > 0:
            self._dismiss(self._longest_silent(excess, forecasts))
        self.learner.welcome(newcomers, self.experts.names)
        self.experts = self.experts.followed_by(newcomers)

    def _longest_silent(self, count: i64, forecasts: Forecasts) -> set[str]:
        """So many experts who can make way for newcomers. None of them is awake in this round."""
        names = self.experts.names
        awake = set(forecasts.newcomers(NOBODY))
        last_awake = self.learner.ledger.last_awake
        by_silence = sorted([(name in awake, last_awake[row], row) for row, name in enumerate(names)])
        return {names[row] for _, _, row in by_silence[:count]}

    def _dismiss(self, leaving: set[str]) -> None:
        names = self.experts.names
        self.learner.retain([row for row, name in enumerate(names) if name not in leaving])
        self.experts = roster_of(tuple([name for name in names if name not in leaving]))


def _draw(seed: int | None, round_: Round) -> float:
    """A random number in [0, 1) that depends only on the round. So it is the same after a crash, and in a backtest."""
    name = msgspec.json.encode([seed or 0, round_.stream, round_.horizon, round_.target])
    return (int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) >> 11) / 2**53
