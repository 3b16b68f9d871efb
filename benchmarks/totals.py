"""What it costs a round to be a part of a total or a period: python -m benchmarks.totals

The production worker runs in this process, on four partitions in memory, so most news goes through the inbox. Each day
every stream gets a curve of 24 hours from three experts, and then its readings. Only processor time counts.
"""

import gc
import random
import time
from datetime import UTC, datetime, timedelta

from hedgerow.engine.policy import NO_DERIVATIONS, Derivations, Period, Total
from hedgerow.events.types import AdviceCurve, OutcomeCurve
from hedgerow.service.embedded import Embedded

START = datetime(2026, 1, 5, tzinfo=UTC)


def round_us(streams: list[str], days: int, derivations: Derivations) -> float:
    """The first day creates the streams, and is not timed."""
    rng, stage, spent_s = random.Random(0), Embedded(partitions=4, derivations=derivations), 0.0
    stamp = stage.clock.now_ms() - 3_600_000
    for day in range(days + 1):
        targets = [(START + timedelta(days=day, hours=hour)).isoformat() for hour in range(24)]
        for stream in streams:
            forecasts = {expert: [rng.gauss(50, 3) for _ in targets] for expert in "abc"}
            stage.send(AdviceCurve(stream, targets, forecasts, complete=True), stamp + 2 * day)
            stage.send(OutcomeCurve(stream, targets, [rng.gauss(50, 1) for _ in targets]), stamp + 2 * day + 1)
        before_s = time.process_time()
        stage.catch_up()
        spent_s += time.process_time() - before_s if day else 0
    derived = 24 * len(derivations.totals) + len(streams) * len(derivations.periods)
    predictions = sum(
        len(log.read(0)[0]) for (topic, _), log in stage.cluster.logs.items() if topic.name == "PREDICTIONS"
    )
    if predictions != (days + 1) * (24 * len(streams) + derived):
        raise SystemExit(f"the worker made {predictions:,} predictions, and not one for each round")
    return 1e6 * spent_s / (24 * days * len(streams))


def compare(title: str, streams: list[str], days: int, derivations: Derivations) -> None:
    costs = []
    for each in (NO_DERIVATIONS, derivations):
        gc.collect()
        costs.append(round_us(streams, days, each))
    print(
        f"{title}: {costs[1]:.1f} µs a round, {costs[1] / costs[0]:.2f} times a plain one's {costs[0]:.1f}", flush=True
    )


if __name__ == "__main__":
    gc.disable()  # As in a worker, which seldom collects.
    meters = [f"meter/{number}" for number in range(10_000)]
    total = Total(stream="all", parts=tuple(meters[:1000]))
    compare("A total of 1,000 parts", meters[:1000], 3, Derivations(totals=(total,)))
    compare("10,000 daily periods", meters, 1, Derivations(periods=(Period(name="daily", over="1d", step="1h"),)))
