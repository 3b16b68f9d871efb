"""What became of events, apart from predictions and rejections."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Fate = Literal["repeated_advice", "repeated_outcome", "missing_outcome", "unmatched_outcome", "doubted_outcome"]
Dropped = Literal["round", "expert", "horizon"]


@dataclass
class Tally:
    fates: Counter[Fate] = field(default_factory=Counter)
    dropped: Counter[Dropped] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)  # Predictions made without an expert's forecast.

    def take(self) -> "Tally":
        """Hand over the counts, and start again from zero."""
        taken = Tally(self.fates, self.dropped, self.set_aside)
        self.fates, self.dropped, self.set_aside = Counter(), Counter(), Counter()
        return taken
