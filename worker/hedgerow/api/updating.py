"""Giving a combiner's engine an instalment of a history."""

from collections.abc import Sequence
from dataclasses import replace

from hedgerow.api.seen import Seen
from hedgerow.engine.engine import Engine
from hedgerow.engine.leads import REFRESH
from hedgerow.engine.loading import load
from hedgerow.engine.plans import Plans
from hedgerow.engine.state import Horizon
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

    def streams(self) -> list[str]:
        return [name for name, stream in self._engine.streams.items() if stream.horizons]

    def counts_steps(self, streams: Sequence[str]) -> bool:
        advised = (
            [each.name for each in self._horizons(name) if not each.name.startswith(REFRESH)] for name in streams
        )
        return any(names and all(map(str.isdecimal, names)) for names in advised)

    def classes(self, streams: Sequence[str]) -> list[str]:
        classes: set[str] = set()
        for name in streams:
            for horizon in self._horizons(name) if self._engine.plan_of(name).policy.shape == "classes" else ():
                kept = [each.round for page in horizon.journal.pages[-2:] for each in page.read()]
                for round_ in [*horizon.rounds.values(), *kept]:
                    classes.update(() if round_.forecasts.binary else round_.forecasts.classes.names)
        return sorted(classes)

    def _horizons(self, name: str) -> list[Horizon]:
        stream = self._engine.streams.get(name)
        return [] if stream is None else list(stream.horizons.values())


def fitted(engine: Engine, history: History) -> Engine:
    """One whose policies suit the history's forecasts. As in a backtest, a new combiner takes its loss from them."""
    if not history.learners:
        return engine
    policies = [plan.policy for plan in engine.plans.all]
    changed = {policy.streams: policy for policy in fit(history, policies, {}) if policy not in policies}
    if not changed:
        return engine
    if any(stream.horizons for stream in engine.streams.values()):
        raise ConfigError(f"the history holds {history.kind}, and the combiner has learned from other forecasts")
    heir = Engine(Plans([changed.get(policy.streams, policy) for policy in policies]))
    load(heir, [piece.record() for piece in engine.pieces()])
    return heir


def with_levels(engine: Engine, history: History) -> History:
    """Outcomes alone do not show that predictions are quantiles."""
    levels = sorted({level for name in history.streams for level in engine.plan_of(name).policy.quantiles})
    if history.learners or not levels:
        return history
    return replace(history, kind="quantiles", components={str(level): f"q{level}" for level in levels})


def refuse_other_targets(engine: Engine, history: History) -> None:
    for name in history.streams if history.events else ():
        stream = engine.streams.get(name)
        if stream is not None and stream.timed != history.timed and not stream.is_untouched():
            kind = "times" if stream.timed else "integers"
            raise HistoryError(f"the targets of the stream {name!r} are {kind}, and the history's are not")


def take(engine: Engine, history: History) -> Run:
    """Feed the events that the engine has not had."""
    seen = Seen(engine, history)
    return carry_on(engine, *seen.the_rest(), seen.open_rounds)
