"""Lulls are the rounds in which there is nothing to forecast, as of solar power at night.

Their errors are far smaller than the others', so they are kept apart: they get no bias, their intervals are narrow, and
they teach nothing about the other rounds. Two kinds of round may be lulls: those in which every expert says the very
same, and those whose prediction is next to 0. Each kind is one only while its errors have in fact been small.
"""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.panel import Panel

LULL_MEMORY: Final = 50.0
NEGLIGIBLE: Final = 0.2  # Times the usual error.

# The kinds of round.
BUSY: Final = -1
UNANIMOUS: Final = 0
FAINT: Final = 1


@final
@mypyc_attr(acyclic=True)
class Lulls:
    def __init__(self) -> None:
        # For each kind of round that may be a lull.
        self.rounds = zeros(2)
        self.errors = zeros(2)  # The mean absolute error.

    def visit(self, fields: Fields) -> None:
        self.rounds = fields.numbers(self.rounds)
        self.errors = fields.numbers(self.errors)

    def is_lull(self, kind: i64, usual_error: float) -> bool:
        """Whether rounds of this kind have had next to no error, as they are presumed to until there has been one."""
        return kind != BUSY and self.errors[kind] <= NEGLIGIBLE * usual_error

    def forget_unit(self) -> None:
        self.errors = zeros(2)

    def learn(self, kind: i64, error: float) -> None:
        """Take the error of a round of this kind."""
        if kind != BUSY:
            self.rounds[kind] = max(self.rounds[kind], 0.0) + 1
            self.errors[kind] += (abs(error) - self.errors[kind]) / min(self.rounds[kind], LULL_MEMORY)


def kind_of(panel: Panel, prediction: float, usual_error: float) -> i64:
    """The kind of lull that a round might be, or `BUSY`."""
    if _is_unanimous(panel):
        return UNANIMOUS
    return FAINT if abs(prediction) < NEGLIGIBLE * usual_error else BUSY


def _is_unanimous(panel: Panel) -> bool:
    """A lone expert always agrees with itself, so it counts only when it says 0."""
    first = panel.forecasts[0]
    for i in range(1, panel.count):
        if panel.forecasts[i] != first:
            return False
    return panel.count > 1 or first == 0
