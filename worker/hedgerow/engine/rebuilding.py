"""Making a stream out of its records. They come from outside, so each is checked on the way."""

from collections.abc import Iterable
from operator import attrgetter

from hedgerow.engine.activity import Activity
from hedgerow.engine.drops import Drops
from hedgerow.engine.engine import horizon_of
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.plans import Plans
from hedgerow.engine.records import (
    ActivityRecord,
    DropsRecord,
    HeadRecord,
    LearnerRecord,
    OutcomeRecord,
    PageRecord,
    Record,
    RoundRecord,
)
from hedgerow.engine.report import LearnerReport, report_on
from hedgerow.engine.roster import roster_of
from hedgerow.engine.settled import Page
from hedgerow.engine.spans import Span
from hedgerow.engine.state import Horizon, PendingOutcome, Round, Stream
from hedgerow.errors import UnsoundError
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.rules.method import Method, method_of

_MISLAID = "a round's forecasts do not have its policy's shape"


def by_stream(records: Iterable[Record]) -> dict[str, list[Record]]:
    streams: dict[str, list[Record]] = {}
    for record in records:
        streams.setdefault(record.stream, []).append(record)
    return streams


def rebuild(records: list[Record], plans: Plans) -> Stream:
    """A stream as it was stored, whatever its policy now is. Raises `UnsoundError` if no engine can have stored it."""
    try:
        return _stream(records, plans)
    except (ValueError, OverflowError, RecursionError) as error:
        raise UnsoundError(str(error)[:300]) from None


def report(record: LearnerRecord) -> LearnerReport:
    """It takes no policy, since the record says what made it."""
    try:
        return report_on(_horizon(record, record.stream))
    except ValueError as error:
        raise UnsoundError(str(error)[:300]) from None


def _stream(records: list[Record], plans: Plans) -> Stream:
    heads = [record for record in records if isinstance(record, HeadRecord)]
    _require(len(heads) == 1, "it needs exactly one head")
    head = heads[0]
    name: str = head.stream
    _require(bool(name) and all(record.stream == name for record in records), "it has records of another stream")
    stream = Stream(name, plans.match(name), head.timed)
    stream.origin = head.origin
    stream.scattered_until = head.scattered_until
    stream.drops = None if head.drops is None else _drops(head.drops)
    stream.activity = next((_activity(each) for each in records if isinstance(each, ActivityRecord)), None)

    learners = {record.horizon: record for record in records if isinstance(record, LearnerRecord)}
    _require(sorted(head.horizons) == sorted(learners), "its horizons and its learners differ")
    for horizon in head.horizons:
        stream.horizons[horizon] = _horizon(learners[horizon], name)
    for round_ in sorted([each for each in records if isinstance(each, RoundRecord)], key=attrgetter("serial")):
        _add_round(stream, round_)
    for outcome in sorted([each for each in records if isinstance(each, OutcomeRecord)], key=attrgetter("serial")):
        _add_outcome(stream, outcome)
    pages = {each.number: each.entries for each in records if isinstance(each, PageRecord)}
    spans = [Span(low, high, step, count) for low, high, step, count in head.spans]
    stream.settled.load(spans, [Page(name, number, pages[number]) for number in sorted(pages)])

    _require(len(stream.pieces()) == len(records), "a record appears twice")
    _require(len(learners) <= limits.HORIZONS and stream.open_rounds <= limits.MOST_OPEN_ROUNDS, "it is over a limit")
    _require(len(stream.held) + len(stream.unmatched) <= 2 * limits.UNSCORED_OUTCOMES, "too many outcomes wait")
    _require(len(pages) <= limits.SETTLED_TARGETS and len(spans) <= limits.SPANS, "it has too many settled targets")
    return stream


def _drops(record: DropsRecord) -> Drops:
    drops = Drops()
    drops.counts = dict(record.counts)
    drops.last_at = record.last_at
    drops.highest = record.highest
    drops.revisions = record.revisions
    return drops


def _activity(record: ActivityRecord) -> Activity:
    activity = Activity(record.stream, record.expire_ms, record.clock, record.arrived_at)
    activity.since = record.since
    activity.experts = dict(record.experts)
    return activity


def _horizon(record: LearnerRecord, stream: str) -> Horizon:
    _require(len(record.experts) <= limits.EXPERTS, "a learner has too many experts")
    learner = method_of(record.signature).load(record.state, len(record.experts))
    horizon = Horizon(stream, record.horizon, learner)
    horizon.experts = roster_of(record.experts)
    horizon.expected = horizon.experts if record.expected is None else roster_of(record.expected)
    horizon.missed = record.missed
    horizon.scored_at = record.scored_at
    return horizon


def _add_round(stream: Stream, record: RoundRecord) -> None:
    _require(record.horizon in stream.horizons, "an open round has no learner")
    _require(record.horizon == horizon_of(record.label), "a round has two horizons")
    spell(record.target, stream.timed)  # Only for its error.
    horizon = stream.horizons[record.horizon]
    method = horizon.learner.method
    forecasts = _forecasts(record, method)
    round_ = Round(stream.stream, horizon.name, record.target, forecasts)
    horizon.add_round(round_)
    round_.label = record.label
    round_.serial = record.serial
    round_.stamp = record.stamp
    round_.heard_at = record.heard_at
    round_.deadline = record.deadline
    round_.declared = record.declared
    round_.unpublished = record.unpublished
    round_.revisions = record.revisions
    if forecasts.awake and not round_.unpublished:
        round_.memo = method.load_memo(record.memo, forecasts.width)
    stream.open_rounds += 1
    stream.serial = max(stream.serial, round_.serial)


def _forecasts(record: RoundRecord, method: Method) -> Forecasts:
    shape = method.settings.shape
    classes = roster_of(record.classes)
    width = classes.size or len(method.settings.quantiles) or 1
    _require(classes.size <= limits.CLASSES and len(record.forecasts) == 8 * width * len(record.experts), _MISLAID)
    forecasts = Forecasts(roster_of(record.experts), width, classes)
    forecasts.binary = record.binary
    forecasts.load(record.forecasts)
    _require(forecasts.reported <= limits.EXPERTS, "a round has too many experts")
    _require((classes.size > 0) == (shape == "classes" and forecasts.awake > 0), _MISLAID)
    _require(not forecasts.binary or classes.size in (0, 2), _MISLAID)
    is_share = shape == "classes" or method.settings.loss == "relative_entropy"
    highest: float = 1.0 if is_share else limits.LARGEST_NUMBER
    lowest = 0.0 if is_share else -highest
    for index in range(len(forecasts.numbers)):
        if forecasts.is_awake(index // width):
            _require(lowest <= forecasts.numbers[index] <= highest, "a forecast is impossible")
    return forecasts


def _add_outcome(stream: Stream, record: OutcomeRecord) -> None:
    spell(record.target, stream.timed)  # Only for its error.
    _require(stream.pending(record.target) is None, "a target has two outcomes")
    pending = PendingOutcome(stream.stream, record.target, record.value, record.stamp, record.arrived_at)
    pending.serial = record.serial
    pending.held = record.held
    pending.overtook = record.overtook
    stream.add_pending(pending)
    stream.serial = max(stream.serial, pending.serial)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
