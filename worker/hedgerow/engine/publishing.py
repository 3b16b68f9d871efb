"""Where an engine's predictions go."""

import math
from abc import abstractmethod
from typing import final

from hedgerow.engine.roster import Roster
from hedgerow.engine.state import Round, Stream
from hedgerow.events.targets import spell_time
from hedgerow.events.types import Prediction
from hedgerow.rules.memo import Memo
from hedgerow.rules.panel import Panel


class Publisher:
    @abstractmethod
    def publish(self, stream: Stream, round_: Round, memo: Memo, experts: Roster, panel: Panel, complete: bool) -> None:
        """Take a prediction. The panel has its weights, and `experts` names the panel's rows. Keep none of them."""

    def doubt(self, stream: Stream, target: int) -> None:
        """Hear that a learner took this target's outcome for a false reading."""


@final
class PredictionList(Publisher):
    """Keeps predictions until they are taken."""

    def __init__(self) -> None:
        self._predictions: list[Prediction] = []

    def publish(self, stream: Stream, round_: Round, memo: Memo, experts: Roster, panel: Panel, complete: bool) -> None:
        self._predictions.append(prediction_of(stream, round_, memo, experts, panel, complete))

    def take(self) -> list[Prediction]:
        taken = self._predictions
        self._predictions = []
        return taken


def prediction_of(
    stream: Stream, round_: Round, memo: Memo, experts: Roster, panel: Panel, complete: bool
) -> Prediction:
    """The event that users read."""
    weights: dict[str, float] = {}
    for seat in range(panel.count):
        if not math.isnan(panel.weights[seat]):
            weights[experts.names[panel.rows[seat]]] = panel.weights[seat]
    plan = stream.plan
    return Prediction(
        stream.stream,
        spell_time(round_.target) if stream.timed else round_.target,
        round_.revisions,
        plan.shape.prediction(round_.forecasts, memo.value),
        weights,
        panel.bias,
        complete,
        round_.label,
        set_aside(experts, panel) if len(weights) < panel.count else None,
        dict(zip(plan.coverages, memo.bounds(), strict=True)) if plan.coverages else None,
        dict(zip(plan.thresholds, memo.chances(), strict=True)) if plan.thresholds else None,
    )


def set_aside(experts: Roster, panel: Panel) -> list[str] | None:
    """The experts whose forecasts the rule judged absurd, if there are any."""
    names: list[str] | None = None
    for seat in range(panel.count):
        if math.isnan(panel.weights[seat]):
            names = names or []
            names.append(experts.names[panel.rows[seat]])
    return None if names is None else sorted(names)
