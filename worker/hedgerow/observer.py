"""What a worker tells whoever watches it."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from hedgerow.engine import Engine, Tally
from hedgerow.events.types import Reason


@dataclass
class Work:
    """What one transaction did in one partition."""

    advice: int = 0  # Events are counted where they meet their fate, so a forwarded one counts once.
    outcomes: int = 0
    predictions: int = 0
    forwarded: int = 0
    misstamped: int = 0  # Events stamped in the future, or long before the event ahead of them.
    dead_letters: Counter[Reason] = field(default_factory=Counter)
    advice_stamps: list[int] = field(default_factory=list)  # A sample of the live advice's.
    tally: Tally = field(default_factory=Tally)
    bytes: int = 0  # Of all that it wrote.
    scratch_failure: str | None = None  # Why some state could not leave memory.


class Observer:
    """Watches nothing. The worker's own thread calls these, so they must be quick."""

    def __init__(self) -> None:
        self.engines_lock = threading.Lock()
        """The worker holds it while it feeds its engines. Another thread must hold it to read them."""

    def turned(self) -> None:
        """The loop is alive, whether or not the services are."""

    def serving(self, engines: Mapping[int, Engine] | None) -> None:
        """The worker's engines by partition, or None while it waits for partitions or restores them."""

    def committed(self, work: list[Work], took_s: float) -> None:
        """A transaction has committed."""

    def aborted(self) -> None:
        """A transaction failed, or its result is unknown. The worker will restore."""

    def rewound(self) -> None:
        """A restore found Kafka older than Redis in one partition."""

    def redis_lost(self, copies: int) -> None:
        """Redis has lost copies of partitions that this worker wrote, as when it evicts them."""

    def behind(self, lag: int, redis_s: float) -> None:
        """How many input records are not yet processed, and the age of the oldest commit that Redis lacks."""
