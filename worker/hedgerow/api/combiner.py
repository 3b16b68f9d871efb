"""A combiner that takes advice and outcomes one at a time."""

import warnings
from collections.abc import Mapping
from copy import copy
from datetime import date
from typing import Any

import numpy as np

from hedgerow.engine.cloning import clone
from hedgerow.engine.engine import Engine
from hedgerow.engine.loading import load
from hedgerow.engine.plans import Plans
from hedgerow.engine.report import LearnerReport
from hedgerow.engine.tally import TROUBLES
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.events import values
from hedgerow.events.types import Prediction
from hedgerow.history.policies import make_policy

Target = int | str | date | np.integer[Any] | np.datetime64

# A combiner reads no clock. At this stamp every target is past, so no advice misses a deadline.
_STAMP = 2**62


class Combiner:
    """Combines forecasts with the worker's engine. The keywords are the keys of a `[[policy]]` table.

    >>> combiner = Combiner(rule="mean")
    >>> combiner.advise(1, {"gam": 10.0, "ar": 14.0}).value
    12.0
    >>> combiner.observe(1, 11.0)
    >>> combiner.report().loss
    1.0
    """

    def __init__(self, rule: str = "auto", **settings: Any) -> None:
        if "streams" in settings:
            raise ConfigError("`streams` cannot be set: the settings apply to every stream")
        self._engine = Engine(Plans([make_policy({"rule": rule, **settings})]))

    def advise(
        self, target: Target, forecasts: Mapping[str, Any], *, stream: str = "default", horizon: str | int | None = None
    ) -> Prediction | None:
        """Add forecasts to a round, and return its new prediction, or None if they change nothing.

        A forecast that is None or NaN sits the round out. Advice that cannot be used raises `RejectedError`.
        """
        self._engine.advise(values.advice(stream, target, forecasts, horizon, complete=True), _STAMP)
        return next(reversed(self._take()), None)

    def observe(self, target: Target, value: float | str | None, *, stream: str = "default") -> list[Prediction] | None:
        """Score the target's last predictions, at every horizon, and learn. None or NaN leaves its rounds open.

        Returns the predictions that `refresh` made, or None if it made none.
        """
        self._engine.settle(values.outcome(stream, target, value), _STAMP)
        return self._take() or None

    def clone(self, source: str, new: str) -> None:
        """Start a stream with another's weights, at every horizon. It may have another unit or size."""
        source_name, new_name = (values.outcome(name, 0, None).stream for name in (source, new))
        if not self._engine.holds(source_name):
            raise HedgerowError(f"there has been no advice for the stream {source!r}")
        clone(self._engine, self._engine.streams[source_name], new_name)
        self._take()

    def report(self, stream: str = "default", horizon: str | int | None = None) -> LearnerReport:
        """One learner's losses, regrets and weights."""
        named = values.advice(stream, 0, {}, horizon, complete=False)  # So that 7 and 1.0 name what they do in advice.
        if (report := self._engine.report(named.stream, named.horizon)) is None:
            raise HedgerowError(f"there has been no advice for the stream {stream!r} at the horizon {horizon!r}")
        return report

    def reports(self) -> list[LearnerReport]:
        return list(self._engine.reports())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Combiner":
        fork = copy(self)
        fork._engine = Engine(self._engine.plans)
        load(fork._engine, [piece.record() for piece in self._engine.pieces()])
        return fork

    def _take(self) -> list[Prediction]:
        self._engine.take_changes()
        if self._engine.tally.troubles:
            for trouble, stream in self._engine.take_tally().troubles:
                event, cause = TROUBLES[trouble]
                warnings.warn(f"in the stream {stream!r}, {event}: {cause}", RuntimeWarning, stacklevel=3)
        return self._engine.take_predictions()
