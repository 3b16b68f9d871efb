"""Whole rounds, as a history file lists them: from the history topic, and from a stream's stored records."""

from collections.abc import Iterator

from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.lookup.answers import PastRound
from hedgerow.engine.model.round import Round
from hedgerow.engine.policy.plan import Plan, plan_for
from hedgerow.engine.records import HeadRecord, HistoryRecord, JournalRecord, LearnerRecord, Record, RoundRecord


def archived_rounds(record: HistoryRecord) -> list[PastRound]:
    """The rounds of one record of the history topic. Raises `ValueError` if it is damaged."""
    plan = plan_for(record.page.settings)
    rounds = JournalPage.from_record(record.page, record.page.stream).read(with_memos=False)
    return [_past(round_, plan, record.timed, is_open=False) for round_ in rounds]


def stored_rounds(records: list[Record]) -> Iterator[PastRound]:
    """All the rounds in one stream's records, in no order. They are those that the history topic does not have yet."""
    timed = any(each.timed for each in records if isinstance(each, HeadRecord))
    plans = {each.horizon: plan_for(each.signature) for each in records if isinstance(each, LearnerRecord)}
    for record in records:
        if isinstance(record, JournalRecord):
            yield from archived_rounds(HistoryRecord(timed, record))
        elif isinstance(record, RoundRecord):
            plan = plans[record.horizon]
            yield _past(Round.from_record(record, record.stream, plan.method), plan, timed, is_open=True)


def _past(round_: Round, plan: Plan, timed: bool, is_open: bool) -> PastRound:
    publication = round_.publication
    return PastRound(
        stream=round_.stream,
        horizon=round_.label,
        target=round_.target,
        timed=timed,
        is_open=is_open,
        forecasts=plan.shape.spell_all(round_.forecasts),
        excluded={} if round_.excluded is None else plan.shape.spell_all(round_.excluded),
        prediction=None if publication is None else round_.to_prediction(plan, timed),
        is_published=round_.revisions > 0,
        advised_at=None if publication is None else publication.timestamp,
        outcome=round_.outcome,
        valued_at=None if round_.is_open() else round_.valued_at,
    )
