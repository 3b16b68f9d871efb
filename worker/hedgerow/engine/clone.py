"""Starting a stream's learners again: from nothing, or from another stream's weights."""

from hedgerow.engine.engine import Lifecycle
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.events import limits
from hedgerow.events.types import RejectedError


def reset(stream: Stream, life: Lifecycle) -> None:
    """Forget what the learners have learned. The predictions of open rounds will be scored, but not learned from."""
    life.stop_waiting(stream)
    for track in stream.tracks.values():
        track.start_afresh()
    for round_ in stream.rounds():
        round_.score_only(stream.plan.method)


def clone(source: Stream, name: str, streams: Streams, life: Lifecycle) -> None:
    """Give the stream of this name a learner like each of the source's. Raises `RejectedError`."""
    learners = {horizon: track.current() for horizon, track in source.tracks.items()}
    models = {horizon: learner for horizon, learner in learners.items() if learner.experts.size}
    _check(source.stream, models, name, streams)
    stream = streams.get(name) or streams.create(name, source.timed)
    reset(stream, life)
    for horizon, model in models.items():
        track = stream.tracks.get(horizon) or stream.add_track(horizon)
        track.take_after(model)


def _check(source: str, models: dict[str, Ensemble], name: str, streams: Streams) -> None:
    if not models:
        raise RejectedError("invalid_value", f"the stream {source!r} has scored no round, so it has no weights")
    if name == source:
        raise RejectedError("invalid_value", f"the stream {name!r} cannot be a clone of itself")
    stream = streams.get(name)
    if stream is None:
        return
    if any(track.current().learner.ledger.rounds for track in stream.tracks.values()):
        raise RejectedError("invalid_value", f"the stream {name!r} has learned weights of its own: reset it first")
    # The reset releases the held outcomes, and they may refresh rounds at further horizons.
    refreshed = [lead.horizon for lead in stream.plan.leads] if stream.targets.held else []
    if len({*stream.tracks, *refreshed, *models}) > limits.HORIZONS:
        raise RejectedError("limit", f"a stream may have at most {limits.HORIZONS} horizons")
