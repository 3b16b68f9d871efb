"""Format 2, which release 0.2 wrote, and its way to format 3.

`records` has what it stored, and `rows` makes format 3's records of that. `numbers` rearranges the doubles in
learners' states and memos, and `kept` finds the memos among a journal's packed rounds.
"""

from hedgerow.storage.formats.v2.records import Appendix, Record
from hedgerow.storage.formats.v2.rows import upgrade

__all__ = ["Appendix", "Record", "upgrade"]
