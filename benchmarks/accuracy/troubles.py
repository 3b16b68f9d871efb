"""The ordinary troubles of a forecasting desk. A figure is an RMSE over that of what a user would expect instead."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.accuracy.histories import LONG, Folder, backtest, experts_of

Series = NDArray[np.float64]


class Trouble(NamedTuple):
    name: str
    figure: float
    most: float  # That is acceptable.


class Troubles:
    def __init__(self, folder: Folder, random: np.random.Generator) -> None:
        self.folder = folder
        self.random = random

    def __iter__(self) -> Iterator[Trouble]:
        yield from self.rare_events()
        yield self.absurd_majority()
        yield from self.stuck_sensors()
        yield self.code_after_a_small_negative()
        yield from self.changes_of_level()
        yield self.change_of_unit()
        yield from self.solar_nights()

    def rare_events(self) -> Iterator[Trouble]:
        """Against the one expert that foresees them, once it has been right three times."""
        events = [("dip", -0.5, 1, 100, 1), ("small dip", -0.2, 1, 100, 1), ("smog day", 4, 24, 720, 24)]
        for name, change, length, every, delay in events:
            t = np.arange(12 * every)
            usual = _daily(t)
            sizes = change * self.random.uniform(0.7, 1.3, 12)[t // every]
            truth = self._blur(usual * (1 + sizes * (t % every >= every - length)), 5)
            knows = self._blur(truth, 10)
            ours = _predict(truth, delay, knows=knows, a=self._blur(usual, 10), b=self._blur(usual, 10))
            later = t >= 3 * every + delay
            yield Trouble(f"one expert foresees a rare {name}", _ratio(ours, knows, truth, later), 1.25)

    def absurd_majority(self) -> Trouble:
        """Against the one real expert alone."""
        t = np.arange(2000)
        truth = 50 * self._blur(_daily(t), 5)
        good = self._blur(truth, 500)
        temperature = self._blur(np.full(len(t), 10.0), 5)
        ours = _predict(truth, 24, good=good, hour=t % 24.0, temperature=temperature, holiday=1.0 * (t // 24 % 50 == 7))
        alone = _predict(truth, 24, good=good)
        return Trouble("most columns are no forecasts", _ratio(ours, alone, truth, t >= 200), 1.1)

    def stuck_sensors(self) -> Iterator[Trouble]:
        """Real streams, against the same run with those readings missing: while stuck, and for 72 rounds after."""
        for name, history in self.folder.long_streams():
            stream = history[history.stream == self.random.choice(history.stream.unique())].head(LONG)
            stream = stream.dropna(subset=experts_of(stream), how="all").reset_index(drop=True)
            truth = stream.outcome.to_numpy(float)
            stuck, watched = self._spells(stream)
            silent = backtest(stream.assign(outcome=np.where(stuck, np.nan, truth))).prediction.to_numpy()
            is_never_near_zero = np.nanquantile(truth, 0.01) > 0.4 * np.nanmedian(truth)
            for code in (-9999, 9_999_999, 0) if is_never_near_zero else (-9999, 9_999_999):
                ours = backtest(stream.assign(outcome=np.where(stuck, code, truth))).prediction.to_numpy()
                figure = _ratio(ours, silent, truth, watched & ~np.isnan(truth))
                yield Trouble(f"a sensor sticks at {code} in {name}", figure, 1.05)

    def code_after_a_small_negative(self) -> Trouble:
        t = np.arange(400)
        truth = self._blur(np.full(len(t), 12.0), 1)
        experts = {name: self._blur(truth, 1) for name in "abc"}
        truth[100] = -0.4
        experts["a"][100] = -0.2
        stuck = (t >= 200) & (t < 212)
        ours, silent = (_predict(np.where(stuck, code, truth), 1, **experts) for code in (-999, np.nan))
        return Trouble("-999 after a real small negative", _ratio(ours, silent, truth, (t >= 200) & (t < 284)), 1.05)

    def changes_of_level(self) -> Iterator[Trouble]:
        """Every expert misses them. Against a run without them."""
        t = np.arange(2000)
        truth = self._blur(_daily(t), 5)
        experts = {name: self._blur(truth, 10) for name in "abc"}
        jump = 400 * (t >= 1000)
        ours = _predict(truth + jump, 1, **experts) - jump
        yield Trouble("a lasting jump is followed", _ratio(ours, _predict(truth, 1, **experts), truth, t >= 1200), 3.5)
        fallen = np.where((t >= 1000) & (t < 1006), 0.6 * truth, truth)
        for delay, start, most in ((1, 1008, 1.5), (24, 1006, 3.0)):
            ours, calm = (_predict(outcomes, delay, **experts) for outcomes in (fallen, truth))
            figure = _ratio(ours, calm, truth, (t >= start) & (t < 1100))
            yield Trouble(f"a passing fall is forgotten, delay {delay}", figure, most)

    def change_of_unit(self) -> Trouble:
        """Against no change of unit, after the best expert has changed too."""
        t = np.arange(3000)
        truth = self._blur(_daily(t), 5)
        errors = {"a": (10, 100), "b": (50, 10), "c": (50, 50)}
        experts = {name: self._blur(truth, np.where(t < 2000, *each)) for name, each in errors.items()}
        unit = np.where(t < 1000, 1000, 1)
        ours = _predict(truth * unit, 1, **{name: forecasts * unit for name, forecasts in experts.items()})
        steady = _predict(truth, 1, **experts)
        return Trouble("the stream goes from kW to MW", _ratio(ours, steady, truth, t >= 2200), 1.25)

    def solar_nights(self) -> Iterator[Trouble]:
        t = np.arange(24 * 60)
        sun = 1000 * np.maximum(np.sin((t % 24 - 6) * np.pi / 12), 0).round(6)
        truth = sun * self.random.uniform(0.3, 1, 60)[t // 24]
        experts = {name: self._blur(0.9 * truth, 0.08 * sun).clip(0) for name in "abc"}
        for delay in (1, 24):
            nights = _predict(truth, delay, **experts)[(sun == 0) & (t >= 72)]
            yield Trouble(f"share of night hours with sunshine, delay {delay}", float(np.mean(nights != 0)), 0.0)

    def _blur(self, series: Series, spread: float | Series) -> Series:
        return series + self.random.normal(size=len(series)) * spread

    def _spells(self, stream: pd.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """When the sensor is stuck, and which rounds are judged. Each spell ends as forecasts are issued."""
        stuck = np.zeros(len(stream), bool)
        watched = np.zeros(len(stream), bool)
        issues = np.flatnonzero(stream.cutoff != stream.cutoff.shift())
        for around in range(500, len(stream) - 500, 500):
            end = issues[np.searchsorted(issues, around + self.random.integers(200))]
            start = end - self.random.choice([5, 6, 12, 24])
            stuck[start:end] = True
            watched[start : end + 72] = True
        return stuck, watched


def _daily(t: NDArray[np.int64]) -> Series:
    return 1000 + 200 * np.sin(t * np.pi / 12)


def _predict(outcomes: Series, delay: int, **experts: Series) -> Series:
    t = np.arange(len(outcomes))
    history = pd.DataFrame({"stream": "s", "target": t, "cutoff": t - delay, "outcome": outcomes, **experts})
    return np.asarray(backtest(history).prediction)


def _ratio(ours: Series, theirs: Series, truth: Series, where: NDArray[np.bool_]) -> float:
    return float(np.sqrt(np.mean((ours - truth)[where] ** 2) / np.mean((theirs - truth)[where] ** 2)))
