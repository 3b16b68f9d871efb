"""Where an engine's predictions go."""

import math
from abc import abstractmethod
from typing import final

from hedgerow.engine.plans import Plan
from hedgerow.engine.publication import ASLEEP
from hedgerow.engine.roster import Roster
from hedgerow.engine.rounds import Round
from hedgerow.engine.state import Stream
from hedgerow.events.targets import spell_time
from hedgerow.events.types import Prediction
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel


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
        self._predictions.append(prediction_of(stream.plan, stream.timed, round_, round_.revisions))

    def take(self) -> list[Prediction]:
        taken = self._predictions
        self._predictions = []
        return taken


def prediction_of(plan: Plan, timed: bool, round_: Round, revision: int) -> Prediction:
    """The event that users read, of a round that has a publication."""
    publication = round_.publication
    assert publication is not None
    names = round_.forecasts.experts.names
    weights: dict[str, float] = {}
    absurd: list[str] = []
    for row in range(len(publication.weights)):
        weight = publication.weights[row]
        if math.isnan(weight):
            absurd.append(names[row])
        elif weight != ASLEEP:
            weights[names[row]] = weight
    memo = publication.memo
    return Prediction(
        round_.stream,
        spell_time(round_.target) if timed else round_.target,
        revision,
        plan.shape.spell(memo.value, publication.classes, publication.binary),
        weights,
        publication.bias,
        publication.complete,
        round_.label,
        sorted(absurd) if absurd else None,
        None if memo.intervals is None else dict(zip(plan.coverages, memo.bounds(), strict=True)),
        None if memo.thresholds is None else dict(zip(plan.thresholds, memo.chances(), strict=False)) or None,
    )


def set_aside(experts: Roster, panel: Panel) -> list[str] | None:
    """The experts whose forecasts the rule judged absurd, if there are any."""
    names: list[str] | None = None
    for seat in range(panel.count):
        if math.isnan(panel.weights[seat]):
            names = names or []
            names.append(experts.names[panel.rows[seat]])
    return None if names is None else sorted(names)
