"""The steps that a learner takes. A round's life and a replay of it take the same ones."""

from mypy_extensions import i64

from hedgerow.engine import overflow
from hedgerow.engine.draws import draw
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.roster import Roster, roster_of, sorted_roster
from hedgerow.engine.rounds import Round
from hedgerow.engine.shapes import Value
from hedgerow.engine.state import Horizon
from hedgerow.events import limits
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel


def predict(horizon: Horizon, round_: Round, panel: Panel) -> tuple[Memo, Roster]:
    """Predict a round that has a forecast. The panel gets the weights, and the roster names its rows."""
    forecasts = round_.forecasts
    learner = horizon.learner
    experts = horizon.experts
    if not forecasts.seat(experts, panel):
        # Only an outcome changes a learner, so until then newcomers join a copy of it.
        newcomers = forecasts.newcomers(experts)
        learner = learner.copy()
        learner.welcome(newcomers, experts.names)
        experts = experts.followed_by(newcomers)
        forecasts.seat(experts, panel)
    if learner.method.is_random:
        panel.draw = draw(learner.method.settings.seed, horizon.stream, horizon.name, round_.target)
    return learner.predict(panel), experts


def learn(horizon: Horizon, round_: Round, value: Value, panel: Panel) -> bool:
    """Score a round, and learn from it. Returns whether the rule doubted the outcome."""
    forecasts = round_.forecasts
    if not round_.is_void:
        horizon.note_who_reported(forecasts)
    memo = round_.memo
    if memo is None or round_.publication is None or not forecasts.can_score(value):
        return False
    outcome = float(forecasts.classes.find(value)) if isinstance(value, str) else value
    are_known = forecasts.seat(horizon.experts, panel)
    if round_.is_void:
        if round_.revisions:
            forecasts.seat_strangers(horizon.experts, panel)
            horizon.learner.score(panel, round_.publication.memo, None, outcome)
        return False
    if not are_known:
        _welcome(horizon, forecasts)
        forecasts.seat(horizon.experts, panel)
    horizon.learner.score(panel, memo if memo.is_score_only else round_.publication.memo, memo, outcome)
    return horizon.learner.learn(panel, memo, outcome)


def retire(horizon: Horizon, names: set[str]) -> None:
    """Drop these experts, and wait for them no more."""
    if not names.isdisjoint(horizon.experts.names):
        _dismiss(horizon, names)
    horizon.expected = sorted_roster(set(horizon.expected.names) - names)


def _welcome(horizon: Horizon, forecasts: Forecasts) -> None:
    newcomers = forecasts.newcomers(horizon.experts)
    excess: i64 = horizon.experts.size + len(newcomers) - limits.EXPERTS
    if excess > 0:
        _dismiss(horizon, overflow.longest_silent(horizon, forecasts, excess))
    horizon.learner.welcome(newcomers, horizon.experts.names)
    horizon.experts = horizon.experts.followed_by(newcomers)


def _dismiss(horizon: Horizon, leaving: set[str]) -> None:
    names = horizon.experts.names
    horizon.learner.retain([row for row, name in enumerate(names) if name not in leaving])
    horizon.experts = roster_of(tuple([name for name in names if name not in leaving]))
