"""Making a stream out of its records. They come from outside, so each is checked on the way."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from librt.vecs import vec

from hedgerow.engine.activity import Activity
from hedgerow.engine.drops import Drops
from hedgerow.engine.engine import horizon_of
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.index import IndexPage
from hedgerow.engine.journal import SOUND
from hedgerow.engine.kept import PAGE_ROUNDS, page_of
from hedgerow.engine.packing import Unpacker
from hedgerow.engine.plans import Plans
from hedgerow.engine.policy_change import old_settings
from hedgerow.engine.publication import Publication, read_publication
from hedgerow.engine.records import (
    ActivityRecord,
    DropsRecord,
    HeadRecord,
    IndexRecord,
    JournalRecord,
    LearnerRecord,
    OutcomeRecord,
    PageRecord,
    Record,
    RoundRecord,
)
from hedgerow.engine.replaying import restored
from hedgerow.engine.report import LearnerReport, report_on
from hedgerow.engine.roster import NOBODY, roster_of
from hedgerow.engine.rounds import Round
from hedgerow.engine.settled import Page
from hedgerow.engine.shapes import shape_of
from hedgerow.engine.spans import Span
from hedgerow.engine.state import Horizon, PendingOutcome, Stream, stored_horizon
from hedgerow.errors import UnsoundError
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import RejectedError
from hedgerow.rules.method import Method, method_of

_UNKEPT = "its kept rounds are damaged"
_IMPOSSIBLE = "a prediction is impossible"
_MISLAID = "a round's forecasts do not have its policy's shape"


def by_stream(records: Iterable[Record]) -> dict[str, list[Record]]:
    streams: dict[str, list[Record]] = {}
    for record in records:
        streams.setdefault(record.stream, []).append(record)
    return streams


def rebuild(records: list[Record], plans: Plans, is_trusted: bool = False) -> Stream:
    """A stream as it was stored, whatever its policy now is. Raises `UnsoundError` if no engine can have stored it.

    Records are trusted if a worker wrote them, or they have passed this check. Then their kept rounds stay packed.
    """
    try:
        stream = _stream(records, plans)
        if not is_trusted:
            for horizon in stream.horizons.values():
                _check_journal(horizon, stream.timed)
        return stream
    except (ValueError, ArithmeticError, RecursionError, RejectedError) as error:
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
    stream.timezone = head.timezone
    stream.origin = head.origin
    stream.scattered_until = head.scattered_until
    stream.drops = None if head.drops is None else _drops(head.drops)
    stream.activity = next((_activity(each) for each in records if isinstance(each, ActivityRecord)), None)

    learners = {record.horizon: record for record in records if isinstance(record, LearnerRecord)}
    _require(sorted(head.horizons) == sorted(learners), "its horizons and its learners differ")
    for horizon in head.horizons:
        stream.horizons[horizon] = _horizon(learners[horizon], name)
    _add_journals(stream, learners, [each for each in records if isinstance(each, JournalRecord)])
    _add_index(stream, [each for each in records if isinstance(each, IndexRecord)])
    for round_ in sorted([each for each in records if isinstance(each, RoundRecord)], key=attrgetter("serial")):
        _add_round(stream, round_)
    for outcome in sorted([each for each in records if isinstance(each, OutcomeRecord)], key=attrgetter("serial")):
        _add_outcome(stream, outcome)
    pages = {each.number: each.entries for each in records if isinstance(each, PageRecord)}
    spans = [Span(low, high, step, count) for low, high, step, count in head.spans]
    stream.settled.load(spans, [Page(name, number, pages[number]) for number in sorted(pages)])
    stream.settled.with_rounds = head.with_rounds
    stream.settled.kept_from = head.kept_from
    stream.settled.amendable_from = stream.settled.count() if head.amendable_from is None else head.amendable_from
    _require(all(page.open_rounds for page in stream.index), "its index has a page of closed rounds")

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
    horizon = stored_horizon(stream, record.horizon, method_of(record.signature), record)
    horizon.scored_at = record.scored_at
    return horizon


def _add_journals(stream: Stream, learners: dict[str, LearnerRecord], records: list[JournalRecord]) -> None:
    for record in sorted(records, key=attrgetter("number")):
        _require(record.horizon in learners and record.count <= PAGE_ROUNDS, _UNKEPT)
        stream.horizons[record.horizon].journal.extend(page_of(record, stream.stream))
    for name, learner in learners.items():
        journal = stream.horizons[name].journal
        pages = journal.pages
        _require(len(pages) == learner.pages, _UNKEPT)
        _require(all(page.number == learner.first_page + index for index, page in enumerate(pages)), _UNKEPT)
        _require(not pages or pages[0].snapshot is not None, _UNKEPT)
        journal.stale_from = learner.stale_from
        is_within = bool(pages) and pages[0].start() <= journal.stale_from < journal.position
        _require(journal.stale_from == SOUND or is_within, _UNKEPT)


def _check_journal(horizon: Horizon, timed: bool) -> None:
    """No later correction may make a replay fail."""
    pages = horizon.journal.pages
    for index, page in enumerate(pages):
        method = page.method()
        shape = shape_of(method.settings)
        _require(page.is_fresh or not index or _continues(method, pages[index - 1].method()), _UNKEPT)
        if page.snapshot is not None or page.is_fresh:
            restored(page)
        for kept in page.read():
            spell(kept.round.target, timed)  # Only for its error.
            _check_forecasts(kept.round.forecasts, method)
            _check_publication(kept.round, method)
            _require(kept.round.memo is None or kept.round.forecasts.awake > 0, _UNKEPT)
            _require(page.earliest_prediction <= page.start(), _UNKEPT)
            _require(kept.outcome is None or shape.outcome(kept.outcome) == kept.outcome, _UNKEPT)
            _require(not isinstance(kept.outcome, float) or abs(kept.outcome) <= limits.LARGEST_NUMBER, _UNKEPT)
    _require(not pages or pages[-1].method().signature == horizon.learner.method.signature, _UNKEPT)


def _continues(method: Method, old: Method) -> bool:
    return method.shares_state(old_settings(old, method))


def _add_index(stream: Stream, records: list[IndexRecord]) -> None:
    for record in sorted(records, key=attrgetter("number")):
        previous = stream.index[-1].number if stream.index else None
        _require(record.previous == previous and len(record.targets) == len(record.horizons), "its index is broken")
        page = IndexPage(stream.stream, record.number, record.targets, record.horizons)
        page.previous = previous
        page.earlier_high = record.earlier_high
        page.ordinal = record.ordinal
        page.skip = record.skip
        stream.index.append(page)
        stream.serial = page.number


def _add_round(stream: Stream, record: RoundRecord) -> None:
    _require(record.horizon in stream.horizons, "an open round has no learner")
    spell(record.target, stream.timed)  # Only for its error.
    horizon = stream.horizons[record.horizon]
    round_ = round_of(record, stream.stream, horizon.learner.method)
    _require(round_.predicted_at <= horizon.journal.position, "a round was predicted after its journal ends")
    place = bisect_left(stream.index, round_.serial, key=attrgetter("number"))
    round_.listed_in = stream.index[place] if place < len(stream.index) else None
    stream.add_round(horizon, round_)
    stream.serial = max(stream.serial, round_.serial, round_.turn)


def round_of(record: RoundRecord, stream: str, method: Method) -> Round:
    """Raises `ValueError`."""
    _require(record.horizon == horizon_of(record.label), "a round has two horizons")
    classes = roster_of(record.classes)
    forecasts = Forecasts(NOBODY, classes.size or method.width, classes)
    _require(len(record.forecasts) == 8 * forecasts.width * len(record.experts), _MISLAID)
    forecasts.fill(roster_of(record.experts), Unpacker(record.forecasts).numbers(len(record.forecasts) // 8))
    forecasts.binary = record.binary
    _check_forecasts(forecasts, method)

    round_ = Round(stream, record.horizon, record.target, forecasts)
    round_.label = record.label
    round_.serial = record.serial
    round_.stamp = record.stamp
    round_.heard_at = record.heard_at
    round_.deadline = record.deadline
    round_.declared = record.declared
    round_.unpublished = record.unpublished
    round_.revisions = record.revisions
    round_.turn = record.turn
    round_.predicted_at = record.predicted_at
    round_.refreshed_by = record.refreshed_by
    round_.is_void = record.is_void
    if forecasts.awake and not round_.unpublished:
        round_.memo = method.load_memo(record.memo, forecasts.width)
    if record.publication:
        shown = classes if record.published_classes is None else roster_of(record.published_classes)
        round_.publication = read_publication(Unpacker(record.publication), shown.size or method.width, shown)
    elif round_.memo is not None:  # Release 0.1 stored no weights.
        round_.publication = Publication(round_.memo, vec[float](), classes)
        round_.publication.binary = forecasts.binary
        round_.publication.complete = round_.declared
    _check_publication(round_, method)
    return round_


def _check_forecasts(forecasts: Forecasts, method: Method) -> None:
    shape = method.settings.shape
    classes = forecasts.classes.size
    _require(forecasts.reported <= limits.EXPERTS, "a round has too many experts")
    _require(classes <= limits.CLASSES and (classes > 0) == (shape == "classes" and forecasts.awake > 0), _MISLAID)
    _require(not forecasts.binary or classes in (0, 2), _MISLAID)
    is_share = shape == "classes" or method.settings.loss == "relative_entropy"
    highest: float = 1.0 if is_share else limits.LARGEST_NUMBER
    lowest = 0.0 if is_share else -highest
    for index in range(len(forecasts.numbers)):
        if forecasts.is_awake(index // forecasts.width):
            _require(lowest <= forecasts.numbers[index] <= highest, "a forecast is impossible")


def _check_publication(round_: Round, method: Method) -> None:
    publication = round_.publication
    if publication is None:
        return
    published = publication.memo
    _require(len(publication.weights) <= round_.forecasts.rows, _IMPOSSIBLE)
    _require(not publication.binary or publication.classes.size == 2, _IMPOSSIBLE)
    _require(len(published.bounds()) in (0, len(method.settings.intervals)), _IMPOSSIBLE)
    _require(len(published.chances()) in (0, len(method.settings.thresholds)), _IMPOSSIBLE)
    is_learned = not round_.unpublished and round_.forecasts.awake > 0
    if is_learned and not (round_.memo is not None and round_.memo.is_score_only):
        _require(len(published.value) == round_.forecasts.width and method.is_possible(published), _IMPOSSIBLE)


def _add_outcome(stream: Stream, record: OutcomeRecord) -> None:
    spell(record.target, stream.timed)  # Only for its error.
    _require(stream.pending(record.target) is None, "a target has two outcomes")
    pending = PendingOutcome(stream.stream, record.target, record.value, record.stamp, record.arrived_at)
    pending.serial = record.serial
    pending.held = record.held
    pending.overtook = record.overtook
    pending.valued_at = record.valued_at
    pending.is_corrected = record.is_corrected
    stream.add_pending(pending)
    stream.serial = max(stream.serial, pending.serial)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
