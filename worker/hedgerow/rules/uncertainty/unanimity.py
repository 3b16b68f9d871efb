"""How often the experts were right when all said the very same, as they do of solar power at night."""

from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.panel import Panel

MEMORY: Final = 50.0


@final
@mypyc_attr(acyclic=True)
class Unanimity:
    def __init__(self) -> None:
        self.rounds = 0.0
        self.right = 0.0  # A recent share.

    def visit(self, fields: Fields) -> None:
        self.rounds = fields.amount(self.rounds)
        self.right = fields.amount(self.right)

    def learn(self, was_right: bool) -> None:
        """Take a unanimous round."""
        self.rounds += 1
        self.right += ((1.0 if was_right else 0.0) - self.right) / min(self.rounds, MEMORY)


def is_unanimous(panel: Panel) -> bool:
    """A lone expert always agrees with itself, so it counts only when it says 0."""
    first = panel.forecasts[0]
    for i in range(1, panel.count):
        if panel.forecasts[i] != first:
            return False
    return panel.count > 1 or first == 0
