"""The shapes that a forecast takes: checking them, and laying them out as the vectors that rules work on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from hedgerow.events import limits
from hedgerow.events.types import RejectedError
from hedgerow.rules.settings import Settings

# By expert. What a value is depends on the stream's shape, and only this module looks inside one.
Forecasts = dict[str, Any]
Value = float | str

_ASLEEP = repeat(math.nan)


class Numbers:
    """One number. The other shapes override what differs."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_one_number = settings.shape in ("number", "vote")
        self.any_number = settings.shape == "number" and settings.loss != "relative_entropy"
        self.any_outcome = settings.range is None and settings.loss in ("square", "absolute", "pinball")

    def read(self, advice: Forecasts) -> tuple[Forecasts, set[str] | None]:
        """The forecasts in their stored form, and the experts who sit the round out."""
        if self.any_number:
            try:
                sum(advice.values())  # The quickest proof that all are numbers.
            except TypeError:
                pass
            else:
                return advice, None
        forecasts = {}
        for expert, forecast in advice.items():
            if forecast is not None:
                try:
                    forecasts[expert] = self._forecast(forecast)
                except ValueError as error:
                    raise RejectedError("invalid_value", f"the forecast of {expert!r} {error}") from None
        return forecasts, advice.keys() - forecasts.keys() or None

    def check_together(self, known: Forecasts, new: Forecasts) -> None:
        """Refuse forecasts that are sound alone but cannot share a round."""

    def outcome(self, value: Value) -> Value:
        if isinstance(value, str):
            raise _invalid(f"the outcome must be a number under {self.settings.loss} loss, not text")
        if self.any_outcome:
            return value
        if (span := self.settings.range) and not span[0] <= value <= span[1]:
            raise _invalid(f"the outcome {value} is outside the policy's range {list(span)}")
        if self.settings.loss == "percentage" and abs(value) < 1 / limits.LARGEST_NUMBER:
            raise _invalid("an outcome of 0 has no percentage loss: choose another loss for this stream")
        if self.settings.loss == "relative_entropy" and not 0 <= value <= 1:
            raise _invalid(f"the outcome {value} must be in [0, 1] under relative_entropy loss")
        return value

    def argument(self, forecasts: Forecasts, outcome: Value) -> float | None:
        """The outcome as a rule takes it, or None where these forecasts say nothing about it."""
        return None if isinstance(outcome, str) else outcome

    def flatten(self, forecasts: Forecasts, experts: Sequence[str]) -> tuple[int, Iterable[float]]:
        """The width of one forecast, and every expert's in a row, NaN for sleepers."""
        return 1, map(forecasts.get, experts, _ASLEEP)

    def value(self, forecasts: Forecasts, numbers: Sequence[float]) -> float | dict[str, float]:
        """The first numbers, in the shape of the forecasts."""
        return numbers[0]

    def _forecast(self, forecast: Any) -> Any:
        if isinstance(forecast, dict):
            raise ValueError("must be a number: probabilities need log or brier loss, and quantiles need `quantiles`")
        if self.settings.loss == "relative_entropy" and not 0 <= forecast <= 1:
            raise ValueError("must be in [0, 1] under relative_entropy loss")
        return forecast


class Votes(Numbers):
    """Yes or no, written 1 and 0, or 1 and -1."""

    def outcome(self, value: Value) -> Value:
        if value not in (-1, 0, 1):
            raise _invalid(f"the outcome {value!r} must be 1, 0 or -1 under zero_one loss")
        return value

    def _forecast(self, forecast: Any) -> Any:
        if forecast not in (-1, 0, 1):
            raise ValueError("must be 1, 0 or -1 under zero_one loss")
        return forecast


class Quantiles(Numbers):
    """A number for each of the policy's levels. Other levels are ignored, and quantiles that cross are sorted."""

    def flatten(self, forecasts: Forecasts, experts: Sequence[str]) -> tuple[int, Iterable[float]]:
        asleep = [math.nan] * len(self.settings.quantiles)
        return len(asleep), chain.from_iterable(forecasts.get(expert, asleep) for expert in experts)

    def value(self, forecasts: Forecasts, numbers: Sequence[float]) -> dict[str, float]:
        return {str(level): numbers[i] for i, level in enumerate(self.settings.quantiles)}

    def _forecast(self, forecast: Any) -> Any:
        levels = self.settings.quantiles
        if not isinstance(forecast, dict):
            raise ValueError(f'must be quantiles by level, such as {{"{levels[0]}": 610.0}}')
        given = {}
        for level, quantile in forecast.items():
            with suppress(ValueError):
                given[float(level)] = quantile
        if missing := [level for level in levels if level not in given]:
            raise ValueError(f"lacks the policy's quantile levels {missing[:10]}")
        return sorted(given[level] for level in levels)


class Classes(Numbers):
    """Probabilities by class, where a class left out has 0; or one number, the probability of the outcome 1."""

    def check_together(self, known: Forecasts, new: Forecasts) -> None:
        if len({isinstance(forecast, dict) for forecast in chain(known.values(), new.values())}) > 1:
            raise _invalid("a round's forecasts must all be probabilities by class, or all be one probability")
        if len(_classes(known) | _classes(new)) > limits.CLASSES:
            raise RejectedError("limit", f"a round may have at most {limits.CLASSES} classes")

    def outcome(self, value: Value) -> Value:
        if isinstance(value, str):
            return value
        if value != int(value):
            raise _invalid(f"the outcome {value} must be a class, or 0 or 1, under {self.settings.loss} loss")
        return str(int(value))

    def argument(self, forecasts: Forecasts, outcome: Value) -> float | None:
        classes = sorted(_classes(forecasts))
        return classes.index(outcome) if outcome in classes else None

    def flatten(self, forecasts: Forecasts, experts: Sequence[str]) -> tuple[int, Iterable[float]]:
        classes = sorted(_classes(forecasts))
        asleep = dict.fromkeys(classes, math.nan)
        rows = (_by_class(forecasts.get(expert, asleep)) for expert in experts)
        return len(classes), (row.get(name, 0.0) for row in rows for name in classes)

    def value(self, forecasts: Forecasts, numbers: Sequence[float]) -> float | dict[str, float]:
        if not isinstance(next(iter(forecasts.values())), dict):
            return numbers[1]
        return {name: numbers[i] for i, name in enumerate(sorted(_classes(forecasts)))}

    def _forecast(self, forecast: Any) -> Any:
        probabilities = _by_class(forecast).values()
        if not all(0 <= probability <= 1 for probability in probabilities):
            raise ValueError("has a probability outside [0, 1]")
        # Rounding to two decimals moves each probability by up to 0.005.
        total, slack = math.fsum(probabilities), min(0.005 * len(probabilities), 0.05)
        if abs(total - 1) > slack + 1e-9:
            raise ValueError(f"has probabilities that sum to {total:.6g}, not 1")
        return {name: p / total for name, p in forecast.items()} if isinstance(forecast, dict) else forecast


def shape_of(settings: Settings) -> Numbers:
    return {"number": Numbers, "vote": Votes, "quantiles": Quantiles, "classes": Classes}[settings.shape](settings)


def _by_class(forecast: float | dict[str, float]) -> Mapping[str, float]:
    return forecast if isinstance(forecast, dict) else {"0": 1 - forecast, "1": forecast}


def _classes(forecasts: Forecasts) -> set[str]:
    return set().union(*map(_by_class, forecasts.values()))


def _invalid(message: str) -> RejectedError:
    return RejectedError("invalid_value", message)
