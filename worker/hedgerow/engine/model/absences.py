"""Which experts a stream's open rounds lack.

The counts are kept up as the rounds change. So a list of streams, or a scrape, need read no round to find a feed that
is missing. A round stops counting once its own target or a later one is settled: its reading may never come, and no
forecast can help it now.
"""

from bisect import bisect_left
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.engine.model.round import Round


@final
@mypyc_attr(acyclic=True)
class Absences:
    """A stream has these only while one of its rounds lacks an expert."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}  # By expert, the rounds that lack it.
        self._rounds: list[Round] = []  # Sorted by target.

    def add(self, round_: Round) -> None:
        self._rounds.insert(self._place_of(round_), round_)
        for name in round_.lacks.names:
            self.counts[name] = self.counts.get(name, 0) + 1

    def remove(self, round_: Round) -> None:
        """The round must lack just the experts that it lacked when it was added."""
        del self._rounds[self._place_of(round_)]
        for name in round_.lacks.names:
            self.counts[name] -= 1
            if not self.counts[name]:
                del self.counts[name]

    def up_to(self, target: int) -> list[Round]:
        """The rounds whose targets are no later than this one."""
        return self._rounds[: bisect_left(self._rounds, (target + 1, ""), key=_order)]

    def _place_of(self, round_: Round) -> int:
        return bisect_left(self._rounds, _order(round_), key=_order)


def _order(round_: Round) -> tuple[int, str]:
    return round_.target, round_.horizon
