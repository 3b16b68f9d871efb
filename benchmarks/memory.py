"""The memory that a stream takes once it keeps all the rounds that it may. No service is needed."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from hedgerow.adapters.scratch import ScratchFile
from hedgerow.engine import Arrival, Engine, PredictionList
from hedgerow.engine.policy import Plans, Policy
from hedgerow.events.types import Advice, Outcome

EXPERTS = [f"model-{k}" for k in range(10)]
LAST_ROUNDS = 64  # A cycle of snapshots.
WARM_UP_STREAMS = 10

_START = datetime(2024, 1, 1, tzinfo=UTC)


def stream_kb(streams: int, keep: int | None, rounds: int) -> float:
    """The most that a new process's resident memory has grown by in the last rounds, for each quarter-hourly stream."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_stream_kb, streams, keep, rounds).result()


def _stream_kb(streams: int, keep: int | None, rounds: int) -> float:
    plans = Plans([Policy(keep=keep)])
    before_kb = _serve(plans, WARM_UP_STREAMS, rounds)  # This fills the caches that all streams share.
    return (_serve(plans, WARM_UP_STREAMS + streams, rounds) - before_kb) / streams


def _serve(plans: Plans, streams: int, rounds: int) -> int:
    """Feed an engine, and spill its changes as a worker does. Returns the process's resident KB."""
    predictions, scratch, rng = PredictionList(), ScratchFile(), Random(0)
    engine = Engine(plans, predictions)
    sizes_kb = []
    for step in range(rounds):
        moment = _START + timedelta(minutes=15 * step)
        target, arrival = moment.isoformat(), Arrival(int(1000 * moment.timestamp()))
        truth = rng.uniform(500, 1500)
        forecasts = {expert: truth + (k + 1) * rng.uniform(-17, 17) for k, expert in enumerate(EXPERTS)}
        for number in range(streams):
            engine.advise(Advice(f"meter/{number}", target, forecasts, complete=True), arrival)
            engine.take_outcome(Outcome(f"meter/{number}", target, truth), arrival)
            engine.state.spill(engine.state.take_changes().written, scratch)
            predictions.take()
        if step >= rounds - LAST_ROUNDS:
            sizes_kb.append(_resident_kb())
    if any(report.rounds != rounds for report in engine.state.reports()):
        raise SystemExit("the engine scored the wrong number of rounds")
    return max(sizes_kb)


def _resident_kb() -> int:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])
