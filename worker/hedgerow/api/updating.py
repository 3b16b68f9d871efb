"""Giving a combiner's engine an instalment of a history."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hedgerow.api.seen import Seen
from hedgerow.engine import Engine, PredictionList
from hedgerow.engine.policy import REFRESH, Plans
from hedgerow.errors import ConfigError
from hedgerow.history.backtest.feed import carry_on
from hedgerow.history.backtest.run import Run
from hedgerow.history.policies import fit
from hedgerow.history.read.model import History
from hedgerow.history.read.options import HistoryError


class Earlier:
    """What an engine can tell the reader of the instalments that it has had."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def streams(self) -> Iterator[str]:
        return filter(self.has_forecast, self._engine.state.stream_names())

    def has_forecast(self, stream: str) -> bool:
        return bool(_horizons(self._engine, stream))

    def counts_steps(self, streams: Sequence[str]) -> bool:
        advised = ([each for each in _horizons(self._engine, name) if not each.startswith(REFRESH)] for name in streams)
        return any(names and all(map(str.isdecimal, names)) for names in advised)

    def classes(self, streams: Sequence[str]) -> list[str]:
        views = filter(None, map(self._engine.view, streams))
        return sorted({name for view in views if view.plan.policy.shape == "classes" for name in view.classes()})


def fitted(engine: Engine, history: History, predictions: PredictionList) -> Engine:
    """An engine whose policies suit the history. As in a backtest, a new combiner takes its loss from the forecasts."""
    if not history.learners:
        return engine
    policies = [plan.policy for plan in engine.plans.all]
    changed = {policy.streams: policy for policy in fit(history, policies, {}) if policy not in policies}
    if not changed:
        return engine
    if any(Earlier(engine).streams()):
        raise ConfigError(f"the history holds {history.kind}, and the combiner has learned from other forecasts")
    heir = Engine(
        Plans([changed.get(policy.streams, policy) for policy in policies], engine.plans.derivations), predictions
    )
    heir.state.load([piece.to_record() for piece in engine.state.pieces()])
    return heir


def with_levels(engine: Engine, history: History) -> History:
    """Outcomes alone do not show that predictions are quantiles."""
    levels = sorted({level for name in history.streams for level in engine.plans.match(name).policy.quantiles})
    if history.learners or not levels:
        return history
    return replace(history, kind="quantiles", components={str(level): f"q{level}" for level in levels})


def refuse_other_targets(engine: Engine, history: History) -> None:
    for name in history.streams if history.events else ():
        stream = engine.view(name)
        if stream is not None and not stream.takes_targets(history.timed):
            kind = "times" if stream.timed else "integers"
            raise HistoryError(f"the targets of the stream {name!r} are {kind}, and the history's are not")


def take(engine: Engine, history: History) -> Run:
    """Feed the events that the engine has not had."""
    seen = Seen(engine, history)
    run = carry_on(engine, *seen.the_rest(), seen.open_rounds)
    for name in seen.streams_with_forgotten_targets():
        engine.stop_waiting(name)  # No more of those outcomes will come, so it can judge them.
    return run


def _horizons(engine: Engine, name: str) -> list[str]:
    view = engine.view(name)
    return [] if view is None else view.horizons()
