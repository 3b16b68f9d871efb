"""An outline of the settled targets whose outcomes a stream has forgotten, so that it never learns one twice.

Evenly spaced targets make one span, however many they are. Beyond `limits.SPANS` the two nearest spans are joined, and
the result may cover targets that were never settled. No settled target is ever left out.
"""

import math
from operator import attrgetter
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.events import limits


@final
@mypyc_attr(acyclic=True)
class Span:
    """The targets `low`, `low + step` and so on up to `high`, of which `count` were settled."""

    def __init__(self, low: int, high: int, step: int, count: int) -> None:
        self.low = low
        self.high = high
        self.step = step  # 0 for a lone target.
        self.count = count

    def covers(self, target: int) -> bool:
        return self.low <= target <= self.high and (target - self.low) % (self.step or 1) == 0

    def is_exact(self) -> bool:
        """Whether every target that it covers was settled."""
        return self.count == (self.high - self.low) // (self.step or 1) + 1

    def count_from(self, target: int) -> int:
        """At most how many of its settled targets are this one, or higher."""
        return 0 if target > self.high else min(self.count, (self.high - target) // (self.step or 1) + 1)

    def take(self, target: int) -> bool:
        """Count a target that it covers, or that is the next at either end. Returns whether it was one."""
        if target == self.high + self.step:
            self.high = target
        elif target == self.low - self.step:
            self.low = target
        elif not self.covers(target):
            return False
        self.count += 1
        return True

    def join(self, other: "Span") -> None:
        """Grow to cover another span too, which must start no lower than this one."""
        self.step = math.gcd(self.step, other.step, other.low - self.low)
        self.high = max(self.high, other.high)
        self.count += other.count


def add_targets(spans: list[Span], targets: list[int]) -> None:
    """Make the spans cover these sorted targets too. The spans stay sorted by their lowest target."""
    before = len(spans)
    for index, target in enumerate(targets):
        if not _take(spans, target):
            spans.append(Span(target, target, _step_from(targets, index), 1))
    if len(spans) > max(before, 1):
        spans.sort(key=attrgetter("low"))
    while len(spans) > limits.SPANS:
        _join_the_nearest(spans)


def _take(spans: list[Span], target: int) -> bool:
    for span in reversed(spans):  # noqa: SIM110 - `take` has an effect
        if span.take(target):
            return True
    return False


def _step_from(targets: list[int], index: int) -> int:
    """The step between the three targets from this index on, or 0. Two are not enough: one may be a stray."""
    if index + 2 >= len(targets):
        return 0
    step = targets[index + 1] - targets[index]
    return step if targets[index + 2] - targets[index + 1] == step else 0


def _join_the_nearest(spans: list[Span]) -> None:
    gaps = [spans[index + 1].low - spans[index].high for index in range(len(spans) - 1)]
    index = gaps.index(min(gaps))
    spans[index].join(spans.pop(index + 1))
