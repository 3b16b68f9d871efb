"""Format 2's records as format 3 lays them out.

Most records only gained fields at their ends, and those have defaults. A journal's page also lost one. Wherever a
record holds a learner's state or a memo, those numbers are converted.
"""

from msgspec.structs import asdict, replace

from hedgerow.storage.formats.v2 import kept, numbers
from hedgerow.storage.formats.v2.records import JOURNAL, JournalRecord, LearnerRecord, Record, RoundRecord


def upgrade(records: list[Record]) -> list[object]:
    """Convert whole streams. An open round needs its learner, whose settings say what its memo means."""
    signatures = {(each.stream, each.horizon): each.signature for each in records if isinstance(each, LearnerRecord)}
    rows: list[object] = []
    for record in records:
        match record:
            case LearnerRecord():
                settings = numbers.settings_of(record.signature)
                rows.append(replace(record, state=numbers.learner_state(record.state, settings, len(record.experts))))
            case RoundRecord() if (record.stream, record.horizon) not in signatures:
                raise ValueError("an open round has no learner")
            case RoundRecord():
                settings = numbers.settings_of(signatures[record.stream, record.horizon])
                rows.append(replace(record, memo=numbers.memo(record.memo, settings)))
            case JournalRecord():
                rows.append(_page(record))
            case _:
                rows.append(record)
    return rows


def _page(page: JournalRecord) -> list[object]:
    settings = numbers.settings_of(page.settings)
    snapshot = page.snapshot
    if snapshot is not None:
        snapshot = replace(snapshot, state=numbers.learner_state(snapshot.state, settings, len(snapshot.experts)))
    fields = asdict(replace(page, entries=kept.entries(page.entries, settings), snapshot=snapshot))
    del fields["earliest_prediction"]
    return [JOURNAL, *fields.values()]
