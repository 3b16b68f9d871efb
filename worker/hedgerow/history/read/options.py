"""What a user can say about how a history is read, and the error for one that cannot be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, Protocol

from hedgerow.errors import HedgerowError

ROLES = ("stream", "target", "period", "cutoff", "horizon", "outcome", "expert", "value")
MOST_COLUMNS = {"stream": 16, "target": 4, "cutoff": 4}  # Every other role takes one.

Duration = str | int | timedelta
"""A length of time, such as "36h". Where targets are integers, it is a number."""


class HistoryError(HedgerowError, ValueError):
    """A history cannot be read, or could be read in two ways. The message names the line and the way out."""


class NothingToReadError(HistoryError):
    """A history has no rows, or no forecasts."""


class NoChosenExpertError(NothingToReadError):
    """An instalment has no forecast by any of the experts who were chosen."""

    def __init__(self, experts: Sequence[str], others: Sequence[str]) -> None:
        super().__init__(f"`experts` names {listed(experts)}, and the frame has only {listed(others)}")


class Earlier(Protocol):
    """What is known of a history's earlier instalments."""

    def streams(self) -> Iterator[str]:
        """The streams that have had forecasts. There may be many, so take no more than are needed."""

    def has_forecast(self, stream: str) -> bool:
        """Whether it is one of those streams."""

    def counts_steps(self, streams: Sequence[str]) -> bool:
        """Whether any of these streams has only had horizons that count steps."""

    def classes(self, streams: Sequence[str]) -> list[str]:
        """The classes that these streams' forecasts have named."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The command line's options for a history, which are also the Python API's keywords."""

    delay: Duration | None = None
    """How long before its target a row's advice happens, where it has no cutoff."""
    step: Duration | None = None
    """The time between targets."""
    lag: Duration | None = None
    """How long after its target an outcome arrives."""
    outcomes: Any = None
    """A path or a frame, where the outcomes are not with the forecasts."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The file's own names for each role's columns."""
    experts: Sequence[str] = ()
    """The only experts, if any is given."""
    ignore: Sequence[str] = ()
    """Columns that are not experts."""
    missing: Sequence[str] = ()
    """Further words for a missing value."""
    sheet: str | None = None
    """A workbook's sheet, or an archive's file."""
    encoding: str = "utf-8"
    """The encoding of every text file, by Python's name for it."""
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    earlier: Earlier | None = None
    """Given for an instalment, which may lack its outcomes, its cutoffs or some of its experts."""

    def __post_init__(self) -> None:
        try:
            "text".encode(self.encoding)
        except (LookupError, ValueError):
            raise HistoryError(f"{quote(self.encoding)} is no encoding: name one such as cp1252 or utf-16") from None
        for role, names in self.columns.items():
            if role not in ROLES:
                raise HistoryError(f"{quote(role)} is no column of a history: choose from {', '.join(ROLES)}")
            most = MOST_COLUMNS.get(role, 1)
            if not 0 < len(names) <= most:
                raise HistoryError(f"`{role}` takes up to {count(most, 'column')}, not {len(names)}")


def quote(text: str) -> str:
    """Quote a cell for a message, shortened, and with its control characters escaped."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Sequence[str]) -> str:
    """Quote the first few names for a message."""
    return ", ".join(map(quote, names[:12])) + (", ..." if names[12:] else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
