"""Counts of what became of events, apart from predictions and rejections. They feed the metrics and the warnings."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from hedgerow.engine.records import Reach
from hedgerow.events import limits

Fate = Literal[
    "repeated_advice",
    "repeated_outcome",
    "missing_outcome",
    "unmatched_outcome",
    "doubted_outcome",
    "corrected",
    "withdrawn",
]
Dropped = Literal["round", "expert", "horizon", "outcome"]
Oddity = Literal["stale_outcome", "early_outcome", "far_outcome"]
PartTrouble = Literal["late_part", "unfit_part", "stalled_parts"]
Trouble = Dropped | Oddity | PartTrouble | Literal["superseded_outcome", "late_correction"]
Expired = Literal["stream", "expert", "round"]

# For each trouble, what happened and the likely cause.
TROUBLES: dict[Trouble, tuple[str, str]] = {
    "round": (
        "open rounds were dropped unscored",
        "the stream is at its limit: send the missing outcomes, or raise the policy's `open_rounds`",
    ),
    "expert": (
        "the longest-silent experts were dropped",
        f"a learner keeps {limits.EXPERTS:,}: give each model one lasting name",
    ),
    "horizon": (
        "learners were dropped",
        f"a stream keeps {limits.HORIZONS:,} horizons: check that `horizon` is a lead, and not a time",
    ),
    "outcome": (
        "outcomes stopped waiting for their advice",
        f"{limits.UNSCORED_OUTCOMES:,} may wait in a stream: send advice before its outcome",
    ),
    "stale_outcome": (
        "outcomes are older than all that their stream remembers, and teach it nothing",
        "history was sent again, a correction came too late for `keep`, or the targets are in another unit",
    ),
    "late_correction": (
        "corrections came too late, and were not learned",
        "their targets are no longer kept: raise the policy's `keep`",
    ),
    "superseded_outcome": (
        "outcomes were passed over, since their targets have other values with later timestamps",
        "old readings were sent again: a correction must have a later timestamp than the value that it corrects",
    ),
    "early_outcome": (
        "outcomes have timestamps long before their own targets",
        "local time is sent as UTC, or a date is mistyped: add the offset to targets, or set the policy's `timezone`",
    ),
    "far_outcome": (
        "outcomes have targets far beyond all others of their stream",
        "the targets are in another unit, such as milliseconds for seconds",
    ),
    "late_part": (
        "predictions or outcomes came too late for a total or a period",
        "its round was frozen or settled, or is no longer kept: check the `gate` and `keep` of the derived stream",
    ),
    "unfit_part": (
        "predictions or outcomes do not fit a total or a period",
        "parts must be plain numbers, with one kind of target, on the period's steps, and within the policy's `range`",
    ),
    "stalled_parts": (
        "a total or a period stopped waiting for its parts, and took its own events",
        "a part has stopped, or its worker is far behind: `hedgerow streams` names the missing parts",
    ),
}


@dataclass
class Tally:
    fates: Counter[Fate] = field(default_factory=Counter)
    dropped: Counter[Dropped] = field(default_factory=Counter)
    set_aside: Counter[str] = field(default_factory=Counter)  # Predictions made without an expert's forecast.
    expired: Counter[Expired] = field(default_factory=Counter)
    troubles: Counter[tuple[Trouble, str]] = field(default_factory=Counter)  # By kind and stream.
    reaches: dict[str, Reach] = field(default_factory=dict)  # By stream, the `keep` that its late outcomes needed.

    def note_reach(self, stream: str, reach: Reach) -> None:
        self.reaches[stream] = reach.further(self.reaches.get(stream))

    def cause_of(self, trouble: Trouble, streams: Iterable[str]) -> str:
        """The likely cause of a trouble in these streams, with the `keep` that would have avoided it."""
        cause = TROUBLES[trouble][1]
        reach = None
        for stream in streams if trouble in ("late_correction", "stale_outcome") else ():
            reach = self.reaches[stream].further(reach) if stream in self.reaches else reach
        return cause if reach is None else f"{cause}. `{reach.setting()}` would have covered them"

    def add(self, other: "Tally") -> None:
        self.fates.update(other.fates)
        self.dropped.update(other.dropped)
        self.set_aside.update(other.set_aside)
        self.expired.update(other.expired)
        self.troubles.update(other.troubles)
        for stream, reach in other.reaches.items():
            self.note_reach(stream, reach)
