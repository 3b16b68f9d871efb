"""Hands a history's events to the engine, straight from its arrays, and records the predictions. It is compiled."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from hedgerow.engine import PARTS, Arrival, Columns, Engine, Publisher, Round, Stream, Submission
from hedgerow.engine.policy import REFRESH, Moment, Plan
from hedgerow.events.targets import spell_date
from hedgerow.events.types import RejectedError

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
    are_dated: bool  # Whether the history says when each outcome was released.
    lags_ms: list[int]  # Of each stream, what to add to its outcomes' timestamps.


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
class PlanColumns:
    """Where one policy's forecasts, intervals and thresholds lie among the history's and the recorder's columns."""

    def __init__(self, plan: Plan, components: list[str], coverages: list[float], thresholds: list[str]) -> None:
        self.plan = plan
        self.forecasts = Columns(plan, components)
        self.intervals = vec[i64]([coverages.index(coverage) for coverage in plan.policy.intervals])
        self.thresholds = vec[i64]([thresholds.index(threshold) for threshold in plan.thresholds])


@final
class DerivedRound:
    """A round that a total or a period has made from its parts."""

    def __init__(self, round_: Round, forecast: float) -> None:
        self.stream = round_.stream
        self.horizon = round_.horizon
        self.target = round_.target
        self.forecast = forecast  # That of the expert `parts`.


@final
class Recorder(Publisher):
    """Each round's last prediction, in flat tables with NaN where there is none.

    A history's advice is complete, so the engine predicts a round while its advice is being submitted. Refreshed
    rounds get the rows that follow the history's own. A derived round may be predicted during any event, so its row is
    looked up.
    """

    def __init__(self, rounds: i64, intervals: i64, thresholds: i64, width: i64, columns: PlanColumns) -> None:
        self.round: i64 = 0  # The one that is being submitted.
        self.columns = columns  # Of its stream.
        self.width: i64 = width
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
        self.columns_of: dict[Plan, PlanColumns] = {}  # For the plans of derived streams.
        self.derived_rows: dict[tuple[str, str, int], int] = {}  # By stream, horizon and target.
        self.adds_derived = False  # Whether a derived round that the history lacks gets a further row.
        self.derived: dict[tuple[str, str, int], DerivedRound] = {}
        self.derived_outcomes: dict[tuple[str, int], float] = {}  # The last that its parts gave each target.
        self.parts: dict[int, dict[str, float]] = {}  # By row.
        self.set_aside: dict[int, list[str]] = {}
        self.doubted: dict[str, list[int]] = {}
        self.bias = _blank(0)
        self.weights = _blank(0)
        self.weighted = vec[i64]()  # The expert of each weight, or -1.
        self._starts = vec[i64]()
        self._experts: dict[str, int] = {}  # Each one's position in the history.

    def keep_weights(self, experts: list[str], starts: Any) -> None:
        """Those of round `i` will lie between `starts[i]` and `starts[i + 1]`."""
        self._starts = vec[i64](starts)
        rounds = len(self._starts) - 1
        self.bias = _blank(rounds)
        self.weights = _blank(self._starts[rounds])
        self.weighted = vec[i64]([-1] * self._starts[rounds])
        self._experts = {name: position for position, name in enumerate(experts)}

    def publish(self, stream: Stream, round_: Round) -> None:
        if stream.recipe is not None:
            self._publish_derived(stream, round_)
        elif stream.plan.leads and round_.horizon.startswith(REFRESH):
            self.record(self._add_refreshed(round_), round_, self.columns)
        else:
            if stream.plan.leads:
                self.newest[round_.stream, round_.target] = self.round
            self._record_in_full(self.round, round_, self.columns)

    def _publish_derived(self, stream: Stream, round_: Round) -> None:
        key = round_.stream, round_.horizon, round_.target
        place = round_.forecasts.experts.find(PARTS)
        if round_.parts is not None and round_.forecasts.has_reported(place):
            self.derived[key] = DerivedRound(round_, round_.forecasts.numbers[place])
        if key not in self.derived_rows:
            is_refreshed = round_.horizon.startswith(REFRESH) and (round_.stream, round_.target) in self.newest
            if not (is_refreshed or self.adds_derived):
                return
            self.derived_rows[key] = self._add_refreshed(round_)
        row = self.derived_rows[key]
        if row < self._rounds:
            self.newest[round_.stream, round_.target] = row
            self._record_in_full(row, round_, self.columns_of[stream.plan])
        else:
            self.record(row, round_, self.columns_of[stream.plan])

    def _record_in_full(self, row: i64, round_: Round, columns: PlanColumns) -> None:
        self.record(row, round_, columns)
        if len(self.bias):
            self._record_weights(row, round_)
        set_aside = round_.set_aside()
        if set_aside is not None:
            self.set_aside[row] = set_aside
        elif round_.revisions > 1:
            self.set_aside.pop(row, None)

    def derive_outcome(self, stream: Stream, target: int, value: float | str | None) -> None:
        self.derived_outcomes[stream.stream, target] = value if isinstance(value, float) else math.nan

    def doubt(self, stream: Stream, target: int) -> None:
        self.doubted.setdefault(stream.stream, []).append(target)

    def record(self, row: i64, round_: Round, columns: PlanColumns) -> None:
        """Write a round's prediction, if it has one, to this row of the tables."""
        publication = round_.publication
        if publication is None:
            return
        columns.forecasts.write(round_, self.values, row * self.width)
        if round_.parts is not None and round_.parts.names:
            self.parts[row] = round_.parts_by_name(self.values[row * self.width]) or {}
        memo = publication.memo
        if memo.intervals is not None:
            self._record_intervals(row, columns.intervals, memo.intervals.ends)
        if memo.thresholds is not None and memo.thresholds.is_made:
            self._record_chances(row, columns.thresholds, memo.thresholds.chances)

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

    def _record_intervals(self, row: i64, intervals: vec[i64], ends: vec[float]) -> None:
        for i in range(len(intervals)):
            start = row * self.ends_each + 2 * intervals[i]
            self.ends[start] = ends[2 * i]
            self.ends[start + 1] = ends[2 * i + 1]

    def _record_chances(self, row: i64, thresholds: vec[i64], chances: vec[float]) -> None:
        for i in range(len(thresholds)):
            self.chances[row * self.chances_each + thresholds[i]] = chances[i]

    def _record_weights(self, position: i64, round_: Round) -> None:
        publication = round_.publication
        assert publication is not None
        self.bias[position] = publication.bias
        entry = self._starts[position]
        for row in range(len(publication.weights)):
            if publication.was_awake(row) and entry < self._starts[position + 1]:
                self.weights[entry] = publication.weights[row]
                self.weighted[entry] = self._experts[round_.forecasts.experts.names[row]]
                entry += 1


@final
class StreamFeed:
    """One of the history's streams."""

    def __init__(self, name: str, columns: PlanColumns, lag_ms: int) -> None:
        self.name = name
        self.lag_ms = lag_ms
        self.columns = columns
        self.learners: list[int] = []


@final
class Feeder:
    """Like a replay, it sends each bad forecast apart, so that it costs no other."""

    def __init__(
        self, engine: Engine, names: HistoryNames, rounds: i64, coverages: list[float], thresholds: list[str]
    ) -> None:
        columns: dict[Plan, PlanColumns] = {}
        self._streams: list[StreamFeed] = []
        for name, lag_ms in zip(names.streams, names.lags_ms, strict=True):
            plan = engine.plans.match(name)
            if plan not in columns:
                columns[plan] = PlanColumns(plan, names.components, coverages, thresholds)
            self._streams.append(StreamFeed(name, columns[plan], lag_ms))
        self._stream_of = [self._streams[position] for position in names.stream_of]
        for learner, stream in enumerate(self._stream_of):
            stream.learners.append(learner)
        self._names = names
        self._dates: dict[tuple[Plan, int], Moment] = {}
        self._submission = Submission()
        width = len(names.components) or 1
        self.recorder = Recorder(rounds, len(coverages), len(thresholds), width, self._streams[0].columns)
        if engine.plans.recipes is not None:
            numeric = [plan for plan in engine.plans.all if plan.has_numbers]
            self.recorder.columns_of = {plan: PlanColumns(plan, [], coverages, thresholds) for plan in numeric}
        self.engine = engine
        self.rejected: Counter[str] = Counter()  # By reason.
        self.examples: list[tuple[str, int, str]] = []  # Each one's stream, target and message.
        self.untaken: list[int] = []  # The entries of the rejected forecasts.
        self.refused: list[int] = []  # The rejected releases.
        self.unscored: dict[int, list[int]] = {}  # By learner, the targets whose round was dropped.
        self.unmatched = 0  # The targets that had no round.

    def feed(self, batch: Batch) -> None:
        """Give the engine these events. Meanwhile it publishes to the recorder."""
        publisher = self.engine.publish_to(self.recorder)
        try:
            self._feed(batch)
            self.engine.finish_deriving()
        finally:
            self.engine.publish_to(publisher)

    def _feed(self, batch: Batch) -> None:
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
        stream = self._stream_of[learner]
        self.recorder.record(position, round_, stream.columns)

    def _advise(self, batch: Batch, advice: i64, first: i64, timestamp: int) -> None:
        """`first` is the advice's first forecast in the batch."""
        learner = batch.learners[advice]
        stream = self._stream_of[learner]
        submission = self._fill(stream, batch, advice, first)
        if not submission.rows:
            return
        columns = self.recorder.columns = stream.columns
        self.recorder.round = batch.rounds[advice]
        try:
            columns.forecasts.finish(submission)
            moment = self._moment(columns.plan, batch.targets[advice])
            label = self._names.labels[learner]
            self.engine.advise_checked(stream.name, moment, label, submission, True, Arrival(timestamp))
        except RejectedError as error:
            entry = batch.first_entries[advice]
            self.untaken.extend(range(entry, entry + batch.sizes[advice]))
            self._reject(stream, batch.targets[advice], error)

    def _fill(self, stream: StreamFeed, batch: Batch, advice: i64, first: i64) -> Submission:
        """The advice's forecasts, less those that the policy refuses."""
        columns = stream.columns.forecasts
        names = self._names.experts
        submission = self._submission
        columns.begin(submission, batch.sizes[advice])
        for forecast in range(first, first + batch.sizes[advice]):
            try:
                columns.add(submission, names[batch.experts[forecast]], batch.forecasts, forecast * self.recorder.width)
            except RejectedError as error:
                self.untaken.append(batch.first_entries[advice] + forecast - first)
                self._reject(stream, batch.targets[advice], error)
        return submission

    def _settle(self, batch: Batch, outcome: i64, timestamp: int) -> None:
        stream = self._streams[batch.outcome_streams[outcome]]
        columns = stream.columns
        target = int(batch.outcome_targets[outcome])
        is_revision = batch.is_revision[outcome] != 0
        closed = self._closed_learners(stream, target) if "round" in self.engine.tally.dropped else None
        self.recorder.columns = columns
        arrival = Arrival(timestamp + stream.lag_ms, is_undated=not self._names.are_dated, is_from_table=True)
        try:
            moment = self._moment(columns.plan, target)
            value = columns.forecasts.outcome(batch.outcomes[outcome])
            verdict = self.engine.take_checked_outcome(stream.name, moment, value, arrival)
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
        view = self.engine.view(stream.name)
        return [learner for learner in stream.learners if view is None or not view.is_open(labels[learner], target)]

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


def _blank(size: i64) -> vec[float]:
    return vec[float]([math.nan] * size)


def _longer(table: vec[float], count: i64) -> vec[float]:
    for _ in range(count):
        table = append(table, math.nan)
    return table
