"""What a user can say about how a history is read, and the error for one that cannot be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from hedgerow.errors import HedgerowError

# Each role's names, the preferred one first. The second is Nixtla's.
ROLES = {
    "stream": ("stream", "unique_id"),
    "target": ("target", "ds"),
    "cutoff": ("cutoff",),
    "horizon": ("horizon",),
    "outcome": ("outcome", "y"),
    "expert": ("expert",),
    "value": ("value",),
}


class HistoryError(HedgerowError, ValueError):
    """A history cannot be read, or could be read in two ways. The message names the line and the way out."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    delay: str | int | timedelta | None = None
    """How long before its target a row's advice happens, where it has no cutoff."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's own names for `stream`, `target`, `cutoff`, `horizon`, `outcome`, `expert` and `value`."""
    ignore: Sequence[str] = ()
    """Columns that are not experts."""
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None


def quote(text: str) -> str:
    """A cell, for a message: short, and with no control characters."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
