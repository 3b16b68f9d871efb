"""Format 2's records as format 3 lays them out.

Most records only gained fields at their ends, and those have defaults. A journal's page also lost one.
"""

from msgspec.structs import asdict

from hedgerow.storage.formats.v2.records import JOURNAL, JournalRecord, Record


def upgrade(records: list[Record]) -> list[object]:
    return [_page(record) if isinstance(record, JournalRecord) else record for record in records]


def _page(page: JournalRecord) -> list[object]:
    fields = asdict(page)
    del fields["earliest_prediction"]
    return [JOURNAL, *fields.values()]
