"""A small grid: three regions, and a total that has experts and a meter of its own."""

import random
from datetime import UTC, datetime, timedelta

import pandas as pd

REGIONS = ["north", "south", "west"]
CONFIG = """
[[policy]]
intervals = [0.9]

[[total]]
stream = "grid"
parts = ["north", "south", "west"]

[[period]]
name = "daily"
over = "1d"
step = "6h"
"""
START = datetime(2026, 1, 5, tzinfo=UTC)


def history(days, streams=(*REGIONS, "grid"), seed=0):
    """Four targets a day, forecast an hour before the day starts."""
    rng, rows = random.Random(seed), []
    for step in range(4 * days):
        target = START + timedelta(hours=6 * step)
        cutoff = target.replace(hour=0) - timedelta(hours=1)
        loads = {name: rng.gauss(100 * size, 5) for size, name in enumerate(REGIONS, 1)}
        loads["grid"] = sum(loads.values()) + 3  # The lines lose some.
        for name in streams:
            forecasts = {"a": loads[name] + rng.gauss(2, 3), "b": loads[name] + rng.gauss(0, 9)}
            rows.append({"stream": name, "target": target, "cutoff": cutoff, "outcome": loads[name], **forecasts})
    return pd.DataFrame(rows)


def events_of(frame):
    """Each with its timestamp, in order."""
    events = []
    for row in frame.itertuples():
        round_ = {"stream": row.stream, "target": row.target.isoformat()}
        advice = {**round_, "forecasts": {"a": row.a, "b": row.b}, "complete": True}
        events.append((int(1000 * row.cutoff.timestamp()), advice))
        events.append((int(1000 * row.target.timestamp()), {**round_, "value": row.outcome}))
    return sorted(events, key=lambda event: event[0])


def figures_of_backtest(predictions):
    """By stream and target, the value, the interval and any parts."""
    columns = ["prediction", "lo-90", "hi-90", *(f"part-{name}" for name in REGIONS)]
    rows = predictions.set_index(["stream", "target"])[columns]
    return {key: row.dropna().tolist() for key, row in rows.iterrows()}


def figures_of_predictions(predictions):
    """Likewise, from predictions as JSON. The last of each round stands."""
    return {
        (each["stream"], pd.Timestamp(each["target"])): [
            each["value"],
            *each.get("intervals", {}).get("0.9", []),
            *each.get("parts", {}).values(),
        ]
        for each in predictions
    }
