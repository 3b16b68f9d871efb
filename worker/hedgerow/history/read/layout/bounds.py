"""Telling a model's bounds and quantiles from its forecast, by the names of a wide table's columns.

Libraries name them after the model, with a marker: `yhat_lower`, `ETS-lo-95`, `Net-q-10`, `Net_ql0.1`, `Net-median`.
Such a column is a bound only where the table also has that model's own forecast. So `low` and `high` alone are two
experts, and so are `gam_q0.1` and `gam_q0.9`, which people combine on purpose. A column that is called a median
counts as the forecast of a model that has no other.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hedgerow.history.read.layout.wording import fold

_COVERAGE = r"[-_. ]?\d+(\.\d+)?%?"
_BAND = r"ci|pi|conf|bound|limit|interval"
_MARKERS = {
    "median": "median",
    "bound": rf"""(({_BAND})[-_. ]?(\d\d[-_. ]?)?)? (lower|upper|lwr|upr|lb|ub) ([-_. ]?({_BAND}))? ({_COVERAGE})?
        | ({_BAND})[-_. ]?(lo|hi|low|high) ({_COVERAGE})? | (lo|hi|low|high) {_COVERAGE}
        | (q|ql|p|quantile|percentile) ([-_. ]?\d*[.,]\d+ | [-_. ]\d+ | \d\d\d? | 5)
        | 0\.\d+ | \d+(\.\d+)?[ ]?%""",
    "doubtful": r"lo|hi|low|high|min|max|sd|std|se",  # These also occur in the names of models.
}
_PATTERNS = {kind: re.compile(rf"(?<![^\W_])({marker})(?![^\W_])", re.VERBOSE) for kind, marker in _MARKERS.items()}
_NIXTLA_INTERVAL = re.compile(r"(.+-)?(lo|hi)-\d+(\.\d+)?", re.IGNORECASE)  # Never an expert, even alone.


class _Column(NamedTuple):
    name: str
    model: frozenset[str]
    """The words of the name, less the marker."""
    marker: str | None


def bounds_among(names: Sequence[str]) -> set[str]:
    """The names that are a model's bounds, quantiles or spread, beside its own forecast."""
    columns = list(map(_split, names))
    # Beside `p1` and `p2`, `p10` is the tenth of a series, and no percentile.
    series = {_without_digits(column.name) for column in columns if not column.marker}
    marked = [column for column in columns if column.marker and _without_digits(column.name) not in series]
    forecasts = {column.model for column in columns if not column.marker}
    bounds_of = Counter(column.model for column in marked if column.marker == "bound")

    def has_forecast(column: _Column) -> bool:
        if column.marker != "doubtful" and bounds_of[column.model] > 1:
            return any(column.model <= model for model in forecasts)  # Such as `gbm_q0.1` beside `gbm_mean`.
        return bool(column.model) and column.model in forecasts

    medians = [column for column in marked if column.marker == "median" and not has_forecast(column)]
    forecasts.update(column.model for column in medians)
    bounds = {column.name for column in marked if column not in medians and has_forecast(column)}
    return bounds | set(filter(_NIXTLA_INTERVAL.fullmatch, names))


def _split(name: str) -> _Column:
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    for kind, pattern in _PATTERNS.items():
        if match := pattern.search(spaced):
            return _Column(name, _words(f"{spaced[: match.start()]} {spaced[match.end() :]}"), kind)
    return _Column(name, _words(spaced), None)


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name))


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "0", name)
