"""An endless feed of the bundled series, an hour of them each second, for workers that are already running."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace

from hedgerow.client import Client
from hedgerow.config import Config
from hedgerow.demo.series import Stamped
from hedgerow.events.types import Advice, Outcome

_HOUR_MS = 3_600_000


def feed(config: Config, events: Sequence[Stamped]) -> None:
    client = Client(config=config)
    # A specialist says that it sits a round out, or it would be reported as having gone silent.
    asleep: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for second, event in schedule(events, int(time.time())):
        time.sleep(max(second - time.time(), 0))
        if isinstance(event, Advice):
            asleep[event.stream].update(dict.fromkeys(event.forecasts))
            forecasts = asleep[event.stream] | event.forecasts
            client.advise(event.stream, event.target, forecasts, complete=event.complete)
        else:
            client.observe(event.stream, event.target, event.value)


def schedule(events: Sequence[Stamped], start_s: int) -> Iterator[tuple[int, Advice | Outcome]]:
    """The events again and again, each with the second at which to send it, and its target moved to match."""
    first, last = events[0][0] // _HOUR_MS, events[-1][0] // _HOUR_MS
    for shift in count(start_s - first, last - first + 1):
        for stamp, event in events:
            hour = int(datetime.fromisoformat(str(event.target)).timestamp()) // 3600
            target = datetime.fromtimestamp(hour + shift, UTC).isoformat()
            yield stamp // _HOUR_MS + shift, replace(event, target=target)
