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
        yield from self.skewed_outcomes()
        yield from self.failed_feeds()
        yield self.lasting_offset()
        yield self.holiday_model()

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
        glowing = experts | {"c": experts["c"] + 0.01 * (sun == 0)}
        nights = _predict(truth, 24, **glowing)[(sun == 0) & (t >= 72)]
        yield Trouble("the highest night, of 1,000, if a model says 0.01", float(nights.max()), 5.0)

    def skewed_outcomes(self) -> Iterator[Trouble]:
        """Every expert is right on average. The figure is how many times too low, or high, the predictions' sum is."""
        random = self.random
        level = random.lognormal(-0.125, 0.5, 8000)
        kinds = {
            "a yes or no of 5%": (0.05, 1.0 * (random.random(8000) < 0.05 * level)),
            "small counts": (0.1, 1.0 * random.poisson(0.1 * level)),
            "rain": (0.2, (random.random(8000) < 0.1 * level) * random.gamma(0.7, 2 / 0.7, 8000)),
            "a long tail": (10, 10 * level * random.lognormal(-0.5, 1, 8000)),
        }
        for name, (size, truth) in kinds.items():
            experts = {expert: size * level * random.lognormal(-0.02, 0.2, 8000) for expert in "abc"}
            total = _predict(truth, 1, **experts)[2000:].sum()
            factors = [max(total / right, right / total) for right in (size * level[2000:].sum(), truth[2000:].sum())]
            yield Trouble(f"{name}: the sum is off by a factor of", float(min(factors)), 1.07)

    def failed_feeds(self) -> Iterator[Trouble]:
        """They send 0 for a day at a time. Against their being silent."""
        t = np.arange(2000)
        truth = _daily(t)
        failed = (t >= 500) & (t % 500 < 24)
        for name, spreads, failing in (("the best model", (50, 80, 80), "a"), ("two weak feeds", (4, 30, 30), "bc")):
            experts = {expert: self._blur(truth, spread) for expert, spread in zip("abc", spreads, strict=True)}
            ours, silent = (
                _predict(truth, 24, **experts | {each: np.where(failed, sent, experts[each]) for each in failing})
                for sent in (0, np.nan)
            )
            yield Trouble(f"0 comes from {name} of three", _ratio(ours, silent, truth, failed), 1.25)

    def lasting_offset(self) -> Trouble:
        """Against knowing the offset."""
        t = np.arange(8000)
        truth = self._blur(_daily(t) + 10, 10)
        ratio = _ratio(_predict(truth, 48, a=_daily(t)), _daily(t) + 10, truth, t >= 4000)
        return Trouble("a lone expert is always low, two days ahead", ratio, 1.05)

    def holiday_model(self) -> Trouble:
        """Against that model, from the third holiday on. The others miss holidays by four times their usual error."""
        t = np.arange(24 * 30 * 8)
        is_holiday = t // 24 % 30 == 29
        truth = _daily(t) * (1 - 0.12 * is_holiday)
        knows = self._blur(truth, 30)
        others = {name: self._blur(_daily(t), 30) for name in "abcd"}
        ours = _predict(truth, 24, holiday=np.where(is_holiday, knows, np.nan), **others)
        return Trouble("a model for holidays alone", _ratio(ours, knows, truth, is_holiday & (t >= 24 * 60)), 1.25)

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
