"""Where an engine's predictions go. A worker encodes them for Kafka, and a backtest writes them into arrays."""

from abc import abstractmethod
from typing import final

from hedgerow.engine.model.round import Round
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.records import HistoryRecord
from hedgerow.events.types import Prediction


class Publisher:
    """The engine calls these in the midst of an event. They must not block, raise, or change or keep the arguments."""

    def wants_history(self) -> bool:
        """Whether `archive` should be called."""
        return False

    @abstractmethod
    def publish(self, stream: Stream, round_: Round) -> None:
        """Receive a round's prediction, once for each revision. `Round.to_prediction` makes the event."""

    def doubt(self, stream: Stream, target: int) -> None:
        """Be told that a learner took this target's outcome for a false reading."""

    def derive_outcome(self, stream: Stream, target: int, value: float | str | None) -> None:
        """Be told that a derived stream's target has this outcome from its parts. None withdraws it."""

    def archive(self, record: HistoryRecord) -> None:
        """Receive rounds that have left their stream, and so can no longer change. The record may be kept."""


@final
class PredictionList(Publisher):
    """Keeps predictions until they are taken."""

    def __init__(self) -> None:
        self._predictions: list[Prediction] = []

    def publish(self, stream: Stream, round_: Round) -> None:
        self._predictions.append(round_.to_prediction(stream.plan, stream.timed))

    def take(self) -> list[Prediction]:
        """The predictions since the last call, in order."""
        taken = self._predictions
        self._predictions = []
        return taken
