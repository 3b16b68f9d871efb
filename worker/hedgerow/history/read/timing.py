"""When each row's advice happens."""

import re
from datetime import timedelta

import numpy as np

from hedgerow.engine.policy import duration_ms
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.options import HistoryError, quote
from hedgerow.history.read.rows import Rows
from hedgerow.history.read.times import NONE


def advice_times(rows: Rows, delay: str | int | timedelta | None) -> tuple[Ints, str]:
    """The time just after which each row's advice happens, and that in words."""
    if isinstance(delay, timedelta):
        delay = f"{delay.total_seconds():.12g}s"
    target, uncut = rows.target.values, rows.cutoff == NONE
    lead = 1 if delay is None else _lead(str(delay).strip(), rows.target.timed)
    times = np.where(uncut, np.maximum(target, NONE + lead) - lead, rows.cutoff)
    otherwise = "just before its target" if delay is None else f"{delay} before its target"
    if not (count := int((uncut & rows.advised).sum())):
        return times, "Advice happens just after its cutoff." + ("" if delay is None else " The delay is not used.")
    if count == rows.advised.sum():
        return times, f"Advice happens {otherwise}."
    return times, f"Advice happens just after its cutoff, or {otherwise} in the {count:,} rows with no cutoff."


def _lead(delay: str, timed: bool) -> int:
    if not timed and not re.fullmatch(r"-?\d{1,18}", delay):
        raise HistoryError(f"the targets are integers, so --delay must be a whole number, not {quote(delay)}")
    lead = 1000 * duration_ms(delay) if timed else int(delay)
    if not 0 < lead < 2**62:
        raise HistoryError("--delay must be above zero, or advice would see its own outcome, and below 100,000 years")
    return lead
