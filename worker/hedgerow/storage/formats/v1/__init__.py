"""Format 1, which release 0.1 wrote, and its way to format 2.

`records` has what it stored, `rows` makes format 2's records of that, and `numbers` rearranges the doubles in
learners' states and memos.
"""

from hedgerow.storage.formats.v1.records import Decoder
from hedgerow.storage.formats.v1.rows import upgrade

__all__ = ["Decoder", "upgrade"]
