"""Hands a history's events to the engine, straight from its arrays, and records the predictions. It is compiled."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from hedgerow.engine.engine import Engine
from hedgerow.engine.forecasts import UNNAMED, Submission, class_roster
from hedgerow.engine.leads import REFRESH
from hedgerow.engine.plans import Moment, Plan
from hedgerow.engine.publishing import Publisher, set_aside
from hedgerow.engine.roster import NOBODY, Roster, sorted_roster
from hedgerow.engine.rounds import Round
from hedgerow.engine.shapes import NO_AND_YES, Value, stated
from hedgerow.engine.state import Stream
from hedgerow.events import limits
from hedgerow.events.targets import spell_date
from hedgerow.events.types import RejectedError
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel

EXAMPLES: Final = 5  # Of rejected events, kept to be shown.


@final
@dataclass
class HistoryNames:
    """What the positions in a batch stand for."""

    streams: list[str]
    experts: list[str]
    components: list[str]  # The classes or the quantile levels. Plain numbers have none.
    labels: list[str | int | None]  # Of each learner, its horizon.
    stream_of: list[int]  # Of each learner.
    timed: bool
    dates: bool
    lag_ms: int  # From the time at which the history has an outcome, to that at which it arrives.


@final
class Batch:
    """Some events, in order. Streams, learners, rounds, experts and entries are positions in the history.

    It takes arrays and not vecs, since mypyc never frees a vec that interpreted code passes as an argument.
    """

    def __init__(self, arrays: dict[str, Any]) -> None:
        # Of each event.
        self.stamps = vec[i64](arrays["stamps"])
        self.is_advice = vec[i64](arrays["is_advice"])
        # Of each advice.
        self.learners = vec[i64](arrays["learners"])
        self.rounds = vec[i64](arrays["rounds"])
        self.targets = vec[i64](arrays["targets"])
        self.first_entries = vec[i64](arrays["first_entries"])
        self.sizes = vec[i64](arrays["sizes"])  # How many forecasts it has.
        # Of each forecast.
        self.experts = vec[i64](arrays["experts"])
        self.forecasts = vec[float](arrays["forecasts"])  # A number for each of the history's components.
        # Of each outcome.
        self.releases = vec[i64](arrays["releases"])  # Its position among the history's.
        self.is_revision = vec[i64](arrays["is_revision"])
        self.outcome_streams = vec[i64](arrays["outcome_streams"])
        self.outcome_targets = vec[i64](arrays["outcome_targets"])
        self.outcomes = vec[float](arrays["outcomes"])


@final
class Columns:
    """How the history's columns line up with the forecasts and intervals that one policy has."""

    def __init__(self, plan: Plan, components: list[str], coverages: list[float], thresholds: list[str]) -> None:
        shape: str = plan.policy.shape
        self.plan = plan
        self.components = components
        self.excludes = len(plan.excluded) > 0
        self.is_one_number = shape in ("number", "vote")
        self.by_class = shape == "classes" and len(components) > 0
        self.binary = shape == "classes" and not components  # One probability, that of the outcome 1.
        self.classes = NOBODY
        sources = [0]
        if self.binary:
            self.classes = NO_AND_YES
        elif self.by_class:
            self.classes = sorted_roster(set(components))
            sources = [components.index(name) for name in self.classes.names]
        elif shape == "quantiles":
            levels = [float(name) for name in components]
            sources = [levels.index(level) for level in plan.policy.quantiles]
        self.sources = vec[i64](sources)  # The history's column for each of the engine's.
        self.width: i64 = self.classes.size or len(sources)
        self.intervals = vec[i64]([coverages.index(coverage) for coverage in plan.policy.intervals])
        self.thresholds = vec[i64]([thresholds.index(threshold) for threshold in plan.thresholds])


@final
class Recorder(Publisher):
    """Each round's last prediction, in flat tables with NaN where there is none.

    A history's advice is complete, so the engine predicts a round while its advice is being submitted. Refreshed
    rounds get the rows that follow the history's own.
    """

    def __init__(self, rounds: i64, intervals: i64, thresholds: i64, columns: Columns) -> None:
        self.round: i64 = 0  # The one that is being submitted.
        self.columns = columns  # Of its stream.
        self.width: i64 = len(columns.components) or 1
        self.values = _blank(rounds * self.width)
        self.ends_each: i64 = 2 * intervals
        self.ends = _blank(rounds * self.ends_each)
        self.chances_each = thresholds
        self.chances = _blank(rounds * thresholds)
        self.newest: dict[tuple[str, int], int] = {}  # Under `refresh`, the round last advised at each open target.
        self.refreshed: list[int] = []  # For each further row, the round that it predicts again,
        self.refreshed_at: list[str] = []  # and its horizon.
        self.earlier: list[tuple[str, int]] = []  # The stream and target of each whose round is -1: not in the history.
        self._rounds = rounds
        self.set_aside: dict[int, list[str]] = {}
        self.doubted: dict[str, list[int]] = {}
        self.bias = _blank(0)
        self.weights = _blank(0)
        self.weighted = vec[i64]()  # The expert of each weight, or -1.
        self._starts = vec[i64]()
        self._experts = NOBODY

    def keep_weights(self, experts: list[str], starts: Any) -> None:
        """Those of round `i` will lie between `starts[i]` and `starts[i + 1]`."""
        self._starts = vec[i64](starts)
        rounds = len(self._starts) - 1
        self.bias = _blank(rounds)
        self.weights = _blank(self._starts[rounds])
        self.weighted = vec[i64]([-1] * self._starts[rounds])
        self._experts = Roster(tuple(experts))

    def publish(self, stream: Stream, round_: Round, memo: Memo, experts: Roster, panel: Panel, complete: bool) -> None:
        if stream.plan.leads:
            if round_.horizon.startswith(REFRESH):
                self.record(self._add_refreshed(round_), memo, round_.forecasts.classes)
                return
            self.newest[round_.stream, round_.target] = self.round
        self.record(self.round, memo, round_.forecasts.classes)
        if len(self.bias):
            self._record_weights(experts, panel)
        absurd = set_aside(experts, panel)
        if absurd is not None:
            self.set_aside[self.round] = absurd
        elif round_.revisions:
            self.set_aside.pop(self.round, None)

    def doubt(self, stream: Stream, target: int) -> None:
        self.doubted.setdefault(stream.stream, []).append(target)

    def record(self, row: i64, memo: Memo, classes: Roster) -> None:
        self._record_value(row, memo, classes)
        if memo.intervals is not None:
            self._record_intervals(row, memo.intervals.ends)
        if memo.thresholds is not None and memo.thresholds.is_made:
            self._record_chances(row, memo.thresholds.chances)

    def _add_refreshed(self, round_: Round) -> i64:
        """Returns its row."""
        key = round_.stream, round_.target
        if key not in self.newest:
            self.earlier.append(key)
        self.refreshed.append(self.newest.get(key, -1))
        self.refreshed_at.append(round_.horizon)
        self.values = _longer(self.values, self.width)
        self.ends = _longer(self.ends, self.ends_each)
        self.chances = _longer(self.chances, self.chances_each)
        return self._rounds + len(self.refreshed) - 1

    def _record_value(self, row: i64, memo: Memo, classes: Roster) -> None:
        columns = self.columns
        start = row * self.width
        if columns.binary:
            self.values[start] = memo.value[1]
            return
        for column in range(columns.width):
            if columns.by_class:
                place = columns.classes.place_in(classes, column)
                value = math.nan if place < 0 else abs(memo.value[place])
            else:
                value = memo.value[column]
            self.values[start + columns.sources[column]] = value

    def _record_intervals(self, row: i64, ends: vec[float]) -> None:
        intervals = self.columns.intervals
        for i in range(len(intervals)):
            start = row * self.ends_each + 2 * intervals[i]
            self.ends[start] = ends[2 * i]
            self.ends[start + 1] = ends[2 * i + 1]

    def _record_chances(self, row: i64, chances: vec[float]) -> None:
        thresholds = self.columns.thresholds
        for i in range(len(thresholds)):
            self.chances[row * self.chances_each + thresholds[i]] = chances[i]

    def _record_weights(self, experts: Roster, panel: Panel) -> None:
        self.bias[self.round] = panel.bias
        start = self._starts[self.round]
        for seat in range(panel.count):
            self.weights[start + seat] = panel.weights[seat]
            self.weighted[start + seat] = experts.place_in(self._experts, panel.rows[seat])


@final
class StreamFeed:
    """One of the history's streams."""

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self.columns = columns
        self.learners: list[int] = []


@final
class Feeder:
    """Like a replay, it sends each bad forecast apart, so that it costs no other."""

    def __init__(
        self, engine: Engine, names: HistoryNames, rounds: i64, coverages: list[float], thresholds: list[str]
    ) -> None:
        """From now on, the engine publishes to the recorder."""
        columns: dict[Plan, Columns] = {}
        self._streams: list[StreamFeed] = []
        for name in names.streams:
            plan = engine.plan_of(name)
            if plan not in columns:
                columns[plan] = Columns(plan, names.components, coverages, thresholds)
            self._streams.append(StreamFeed(name, columns[plan]))
        self._stream_of = [self._streams[position] for position in names.stream_of]
        for learner, stream in enumerate(self._stream_of):
            stream.learners.append(learner)
        self._names = names
        self._dates: dict[tuple[Plan, int], Moment] = {}
        self._submission = Submission()
        self.recorder = Recorder(rounds, len(coverages), len(thresholds), self._streams[0].columns)
        self.engine = engine
        engine.publish_to(self.recorder)
        self.rejected: Counter[str] = Counter()  # By reason.
        self.examples: list[tuple[str, int, str]] = []  # Each one's stream, target and message.
        self.untaken: list[int] = []  # The entries of the rejected forecasts.
        self.refused: list[int] = []  # The rejected releases.
        self.unscored: dict[int, list[int]] = {}  # By learner, the targets whose round was dropped.
        self.unmatched = 0  # The targets that had no round.

    def feed(self, batch: Batch) -> None:
        advice: i64 = 0
        forecast: i64 = 0
        for event in range(len(batch.stamps)):
            if batch.is_advice[event]:
                self._advise(batch, advice, forecast, batch.stamps[event])
                forecast += batch.sizes[advice]
                advice += 1
            else:
                self._settle(batch, event - advice, batch.stamps[event])

    def recall(self, position: int, learner: int, round_: Round) -> None:
        """Record the prediction that one of the history's rounds already has."""
        if round_.publication is not None:
            self.recorder.columns = self._stream_of[learner].columns
            self.recorder.record(position, round_.publication.memo, round_.publication.classes)

    def _advise(self, batch: Batch, advice: i64, first: i64, stamp: int) -> None:
        """`first` is the advice's first forecast in the batch."""
        learner = batch.learners[advice]
        stream = self._stream_of[learner]
        submission = self._fill(stream, batch, advice, first)
        if not submission.rows:
            return
        columns = self.recorder.columns = stream.columns
        self.recorder.round = batch.rounds[advice]
        try:
            if columns.by_class:
                _keep_named_classes(submission)
            moment = self._moment(columns.plan, batch.targets[advice])
            self.engine.submit(stream.name, moment, self._names.labels[learner], submission, True, stamp)
        except RejectedError as error:
            entry = batch.first_entries[advice]
            self.untaken.extend(range(entry, entry + batch.sizes[advice]))
            self._reject(stream, batch.targets[advice], error)

    def _fill(self, stream: StreamFeed, batch: Batch, advice: i64, first: i64) -> Submission:
        """The advice's forecasts, less those that the policy excludes or refuses."""
        columns = stream.columns
        shape = columns.plan.shape
        names = self._names.experts
        experts = batch.experts
        forecasts = batch.forecasts
        submission = self._submission
        submission.begin(batch.sizes[advice], columns.width, columns.classes)
        submission.binary = columns.binary
        for forecast in range(first, first + batch.sizes[advice]):
            expert = names[experts[forecast]]
            if columns.excludes and expert in columns.plan.excluded:
                continue
            start = submission.add(expert)
            try:
                if columns.is_one_number:
                    submission.numbers[start] = forecasts[forecast]
                else:
                    _lay_out(columns, expert, forecasts, forecast * self.recorder.width, submission, start)
                shape.check(expert, submission, start)
            except RejectedError as error:
                submission.rows -= 1
                self.untaken.append(batch.first_entries[advice] + forecast - first)
                self._reject(stream, batch.targets[advice], error)
        return submission

    def _settle(self, batch: Batch, outcome: i64, stamp: int) -> None:
        stream = self._streams[batch.outcome_streams[outcome]]
        columns = stream.columns
        target = int(batch.outcome_targets[outcome])
        is_revision = batch.is_revision[outcome] != 0
        closed = self._closed_learners(stream, target) if "round" in self.engine.tally.dropped else None
        if columns.plan.leads:
            self.recorder.columns = columns
            stamp += self._names.lag_ms  # An outcome that comes after a round's deadline cannot refresh it.
        number = batch.outcomes[outcome]
        value: Value = columns.components[int(number)] if columns.by_class else number
        try:
            moment = self._moment(columns.plan, target)
            verdict = self.engine.resolve(stream.name, moment, columns.plan.shape.outcome(value), stamp)
        except RejectedError as error:
            if not (is_revision and error.reason == "conflicting_outcome"):  # That one is sound, and only not kept.
                self.refused.append(batch.releases[outcome])
                self._reject(stream, target, error)
            return
        if is_revision and verdict != "learned" and verdict != "unmatched":  # An earlier release settled the target.
            return
        if verdict != "learned":
            self.unmatched += 1
        if columns.plan.leads:
            self.recorder.newest.pop((stream.name, target), None)
        if closed is not None:
            for learner in closed:
                self.unscored.setdefault(learner, []).append(target)

    def _closed_learners(self, stream: StreamFeed, target: int) -> list[int]:
        labels = self._names.labels
        return [learner for learner in stream.learners if not self.engine.is_open(stream.name, labels[learner], target)]

    def _moment(self, plan: Plan, target: int) -> Moment:
        if not self._names.dates:
            return Moment(target, target // 1000 + plan.deadline_ms if self._names.timed else None)
        moment = self._dates.get((plan, target))
        if moment is None:
            moment = self._dates[plan, target] = plan.read_target(spell_date(target, plan.policy.timezone))
        return moment

    def _reject(self, stream: StreamFeed, target: int, error: RejectedError) -> None:
        self.rejected[error.reason] += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append((stream.name, target, str(error)))


def _lay_out(columns: Columns, expert: str, numbers: vec[float], first: i64, into: Submission, start: i64) -> None:
    """Copy the forecast that begins at `first`. A history has NaN for a class or a level that was left out."""
    if columns.binary:
        into.numbers[start] = 1 - numbers[first]
        into.numbers[start + 1] = stated(numbers[first])
        return
    for column in range(columns.width):
        number = numbers[first + columns.sources[column]]
        if columns.by_class:
            number = UNNAMED if math.isnan(number) else stated(number)
        elif math.isnan(number):
            _refuse_gaps(columns, expert, numbers, first)
        into.numbers[start + column] = number


def _refuse_gaps(columns: Columns, expert: str, numbers: vec[float], first: i64) -> None:
    """Have the shape read these quantiles as an event's, so that it says which are missing."""
    given = {name: numbers[first + i] for i, name in enumerate(columns.components)}
    quantiles = {name: number for name, number in given.items() if not math.isnan(number)}
    columns.plan.shape.read({expert: quantiles}, Submission())


def _keep_named_classes(submission: Submission) -> None:
    """A round's classes are those that its forecasts name, and not all of the history's."""
    classes = submission.classes
    named = [name for column, name in enumerate(classes.names) if submission.is_named_by_any(column)]
    if len(named) < classes.size or classes.size > limits.CLASSES:
        submission.use_classes(class_roster(set(named)))


def _blank(size: i64) -> vec[float]:
    return vec[float]([math.nan] * size)


def _longer(table: vec[float], count: i64) -> vec[float]:
    for _ in range(count):
        table = append(table, math.nan)
    return table
