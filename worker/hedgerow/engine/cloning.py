"""Starting a stream with another's weights."""

from hedgerow.engine import keeping, loading, refusals
from hedgerow.engine.changes import Changes
from hedgerow.engine.engine import Engine
from hedgerow.engine.journal import SOUND
from hedgerow.engine.rebuilding import rebuild
from hedgerow.engine.replaying import relearn
from hedgerow.engine.state import Horizon, Stream
from hedgerow.events import limits
from hedgerow.events.types import RejectedError


def clone(engine: Engine, source: Stream, name: str) -> None:
    """Give the stream of this name a learner for each of the source's. It may have open rounds, but no scored one."""
    source = _sound_copy(engine, source)
    trained = [horizon for horizon in source.horizons.values() if horizon.experts.size]
    _check(engine, source, trained, name)
    loading.reset(engine, name)
    stream = engine.streams.get(name)
    if stream is None:
        stream = engine.streams[name] = Stream(name, engine.plans.match(name), source.timed)
    engine.changes.write(stream)
    for model in trained:
        if model.name not in stream.horizons:
            stream.horizons[model.name] = Horizon(name, model.name, stream.plan.method.start())
        horizon = stream.horizons[model.name]
        horizon.learner.take_after(model.learner, model.experts.names)
        horizon.experts = model.experts
        keeping.note_fresh_start(horizon, engine.changes)
        engine.changes.write(horizon)


def _sound_copy(engine: Engine, source: Stream) -> Stream:
    """With the corrections learned that wait for a replay. The source stays as it is, should the clone be refused."""
    if all(horizon.journal.stale_from == SOUND for horizon in source.horizons.values()):
        return source
    copy = rebuild([piece.record() for piece in source.pieces()], engine.plans)
    for horizon in copy.horizons.values():
        if horizon.journal.stale_from != SOUND:
            relearn(horizon, copy.plan.excluded, Changes())
    return copy


def _check(engine: Engine, source: Stream, trained: list[Horizon], name: str) -> None:
    if not trained:
        raise RejectedError("invalid_value", f"the stream {source.stream!r} has scored no round, so it has no weights")
    if name == source.stream:
        raise RejectedError("invalid_value", f"the stream {name!r} cannot be a clone of itself")
    stream = engine.streams.get(name)
    if stream is None:
        if len(engine.streams) >= limits.STREAMS:
            raise refusals.too_many_streams()
    elif any(horizon.learner.ledger.rounds for horizon in stream.horizons.values()):
        raise RejectedError("invalid_value", f"the stream {name!r} has learned weights of its own: reset it first")
    elif len({*_horizons_after_reset(stream), *[horizon.name for horizon in trained]}) > limits.HORIZONS:
        raise RejectedError("limit", f"a stream may have at most {limits.HORIZONS} horizons")


def _horizons_after_reset(stream: Stream) -> list[str]:
    """A reset releases the held outcomes, and they may refresh rounds."""
    leads = stream.plan.leads if stream.held else []
    return [*stream.horizons, *[lead.horizon for lead in leads]]
