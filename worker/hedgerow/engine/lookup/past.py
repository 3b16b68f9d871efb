"""Whole rounds, as a history file lists them: from the history topic, and from a stream's stored records.

Both come as `HistoryRecord`s, which stay packed until `archived_rounds` reads them. So a reader can sort many, and pass
over those that it does not want, for little time and memory.
"""

from collections.abc import Iterator

from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.lookup.answers import PastRound
from hedgerow.engine.model.leads import LEAD
from hedgerow.engine.model.round import Round
from hedgerow.engine.policy.plan import Plan, plan_for
from hedgerow.engine.policy.policy import Policy
from hedgerow.engine.records import HeadRecord, HistoryRecord, JournalRecord, LearnerRecord, Record, RoundRecord


def archived_rounds(record: HistoryRecord) -> list[PastRound]:
    """Unpack a record's rounds. Raises `ValueError` if it is damaged."""
    plan = plan_for(record.page.settings)
    rounds = JournalPage.from_record(record.page, record.page.stream).read(with_memos=False)
    return [_past(round_, plan, record.timed) for round_ in rounds]


def policy_in(record: HistoryRecord) -> Policy:
    """The rule and the loss that a record's rounds were predicted under, with their settings. It has no other key."""
    return plan_for(record.page.settings).policy


def kept_history(records: list[Record]) -> Iterator[HistoryRecord]:
    """The settled rounds among one stream's records. The history topic does not have them yet."""
    timed = _is_timed(records)
    for record in records:
        if isinstance(record, JournalRecord) and record.count and not record.horizon.startswith(LEAD):
            yield JournalPage.from_record(record, record.stream).to_history(timed)


def open_history(records: list[Record]) -> Iterator[HistoryRecord]:
    """The open rounds among one stream's records."""
    timed = _is_timed(records)
    settings = {each.horizon: each.signature for each in records if isinstance(each, LearnerRecord)}
    for record in records:
        if isinstance(record, RoundRecord) and not record.horizon.startswith(LEAD):
            round_ = Round.from_record(record, record.stream, plan_for(settings[record.horizon]).method)
            yield JournalPage.holding(round_, settings[record.horizon]).to_history(timed)


def stored_rounds(records: list[Record]) -> list[PastRound]:
    """All the rounds among one stream's records, in no order."""
    return [round_ for record in (*kept_history(records), *open_history(records)) for round_ in archived_rounds(record)]


def _is_timed(records: list[Record]) -> bool:
    return any(each.timed for each in records if isinstance(each, HeadRecord))


def _past(round_: Round, plan: Plan, timed: bool) -> PastRound:
    publication = round_.publication
    ahead = None if publication is None else publication.ahead
    return PastRound(
        stream=round_.stream,
        horizon=round_.horizon,
        target=round_.target,
        forecasts=plan.shape.spell_all(round_.forecasts),
        excluded={} if round_.excluded is None else plan.shape.spell_all(round_.excluded),
        prediction=None if publication is None else round_.to_prediction(plan, timed),
        is_published=publication is not None and round_.revisions > 0,
        advised_at=None if publication is None else publication.timestamp,
        cutoff=None if ahead is None else round_.target - ahead,
        outcome=round_.outcome,
        valued_at=None if round_.is_open() else round_.valued_at,
    )
