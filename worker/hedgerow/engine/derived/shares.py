"""How the gap between a total's value and the sum of its parts is shared out, so that the parts add up.

A part that has caused more of the sum's error takes more of the gap. Its share is in proportion to the recent mean of
its own error times the sum's, and is never negative. That needs one number for each part.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.engine.derived.gathering import Gathering

_FADE: Final = 1 - 1 / 500  # At each target.


@final
@mypyc_attr(acyclic=True)
class Shares:
    def __init__(self, covariances: list[float], lessons: int) -> None:
        self.covariances = vec[float](covariances)  # Faded sums. Only their ratios matter.
        self.lessons = lessons

    def of(self, predictions: list[float]) -> tuple[float, ...]:
        """Each part's share. Before anything is learned, it goes by the size of the parts' predictions."""
        claims = [max(covariance, 0.0) for covariance in self.covariances]
        if not any(claims):
            claims = [abs(value) for value in predictions] if any(predictions) else [1.0] * len(predictions)
        total = math.fsum(claims)
        return tuple([claim / total for claim in claims])

    def learn(self, gathering: Gathering) -> None:
        """Learn from a target whose parts all have their outcomes. After a correction, it keeps its first age."""
        lesson = gathering.lesson
        if lesson is None:
            lesson = self.lessons = self.lessons + 1
            for place in range(len(self.covariances)):
                self.covariances[place] *= _FADE
        if not gathering.is_taught:
            self._add(gathering, lesson, 1.0)
            gathering.set_lesson(lesson, is_taught=True)

    def unlearn(self, gathering: Gathering) -> None:
        """Take back what a target has taught, before any of its numbers changes."""
        if gathering.is_taught and gathering.lesson is not None:
            self._add(gathering, gathering.lesson, -1.0)
            gathering.set_lesson(gathering.lesson, is_taught=False)

    def _add(self, gathering: Gathering, lesson: int, sign: float) -> None:
        weight = sign * math.pow(_FADE, float(max(self.lessons - lesson, 0)))
        outcomes = gathering.outcomes
        for tray in gathering.predictions.values():
            if tray.is_full() and outcomes.is_full():
                error_of_sum = math.fsum(outcomes.numbers()) - math.fsum(tray.numbers())
                for place in range(len(self.covariances)):
                    self.covariances[place] += weight * error_of_sum * (outcomes.values[place] - tray.values[place])
