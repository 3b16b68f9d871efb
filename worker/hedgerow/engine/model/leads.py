"""The leads of a rolling curve: one that is sent again and again, with no horizons, as its targets draw near.

An outcome scores only the last revision. So the track of advice with no horizon learns the shortest lead, and its bias
and its intervals would be wrong for all the others. It therefore counts, for each *band* of leads, whether predictions
made there are always revised later. Once they are, the band gets a track of its own, such as "(lead 6h)". That track
learns from the first forecasts that each target had within the band, and predicts what is published there.

A round's *lead* is how far its target is beyond the highest one that has had an outcome.
"""

from bisect import bisect_left
from typing import Final

from mypy_extensions import i64

LEAD: Final = "(lead "  # Starts the name of a band's horizon.
LONGEST: Final = 2**62

ROLLING: Final = 24  # A band is rolling once so many of its predictions in a row were revised at a shorter lead.

# The longest lead of each band. The last band takes any longer one too.
_UNITS: Final = {"m": 60_000_000, "h": 3_600_000_000, "d": 86_400_000_000}
_TIMES: Final = [
    *[f"{minutes}m" for minutes in (1, 2, 4, 8, 15, 30)],
    *[f"{hours}h" for hours in (1, 2, 3, 6, 12)],
    *[f"{2**power}d" for power in range(10)],
]
_TIMED_ENDS: Final = [int(time[:-1]) * _UNITS[time[-1]] for time in _TIMES]
_NUMBERED_ENDS: Final = [1, 2, *[3 * 2**power for power in range(38)]]
BANDS: Final = 40


def band_of(lead: int, timed: bool) -> i64:
    ends = _TIMED_ENDS if timed else _NUMBERED_ENDS
    return min(bisect_left(ends, lead), len(ends) - 1)


def horizon_of_band(band: i64, timed: bool) -> str:
    return f"{LEAD}{_TIMES[band] if timed else _NUMBERED_ENDS[band]})"


def count_revisions(revised: dict[int, int], earlier_bands: i64, last_band: i64) -> None:
    """Count a settled round. It was last predicted in one band, and before that in those whose bits are set."""
    for band in range(i64(BANDS)):
        if band == last_band:
            revised.pop(band, None)
        elif earlier_bands >> band & 1:
            revised[band] = min(revised.get(band, 0) + 1, ROLLING)
