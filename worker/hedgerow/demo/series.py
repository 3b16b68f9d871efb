"""The bundled series, as events."""

from importlib.resources import as_file, files

from hedgerow.events.types import Advice, Outcome
from hedgerow.history.events import read_events

Stamped = tuple[int, Advice | Outcome]

CREDIT = "Data: Trindade (doi:10.24432/C58C86) and Chen (doi:10.24432/C5JS49), UCI repository, CC BY 4.0."


def bundled_events() -> list[Stamped]:
    """Both series in the order in which they happened, with their stamps from 2014."""
    events: list[Stamped] = []
    for name in ("load.csv.gz", "pm25.csv.gz"):
        with as_file(files("hedgerow.demo") / "data" / name) as path:
            events += read_events(path)
    return sorted(events, key=lambda event: event[0])
