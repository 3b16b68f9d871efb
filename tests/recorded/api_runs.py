"""The runs of the Python API. Each is a function that fills a tape."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pandas as pd

import hedgerow
from hedgerow import Combiner
from tests.recorded.rig import lowered
from tests.recorded.traffic import Traffic
from tests.recorded.worker_runs import FULL, LOSSES, QUANTILES

HOUR = pd.Timedelta("1h")
START = pd.Timestamp("2026-01-01")


def note_state(tape, combiner):
    for _, data in sorted(combiner.__getstate__()["streams"].items()):
        for record in sorted(map(bytes, msgspec.msgpack.decode(data, type=list[msgspec.Raw]))):
            tape.add("stored", record)


def note_frame(tape, frame):
    for line in frame.to_csv(index=False).splitlines():
        tape.add("predictions", line)


def _reopened(tape, combiner, **changes):
    """Save and load it. A change that is refused is written down, and then accepted."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "saved")
        combiner.save(path)
        for is_accepted in (False, True):
            with tape.noting_errors("policy_changes"):
                return Combiner.load(path, accept_policy_change=is_accepted, **changes)
    raise AssertionError("the combiner's own file does not load")


def call(tape, seed, policy, shape="numbers", timed=False, steps=150, changes=({},), limits=None):
    """Call a combiner's methods at random."""
    source = Traffic(None, seed, shape, timed=timed)
    chance, target = source.random, source.target
    combiner = Combiner(**policy)
    with lowered(**limits or {}):
        for now in range(steps):
            tape.step = now
            past = max(now - chance.choice([2, 3, 5, 9, 30]), 0)
            ahead, behind = range(now, now + 3), range(past, past + 3)
            curve = {name: [source.forecast(number) for number in ahead] for name in "ab"}
            calls = [
                (0.95, partial(combiner.advise, target(now + 1), source.forecasts(now + 1))),
                (0.4, partial(combiner.advise, target(now + 3), source.forecasts(now + 3), horizon=3)),
                (0.9, partial(combiner.observe, target(now), source.value(now))),
                (0.15, partial(combiner.observe, target(past), source.value(past))),
                (0.08, partial(combiner.observe, target(past), withdraw=True)),
                (0.05, partial(combiner.advise, target(past), source.forecasts(past))),
                (0.08, partial(combiner.advise_curve, [*map(target, ahead)], curve)),
                (0.08, partial(combiner.observe_curve, [*map(target, behind)], [*map(source.value, behind)])),
                (0.05, partial(combiner.clone, "default", chance.choice(["twin", "default", f"twin{now}"]))),
            ]
            looks = [
                (0.1, partial(combiner.forecast, start=target(past))),
                (0.1, combiner.forecast),
                (0.2, partial(combiner.explain, target(chance.choice([past, now + 1])))),
            ]
            reports = [(0.1, partial(combiner.report, horizon=chance.choice([None, 3, 4])))]
            for kind, choices in {"predictions": calls, "lookups": looks, "reports": reports}.items():
                for odds, method in choices:
                    if chance.random() < odds:
                        with tape.noting_errors("dead_letters" if kind == "predictions" else kind):
                            tape.add(kind, method())
            if now % 25 == 24:
                note_state(tape, combiner)
                combiner = _reopened(tape, combiner, **changes[now // 25 % len(changes)])
    tape.add("reports", combiner.reports())
    note_state(tape, combiner)


def _tables(source, length, streams, leads, gaps):
    """Forecasts, and the releases of their outcomes. Both say when they were `known`, as a number of steps."""
    chance = source.random
    numbers = [0]
    while len(numbers) < length:
        numbers.append(numbers[-1] + chance.choice(gaps))
    spell = (lambda number: START + number * HOUR) if source.timed else int
    prefix = {"quantiles": "q", "classes": "p_"}.get(source.shape)
    forecasts, readings = [], []
    for stream in streams:
        for step, number in enumerate(numbers):
            row = {"stream": stream, "target": spell(number)}
            for lead in leads if chance.random() < 0.93 else ():
                labels = {"cutoff": spell(number - lead)} if len(leads) > 1 else {}
                for expert in "abc":
                    advice = source.forecast(number)
                    cells = {prefix + key: x for key, x in advice.items()} if prefix else {"value": advice}
                    forecasts.append(row | labels | {"known": step - lead, "expert": expert} | cells)
            for delay in [0] * (chance.random() < 0.93) + [chance.choice([2, 7, 30])] * (chance.random() < 0.2):
                release = {"known": step + delay, "as_of": spell(number + delay), "outcome": source.value(number)}
                readings.append(row | release)
    return pd.DataFrame(forecasts), pd.DataFrame(readings).sort_values("known", kind="stable")


def _known(table, start, end):
    return table[table.known.between(start, end)].drop(columns="known")


def _readings(table, start, end, is_dated):
    table = _known(table, start, end)
    return table if is_dated else table.drop(columns="as_of").drop_duplicates(["stream", "target"], keep="last")


def update(tape, seed, policy, shape="numbers", timed=False, length=48, leads=(1,), gaps=(1,), is_dated=False):
    """Give a combiner frames that overlap, and that revise outcomes and forecasts."""
    source = Traffic(None, seed, shape, timed=timed)
    chance = source.random
    forecasts, readings = _tables(source, length, "st"[: 1 + (length < 100)], leads, gaps)
    combiner = Combiner(**policy)
    stride = length // 6
    for now in [*range(stride, length + 1, stride), length]:
        tape.step += 1
        frame = _known(forecasts, now - chance.choice([stride, 2 * stride, 2 * length]), now)
        outcomes = _readings(readings, now - chance.choice([stride, 3 * stride, length]), now, is_dated)
        if shape == "numbers" and chance.random() < 0.4:
            frame.loc[frame.index[-2:], "value"] += 0.25
        together = [{"frame": frame, "outcomes": outcomes}]
        for arguments in together if chance.random() < 0.7 else [{"frame": frame}, {"outcomes": outcomes}]:
            with tape.noting_errors("dead_letters"):
                note_frame(tape, combiner.update(**arguments))
        note_state(tape, combiner)
        if chance.random() < 0.3:
            combiner = _reopened(tape, combiner)
    tape.add("reports", combiner.reports())


def backtest(tape, seed, policy, shape="numbers", timed=False, leads=(1,), is_dated=False):
    forecasts, readings = _tables(Traffic(None, seed, shape, timed=timed), 70, "st", leads, (1,))
    with tape.noting_errors("dead_letters"):
        result = hedgerow.backtest(_known(forecasts, -9, 70), outcomes=_readings(readings, 0, 66, is_dated), **policy)
        note_frame(tape, result.predictions)
        tape.add("reports", result.learners)
        note_state(tape, result.combiner)


QUICK = {"rule": "ml_poly"}
CHANGES = [{}, {"keep": 4}, {"rule": "boa"}, {"exclude": ["a"]}, {"open_rounds": 1}]
DATED = {"timed": True, "leads": (1, 3), "is_dated": True}
_RUNS = {
    "calls-numbers": (call, FULL, {}),
    "calls-changes": (call, QUICK, {"changes": CHANGES, "timed": True}),
    "calls-quantiles": (call, QUANTILES | {"keep": 6}, {"shape": "quantiles", "steps": 60}),
    "calls-classes": (call, LOSSES["log"][1], {"shape": "classes", "steps": 60}),
    "calls-refresh": (call, QUICK | {"refresh": ["1h"], "expire": "9h"}, {"timed": True, "steps": 60}),
    "calls-limits": (call, QUICK | {"open_rounds": 3}, {"limits": {"EXPERTS": 5, "STREAMS": 2}, "steps": 60}),
    "update-numbers": (update, {}, {}),
    "update-dated": (update, QUICK, DATED),
    "update-refresh": (update, QUICK | {"refresh": ["1h"]}, DATED),
    "update-quantiles": (update, QUICK, {"shape": "quantiles", "length": 24}),
    "update-classes": (update, QUICK, {"shape": "classes", "length": 24, "timed": True}),
    "update-short-keep": (update, QUICK | {"keep": 5}, {"timed": True, "is_dated": True}),
    "update-keep-nothing": (update, QUICK | {"keep": 0}, {"length": 300, "gaps": (1, 2, 3)}),
    "update-long": (update, QUICK | {"keep": 20}, {"length": 300}),
    "update-crowded": (update, QUICK | {"open_rounds": 2, "exclude": ["c"]}, {"timed": True, "leads": (1, 3)}),
    "update-expire": (update, QUICK | {"expire": "10h"}, {"timed": True, "gaps": (1,) * 12 + (40,)}),
    "backtest-numbers": (backtest, FULL, {}),
    "backtest-dated": (backtest, QUICK | {"refresh": ["1h"], "keep": 10}, DATED),
    "backtest-quantiles": (backtest, {}, {"shape": "quantiles"}),
    "backtest-classes": (backtest, {}, {"shape": "classes", "timed": True}),
}
RUNS = {name: partial(run, seed=name, policy=policy, **options) for name, (run, policy, options) in _RUNS.items()}
