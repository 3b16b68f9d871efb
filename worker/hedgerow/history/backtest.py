"""Running the worker's engine over a history."""

from collections.abc import Callable

from hedgerow.engine.engine import Engine
from hedgerow.engine.events import Advice, RejectedError
from hedgerow.engine.plans import Plans
from hedgerow.history.events import Chunk, Timeline, sift
from hedgerow.history.model import History
from hedgerow.history.run import Collector, Run


def run_backtest(history: History, plans: Plans, checkpoints: int = 0, advance: Callable[[int], object] = int) -> Run:
    """`checkpoints` is how many times to note the learners along the way. `advance` is told of the events done."""
    engine, collector = Engine(plans), Collector(history, plans)
    # Advice here precedes its target, so only an early deadline needs the engine to know that targets are times.
    timeline = Timeline(history, raw_targets=all(plan.deadline_ms >= 0 for plan in plans.all))
    step, done = -(-history.events // max(checkpoints, 1)), 0
    for chunk in timeline.chunks(step):
        _feed(engine, chunk, collector)
        collector.keep(engine.take_predictions())
        before, done = done, done + len(chunk.events)
        if not checkpoints:
            engine.changes.clear()
        elif done // step > before // step or done == history.events:
            collector.note(engine)
        advance(len(chunk.events))
    engine.finish()
    collector.keep(engine.take_predictions())
    return collector.close(engine)


def _feed(engine: Engine, chunk: Chunk, collector: Collector) -> None:
    advise, settle = engine.advise, engine.settle
    for position, stamp, event in zip(chunk.positions.tolist(), chunk.stamps, chunk.events, strict=True):
        if isinstance(event, Advice):
            try:
                advise(event, stamp)
            except RejectedError:
                _salvage(engine, event, stamp, position, collector)
        else:
            try:
                settle(event, stamp)
            except RejectedError as error:
                collector.reject(event, position, error)


def _salvage(engine: Engine, advice: Advice, stamp: int, position: int, collector: Collector) -> None:
    for part in sift(advice, engine.plans.match(advice.stream).shape):
        try:
            engine.advise(part, stamp)
        except RejectedError as error:
            collector.reject(part, position, error)
