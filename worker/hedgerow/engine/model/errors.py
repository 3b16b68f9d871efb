"""The errors of the numbers that a learner published, in the data's own unit.

The rule's ledger sums the policy's loss, and includes replayed history. These sums cover only what readers saw, so an
override counts in place of the combined value. An error is the published number less the outcome.
"""

import math
from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine.lookup.answers import Accuracy, Errors
from hedgerow.engine.records import ErrorFields
from hedgerow.engine.stored.changes import require
from hedgerow.rules.base.ledger import RECENT


@final
@mypyc_attr(acyclic=True)
class ErrorSums:
    def __init__(self) -> None:
        self.rounds: i64 = 0
        self._squared = 0.0
        self._absolute = 0.0
        self._signed = 0.0
        self._recent_squared = 0.0  # The recent sums are discounted each round, as the ledger's are.
        self._recent_absolute = 0.0
        self._recent_signed = 0.0

    def add(self, error: float) -> None:
        self.rounds += 1
        self._squared += error * error
        self._absolute += abs(error)
        self._signed += error
        self._recent_squared = RECENT * self._recent_squared + error * error
        self._recent_absolute = RECENT * self._recent_absolute + abs(error)
        self._recent_signed = RECENT * self._recent_signed + error

    def accuracy(self) -> Accuracy | None:
        """None before the first error."""
        if not self.rounds:
            return None
        recent_rounds = (1 - math.pow(RECENT, float(self.rounds))) / (1 - RECENT)
        recent = _means(recent_rounds, self._recent_squared, self._recent_absolute, self._recent_signed)
        return Accuracy(self.rounds, recent, _means(float(self.rounds), self._squared, self._absolute, self._signed))

    def to_fields(self) -> ErrorFields | None:
        if not self.rounds:
            return None
        return (
            self.rounds,
            self._squared,
            self._absolute,
            self._signed,
            self._recent_squared,
            self._recent_absolute,
            self._recent_signed,
        )

    def load(self, fields: ErrorFields) -> None:
        """Raises `ValueError` if no errors have these sums."""
        self.rounds = fields[0]
        self._squared, self._absolute, self._signed = fields[1:4]
        self._recent_squared, self._recent_absolute, self._recent_signed = fields[4:]
        sizes = [self._squared, self._absolute, self._recent_squared, self._recent_absolute]
        sizes += [abs(self._signed), abs(self._recent_signed)]
        require(all(0 <= size < math.inf for size in sizes), "a learner's errors are impossible")


def _means(rounds: float, squared: float, absolute: float, signed: float) -> Errors:
    return Errors(math.sqrt(squared / rounds), absolute / rounds, signed / rounds)
