"""Builds a stream out of its records.

Records come from Redis, Kafka or a user's file, so nothing about them is assumed. Each class checks its own record in
`from_record`, and this module checks that the records fit together.
"""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from hedgerow.engine.derived.assembly import Assembly
from hedgerow.engine.journal.page import DAMAGED
from hedgerow.engine.lookup.answers import LearnerReport
from hedgerow.engine.lookup.index import IndexPage
from hedgerow.engine.lookup.summary import LearnerSummary
from hedgerow.engine.model.activity import Activity
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.shapes import shape_of
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.track import Track
from hedgerow.engine.policy.change import Discards, SettingsChange, discards_in
from hedgerow.engine.policy.plan import Plans, plan_for
from hedgerow.engine.records import (
    ActivityRecord,
    ChecksumsRecord,
    FingerprintsRecord,
    HeadRecord,
    HoursRecord,
    IndexRecord,
    JournalRecord,
    LearnerRecord,
    OutcomeRecord,
    Record,
    RoundRecord,
)
from hedgerow.engine.stored.changes import require
from hedgerow.errors import UnsoundError
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import RejectedError


def load_stream(records: list[Record], plans: Plans, is_trusted: bool = False) -> Stream:
    """A detached stream, as it was stored, whatever its policy now is. Raises `UnsoundError`.

    Records are trusted if a worker wrote them, or if they have passed `check_stream`. Their kept rounds are then not
    unpacked to be checked, which is most of the work.
    """
    try:
        stream = _assemble(records, plans)
        if not is_trusted:
            for track in stream.tracks.values():
                _check_journal(track, stream.timed)
        return stream
    except (ValueError, ArithmeticError, RecursionError, RejectedError) as error:
        raise UnsoundError(str(error)[:300]) from None


def check_stream(records: list[Record], plans: Plans) -> None:
    """Raise `UnsoundError` unless an engine can have stored these records as one stream."""
    load_stream(records, plans)


def find_discards(streams: Iterable[list[Record]], plans: Plans) -> Discards:
    """What loading these streams' records under these plans would discard. Raises `UnsoundError`."""
    discards: Discards = {}
    for records in streams:  # One at a time, since they may not all fit in memory.
        for discard, names in discards_in([load_stream(records, plans, is_trusted=True)]).items():
            discards.setdefault(discard, []).extend(names)
    return discards


def report_of(record: LearnerRecord) -> LearnerReport:
    """A stored learner's report. It needs no policy, since the record says what made it. Raises `UnsoundError`."""
    try:
        plan = plan_for(record.signature)
        ensemble = Ensemble.from_snapshot(record, plan.method)
        return LearnerSummary(record.stream, record.horizon, ensemble, plan, frozenset(record.excluded)).report()
    except ValueError as error:
        raise UnsoundError(str(error)[:300]) from None


def _assemble(records: list[Record], plans: Plans) -> Stream:
    heads = [record for record in records if isinstance(record, HeadRecord)]
    require(len(heads) == 1, "it needs exactly one head")
    head = heads[0]
    name: str = head.stream  # All the pieces get this one string, which saves memory.
    require(bool(name) and all(record.stream == name for record in records), "it has records of another stream")
    stream = Stream.from_record(head, plans.match(name))

    by_number = attrgetter("number")
    by_serial = attrgetter("serial")
    learners = {record.horizon: record for record in records if isinstance(record, LearnerRecord)}
    require(sorted(head.horizons) == sorted(learners), "its horizons and its learners differ")
    journals: dict[str, list[JournalRecord]] = {horizon: [] for horizon in learners}
    for page in sorted([each for each in records if isinstance(each, JournalRecord)], key=by_number):
        require(page.horizon in journals, DAMAGED)
        journals[page.horizon].append(page)
    hours: dict[str, list[HoursRecord]] = {horizon: [] for horizon in learners}
    for part in sorted([each for each in records if isinstance(each, HoursRecord)], key=by_number):
        require(part.horizon in hours, "a page of hours has no learner")
        hours[part.horizon].append(part)
    for horizon in head.horizons:
        track = Track.from_record(learners[horizon], journals[horizon], hours[horizon], name, stream.plan)
        stream.tracks[horizon] = track
    for listing in sorted([each for each in records if isinstance(each, IndexRecord)], key=by_number):
        stream.index.append(IndexPage.from_record(listing, name, stream.index[-1].number if stream.index else None))
        stream.serial = listing.number
    for round_ in sorted([each for each in records if isinstance(each, RoundRecord)], key=by_serial):
        _add_round(stream, round_)
    for outcome in sorted([each for each in records if isinstance(each, OutcomeRecord)], key=by_serial):
        _add_outcome(stream, outcome)
    for record in records:
        if isinstance(record, ActivityRecord):
            stream.activity = Activity.from_record(record, name)
    stream.assembly = Assembly.among(records, name, stream.timed)
    targets = stream.targets
    targets.load(head, name, sorted([each for each in records if isinstance(each, FingerprintsRecord)], key=by_number))
    _find_last_targets(stream, head)
    targets.checksums.load(name, sorted([each for each in records if isinstance(each, ChecksumsRecord)], key=by_number))

    require(all(each.open_rounds for each in stream.index), "its index has a page of closed rounds")
    require(len(stream.pieces()) == len(records), "a record appears twice")
    require(len(learners) <= limits.HORIZONS and stream.open_rounds <= limits.MOST_OPEN_ROUNDS, "it is over a limit")
    require(len(targets.held) + len(targets.unmatched) <= 2 * limits.UNSCORED_OUTCOMES, "too many outcomes wait")
    return stream


def _find_last_targets(stream: Stream, head: HeadRecord) -> None:
    """A head that an earlier release wrote does not say what they are, so the other records must."""
    targets = stream.targets
    if stream.last_outcome_target is None:
        settled = [targets.fingerprints.highest()] if targets.fingerprints.pages else []
        stream.last_outcome_target = max([*settled, *targets.held, *targets.unmatched], default=None)
    if head.last_target is None:
        scored = [track for track in stream.tracks.values() if track.scored_at is not None]
        highest = [
            each.journal.highest_target() if each.journal.pages else stream.last_outcome_target for each in scored
        ]
        stream.last_target = max([each for each in [stream.last_target, *highest] if each is not None], default=None)
    for target in (stream.last_target, stream.last_outcome_target):
        _check_target(target or 0, stream.timed)


def _add_round(stream: Stream, record: RoundRecord) -> None:
    require(record.horizon in stream.tracks, "an open round has no learner")
    _check_target(record.target, stream.timed)
    track = stream.tracks[record.horizon]
    round_ = Round.from_record(record, stream.stream, track.stored_method())
    require(round_.predicted_position <= track.journal.position, "a round was predicted after its journal ends")
    place = bisect_left(stream.index, round_.serial, key=attrgetter("number"))
    round_.listed_in = stream.index[place] if place < len(stream.index) else None
    stream.add_round(track, round_)
    stream.serial = max(stream.serial, round_.serial, round_.turn)


def _add_outcome(stream: Stream, record: OutcomeRecord) -> None:
    _check_target(record.target, stream.timed)
    require(stream.targets.waiting(record.target) is None, "a target has two outcomes")
    stream.targets.add_waiting(ReceivedOutcome.from_record(record, stream.stream))
    stream.serial = max(stream.serial, record.serial)


def _check_journal(track: Track, timed: bool) -> None:
    """Make sure that relearning cannot fail, whichever round is corrected later."""
    pages = track.journal.pages
    for index, page in enumerate(pages):
        method = page.method()
        shape = shape_of(method.settings)
        if index and not page.is_fresh and page.settings != pages[index - 1].settings:
            require(SettingsChange(pages[index - 1].method(), method).keeps_learning, DAMAGED)
        if page.has_snapshot() or page.is_fresh:
            page.restore()
        for round_ in page.read():
            _check_target(round_.target, timed)
            round_.forecasts.check(method)
            round_.check_publication(method)
            if round_.excluded is not None:
                round_.excluded.check(method)
            outcome = round_.outcome
            require(round_.memo is None or round_.forecasts.awake > 0, DAMAGED)
            require(outcome is None or shape.outcome(outcome) == outcome, DAMAGED)
            require(not isinstance(outcome, float) or abs(outcome) <= limits.LARGEST_NUMBER, DAMAGED)
    require(not pages or pages[-1].method().signature == track.stored_method().signature, DAMAGED)


def _check_target(target: int, timed: bool) -> None:
    spell(target, timed)  # It raises for a time that no date can show.
