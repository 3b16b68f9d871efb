"""The bundled series, as events."""

from collections.abc import Sequence
from importlib.resources import as_file, files

from msgspec.structs import replace

from hedgerow.engine.policy import Policy, policy_for
from hedgerow.events.types import Advice, Outcome
from hedgerow.history.events import read_events

Stamped = tuple[int, Advice | Outcome]

CREDIT = "Data: Trindade (doi:10.24432/C58C86) and Chen (doi:10.24432/C5JS49), UCI repository, CC BY 4.0."
DAY_AHEAD = "electricity/load"


def with_refresh(policies: Sequence[Policy]) -> tuple[Policy, ...]:
    """The policies, with the day-ahead series predicted again as its hour nears."""
    return replace(policy_for(policies, DAY_AHEAD), streams=DAY_AHEAD, refresh=("3h", "1h")), *policies


def bundled_events() -> list[Stamped]:
    """Both series in the order in which they happened, with their stamps from 2014."""
    events: list[Stamped] = []
    for name in ("load.csv.gz", "pm25.csv.gz"):
        with as_file(files("hedgerow.demo") / "data" / name) as path:
            events += read_events(path)
    return sorted(events, key=lambda event: event[0])
