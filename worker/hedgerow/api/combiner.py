"""A combiner that takes advice and outcomes one at a time."""

import warnings
from collections.abc import Mapping
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from hedgerow.api import saving
from hedgerow.config import load_config
from hedgerow.engine.cloning import clone
from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.engine.policy import Policy
from hedgerow.engine.report import LearnerReport
from hedgerow.engine.tally import TROUBLES
from hedgerow.errors import HedgerowError
from hedgerow.events import values
from hedgerow.events.types import Prediction
from hedgerow.history.policies import make_policy
from hedgerow.operations import archive
from hedgerow.storage.encoding import check_format, decode_stream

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
        self._engine = Engine(Plans(saving.overlaid([Policy()], {"rule": rule, **settings})))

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

    def save(self, path: str | PathLike[str]) -> None:
        """Write an export, which `load` and `hedgerow import` take. If that fails, the old file stays whole."""
        with archive.replacing(Path(path)) as draft:
            archive.write_entries(draft, self._header(), saving.entries_of(self._engine), [])

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        config: str | PathLike[str] | None = None,
        accept_policy_change: bool = False,
        **settings: Any,
    ) -> Self:
        """Open what `save` or `hedgerow export` wrote, under the policies that it carries.

        `config` names a configuration file whose policies take their place, and the further keywords change the keys
        of every policy. A change that would discard learning raises `ConfigError`, unless it is accepted.
        """
        reader = archive.Reader(Path(path))
        streams = {entry.stream: records for _, entry, records in reader.streams()}
        policies = saving.policies_of(reader.header, streams) if config is None else load_config(Path(config)).policies
        plans = Plans(saving.overlaid(policies, settings))
        if not accept_policy_change:
            saving.refuse_discards(plans, streams)
        combiner = cls.__new__(cls)
        notes = [f"the export was incomplete: {reason}" for reason in reader.trailer.incomplete]
        for note in notes + combiner._restore(plans, streams):
            warnings.warn(note, RuntimeWarning, stacklevel=2)
        return combiner

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only, so that a later release can read them."""
        header = self._header()
        streams = {entry.stream: entry.records for entry in saving.entries_of(self._engine)}
        return {"format": header.format, "policies": header.policies, "streams": streams}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"])
        streams = {name: decode_stream(data, state["format"]) for name, data in state["streams"].items()}
        self._restore(Plans([make_policy(table) for table in state["policies"]]), streams)

    def _header(self) -> archive.Header:
        return archive.header_of("combiner", [plan.policy for plan in self._engine.plans.all])

    def _restore(self, plans: Plans, streams: saving.Streams) -> list[str]:
        self._engine = Engine(plans)
        return saving.restore(self._engine, streams)

    def _take(self) -> list[Prediction]:
        self._engine.take_changes()
        if self._engine.tally.troubles:
            for trouble, stream in self._engine.take_tally().troubles:
                event, cause = TROUBLES[trouble]
                warnings.warn(f"in the stream {stream!r}, {event}: {cause}", RuntimeWarning, stacklevel=3)
        return self._engine.take_predictions()
