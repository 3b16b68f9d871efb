"""A combiner, which takes events, curves and frames, and keeps its state in a file."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from hedgerow.api import saving, updating
from hedgerow.api.policies import configured, derived_in, overlaid, with_rule
from hedgerow.api.reading import Reading, options_of, reading_of
from hedgerow.api.tables import Tables
from hedgerow.api.timestamps import UNDATED, arrival_for
from hedgerow.api.versions import Versions, replacing_unchanged, version_of
from hedgerow.engine import (
    TROUBLES,
    Dropped,
    Engine,
    Explanation,
    LearnerReport,
    PredictionList,
    exclusion,
    explain,
    forecasts,
)
from hedgerow.engine.policy import Plans, Policy
from hedgerow.engine.records import Exclusion
from hedgerow.errors import NotFoundError
from hedgerow.events import values
from hedgerow.events.types import Prediction, RejectedError
from hedgerow.events.values import outcome_curve
from hedgerow.history.policies import make_policy
from hedgerow.history.read.instalments import read_instalment
from hedgerow.history.read.model import History
from hedgerow.history.read.options import Duration
from hedgerow.operations import archive
from hedgerow.storage.formats import check_format, decode_stream

Target = int | str | date | np.integer[Any] | np.datetime64

# A combiner's own timestamps say nothing of when an outcome came, and `update` words its drops as a backtest does.
_NEVER_WARNED = frozenset({"early_outcome"})
_DROPS = frozenset(get_args(Dropped))


class Combiner:
    """Combines forecasts with the worker's engine. The keywords are the keys of a `[[policy]]` table.

    They and the rule are laid over the policies of `config`, a configuration file, if one is named.

    >>> combiner = Combiner(rule="mean")
    >>> combiner.advise(1, {"gam": 10.0, "ar": 14.0}).value
    12.0
    >>> combiner.observe(1, 11.0)
    >>> combiner.report().loss
    1.0
    """

    _engine: Engine
    _predictions: PredictionList
    _reading: Reading
    _versions: Versions

    def __init__(self, rule: str | None = None, *, config: str | PathLike[str] | None = None, **settings: Any) -> None:
        self._start(Plans(overlaid(configured(config), with_rule(rule, settings)), derived_in(config)), {}, {})

    def advise(
        self, target: Target, forecasts: Mapping[str, Any], *, stream: str = "default", horizon: str | int | None = None
    ) -> Prediction | None:
        """Add forecasts to a round, and return its new prediction, or None if they change nothing.

        A forecast that is None or NaN sits the round out. Advice that cannot be used raises `RejectedError`.
        """
        advice = values.advice(stream, target, forecasts, horizon, complete=True)
        self._engine.advise(advice, arrival_for(self._engine, advice.stream, [advice.target]))
        return next(iter(self._take(advice.stream)), None)

    def advise_curve(
        self,
        targets: Iterable[Any],
        forecasts: Any,
        *,
        stream: str = "default",
        horizons: Iterable[Any] | None = None,
        horizon: str | int | None = None,
    ) -> list[Prediction]:
        """Advise up to 10,000 targets, and return the new predictions, in the same order.

        `forecasts` has a list, an array or a series for each expert, and may be a frame. They are paired with `targets`
        and `horizons` by position. An invalid entry, or a series whose index disagrees, raises `RejectedError`, and
        nothing changes. Entries that are only late are left out, with a warning.
        """
        curve = values.advice_curve(stream, targets, forecasts, horizons, horizon, complete=True)
        progress = self._engine.take_curve(curve, arrival_for(self._engine, curve.stream, curve.targets))
        return self._take(curve.stream, progress.complaint(curve) if progress.left_out else None)

    def observe(
        self,
        target: Target,
        value: float | str | UnsetType | None = UNSET,
        *,
        stream: str = "default",
        withdraw: bool = False,
    ) -> list[Prediction] | None:
        """Score the target's last predictions, at every horizon, and learn. None or NaN leaves its rounds open.

        Another value for a kept target corrects its outcome, and `withdraw` takes that back.
        Returns the predictions that `refresh` made, or None if it made none.
        """
        outcome = values.outcome(stream, target, value, withdraw)
        try:
            self._engine.take_outcome(outcome, arrival_for(self._engine, outcome.stream, [outcome.target]))
        except RejectedError:
            self._engine.take_tally()  # The error says it all, so the next call has nothing to warn of.
            raise
        return self._take(outcome.stream) or None

    def observe_curve(
        self,
        targets: Iterable[Any],
        values: Iterable[Any] | None = None,
        *,
        stream: str = "default",
        withdraw: bool = False,
    ) -> list[Prediction] | None:
        """Like `observe`, for up to 10,000 targets. Invalid and late entries fare as in `advise_curve`."""
        curve = outcome_curve(stream, targets, values, withdraw)
        progress = self._engine.take_curve(curve, arrival_for(self._engine, curve.stream, curve.targets))
        return self._take(curve.stream, progress.complaint(curve) if progress.left_out else None) or None

    def update(
        self,
        frame: Any = None,
        *,
        outcomes: Any = None,
        delay: Duration | None = None,
        step: Duration | None = None,
        lag: Duration | None = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        experts: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        missing: Sequence[str] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        day_first: bool | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> Any:
        """Take a frame or a file of forecasts, outcomes or both, as a backtest would.

        Rows that it has seen change nothing, and a changed outcome is a correction. Returns the new predictions, and
        those of the frame's rounds that are still open, under the frame's own column names.

        The keywords are those of `backtest`. All but `outcomes` are remembered, also by `save`, until given anew.
        """
        reading = self._reading | reading_of(
            delay=delay,
            step=step,
            lag=lag,
            columns=columns,
            experts=experts,
            ignore=ignore,
            missing=missing,
            sheet=sheet,
            encoding=encoding,
            day_first=day_first,
            decimal=decimal,
        )
        options = options_of(reading, outcomes=outcomes, earlier=updating.Earlier(self._engine))
        history, source, doubts = read_instalment(frame, options, self._policies())
        updating.refuse_other_targets(self._engine, history)
        self._engine = updating.fitted(self._engine, history, self._predictions)
        self._reading = reading
        history = updating.with_levels(self._engine, history)
        self._engine.take_tally()
        run = updating.take(self._engine, history)
        table = Tables(source, history).own_predictions(run)
        if lines := doubts + run.warnings():
            warnings.warn("\n".join(lines), RuntimeWarning, stacklevel=2)
        self._warn_of_troubles(_NEVER_WARNED | _DROPS, stacklevel=3)
        return table

    def forecast(
        self,
        stream: str = "default",
        *,
        start: Target | None = None,
        end: Target | None = None,
        horizon: str | int | None = None,
    ) -> list[Prediction]:
        """By target, the last prediction of each open round. With a `start`, kept rounds count too.

        Both ends are included, and a date as `end` includes its whole day.
        """
        name, label = _learner(stream, horizon)
        first, last = (None if target is None else _target(target) for target in (start, end))
        return forecasts(self._engine.state.read, name, first, last, label)

    def explain(self, target: Target, *, stream: str = "default", horizon: str | int | None = None) -> Explanation:
        """What went into an open or kept round, and what came of it. With no horizon, it is the one predicted last."""
        name, label = _learner(stream, horizon)
        return explain(self._engine.state.read, name, _target(target), label)

    def override(
        self,
        target: Target,
        value: float | None,
        *,
        reason: str = "",
        stream: str = "default",
        horizon: str | int | None = None,
    ) -> Prediction | None:
        """Publish a value by hand for an open round of numbers, through any later advice. It teaches nothing.

        A value needs a reason, and None clears the override. With no horizon, the round is the one predicted last.
        Returns the new prediction, or None if nothing changes. What cannot be done raises `RejectedError`.
        """
        given = values.outcome(stream, target, value)
        if given.value is None and value is not None:
            raise RejectedError("invalid_value", f"the override {value} must be a number, or None to clear it")
        name, label = _learner(stream, horizon)
        arrival = arrival_for(self._engine, name, [given.target])
        self._engine.override(name, given.target, label, given.value, reason, arrival)
        return next(iter(self._take(name)), None)

    def exclude(self, expert: str, *, streams: str = "*") -> list[Prediction]:
        """Take an expert out of the predictions of the streams that match, also of those that start later.

        It is still recorded and scored. Returns the revised predictions of the open rounds.
        """
        return self._steer(expert, streams, is_excluded=True)

    def include(self, expert: str, *, streams: str = "*") -> list[Prediction]:
        """Put an excluded expert back, with what it has forecast meanwhile. Returns the revised predictions.

        If a policy excludes the expert, it stays out there, with a warning.
        """
        return self._steer(expert, streams, is_excluded=False)

    def clone(self, source: str, new: str) -> None:
        """Start a stream with another's weights, at every horizon. It may have another unit or size."""
        source_name, new_name = (values.outcome(name, 0, None).stream for name in (source, new))
        if not self._engine.holds(source_name):
            raise NotFoundError(f"there has been no advice for the stream {source!r}")
        self._engine.clone(self._engine.state.records_of(source_name), new_name)
        self._take(new_name)

    def report(self, stream: str = "default", horizon: str | int | None = None) -> LearnerReport:
        """One learner's losses, regrets and weights."""
        name, label = _learner(stream, horizon)
        view = self._engine.view(name)
        if view is None or (report := view.report(label)) is None:
            raise NotFoundError(f"there has been no advice for the stream {stream!r} at the horizon {horizon!r}")
        return report

    def reports(self) -> list[LearnerReport]:
        return self._engine.state.reports()

    def history(self, streams: str = "*", *, start: Target | None = None, end: Target | None = None) -> Any:
        """The kept and open rounds of the streams that match, as a frame with the columns of `hedgerow history`.

        Both ends are included, and a date as `end` includes its whole day. The frame is pandas' if that is installed,
        or else polars', or else an Arrow table. Streams of different kinds raise `HistoryError`.
        """
        from hedgerow.api.past import history_frame  # It loads Arrow, which few programs need.

        first, last = (None if target is None else str(_target(target)) for target in (start, end))
        return history_frame(self._engine, streams, first, last)

    def save(self, path: str | PathLike[str]) -> None:
        """Write an export, which `load` and `hedgerow import` take. If that fails, the old file stays whole.

        Raises `HedgerowError` if the file has changed since this combiner loaded or last saved it.
        """
        with replacing_unchanged(Path(path), self._versions) as draft:
            entries = saving.entries_of(self._engine)
            archive.write_entries(draft, self._header(), entries, [], self._engine.state.exclusions())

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
        version = version_of(Path(path))
        reader = archive.Reader(Path(path))
        streams = {entry.stream: records for _, entry, records in reader.streams()}
        policies = saving.policies_of(reader.header, streams) if config is None else configured(config)
        derivations = archive.derivations_from(reader.header.derivations) if config is None else derived_in(config)
        plans = Plans(overlaid(policies, settings), derivations)
        combiner = cls.__new__(cls)
        notes = [f"the export was incomplete: {reason}" for reason in reader.trailer.incomplete]
        notes += combiner._start(plans, reader.header.reading, streams, reader.trailer.exclusions, accept_policy_change)
        for note in notes:
            warnings.warn(note, RuntimeWarning, stacklevel=2)
        combiner._versions = version
        return combiner

    def __getstate__(self) -> dict[str, Any]:
        """Plain values only, so that a later release can read them."""
        header = self._header()
        streams = {entry.stream: entry.records for entry in saving.entries_of(self._engine)}
        settings = {"format": header.format, "policies": header.policies, "reading": header.reading}
        exclusions = msgspec.to_builtins(self._engine.state.exclusions())
        settings["derivations"] = header.derivations
        return {**settings, "streams": streams, "exclusions": exclusions, "versions": self._versions}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"])
        streams = {name: decode_stream(data, state["format"]) for name, data in state["streams"].items()}
        exclusions = msgspec.convert(state.get("exclusions", []), list[Exclusion])
        derivations = archive.derivations_from(state.get("derivations", {}))
        plans = Plans([make_policy(table) for table in state["policies"]], derivations)
        self._start(plans, state["reading"], streams, exclusions)
        self._versions = dict(state.get("versions", {}))

    def _policies(self) -> list[Policy]:
        return [plan.policy for plan in self._engine.plans.all]

    def _header(self) -> archive.Header:
        return archive.header_of("combiner", self._policies(), self._reading, self._engine.plans.derivations)

    def _start(
        self,
        plans: Plans,
        reading: Reading,
        streams: saving.Streams,
        exclusions: Sequence[Exclusion] = (),
        may_discard: bool = False,
    ) -> list[str]:
        """Returns what the policies did to the streams."""
        self._predictions = PredictionList()
        self._engine = Engine(plans, self._predictions)
        self._reading = reading
        self._versions = {}
        consequences = saving.restore(self._engine, streams, exclusions, may_discard)
        self._predictions.take()
        return consequences

    def _steer(self, expert: str, streams: str, is_excluded: bool) -> list[Prediction]:
        command = exclusion(expert, streams, is_excluded)
        self._engine.exclude(command, UNDATED)
        self._engine.finish_deriving()
        self._engine.state.take_changes()
        predictions = self._predictions.take()
        if objection := self._engine.objection_to(command):
            warnings.warn(objection, RuntimeWarning, stacklevel=3)
        return predictions

    def _take(self, name: str, complaint: str | None = None) -> list[Prediction]:
        """Finish an event of this stream: give its warnings, and return its predictions, but not its totals'."""
        engine = self._engine
        # An outcome from a worker's export may have been waiting for this advice. And the event had no true time.
        engine.stop_waiting(name, restart_expiry=True)
        engine.state.take_changes()
        predictions = [each for each in self._predictions.take() if each.stream == name]
        if complaint:
            warnings.warn(f"in the stream {name!r}, {complaint}", RuntimeWarning, stacklevel=3)
        if engine.tally.troubles:
            self._warn_of_troubles(_NEVER_WARNED, stacklevel=4)
        return predictions

    def _warn_of_troubles(self, but_for: frozenset[str], stacklevel: int) -> None:
        tally = self._engine.take_tally()
        for trouble, stream in tally.troubles:
            if trouble not in but_for:
                event, cause = TROUBLES[trouble][0], tally.cause_of(trouble, [stream])
                warnings.warn(f"in the stream {stream!r}, {event}: {cause}", RuntimeWarning, stacklevel=stacklevel)


def trained(history: History, plans: Plans, reading: Reading) -> Combiner:
    """One that has had a whole history, whose backtest has given the warnings."""
    combiner = Combiner.__new__(Combiner)
    combiner._start(plans, reading, {})
    updating.take(combiner._engine, history)
    combiner._engine.take_tally()
    return combiner


def _learner(stream: str, horizon: str | int | None) -> tuple[str, str | int | None]:
    """So that 7 and 1.0 name what they do in advice."""
    advice = values.advice(stream, 0, {}, horizon, complete=False)
    return advice.stream, advice.horizon


def _target(target: Target) -> str | int:
    return values.outcome("default", target, None).target
