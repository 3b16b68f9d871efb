"""Predictions as CSV, and users' names as cells that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterable

from hedgerow.events.types import Prediction

_FIRST_COLUMNS = ("stream", "target", "horizon", "revision")
_LAST_COLUMNS = ("issued", "missing", "override", "combined")


def predictions_csv(predictions: Iterable[Prediction]) -> str:
    """A header, and a line for each prediction. The numbers' columns are named as in a backtest's file."""
    rows = [_details(each) | _numbers(each) for each in predictions]
    numbers = dict.fromkeys(name for row in rows for name in row if name not in _FIRST_COLUMNS + _LAST_COLUMNS)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_FIRST_COLUMNS, *(numbers or ["prediction"]), *_LAST_COLUMNS], lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({name: as_text(cell) if cell and isinstance(cell, str) else cell for name, cell in row.items()})
    return text.getvalue()


def as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{name}" if name[0] in "=+-@\t\r" and not re.fullmatch(r"[-+]?[\d.]+", name) else name


def percent(coverage: float) -> str:
    """A coverage as it stands in a name: 0.9 is "90"."""
    return f"{100 * coverage:.12g}"


def _details(prediction: Prediction) -> dict[str, object]:
    row: dict[str, object] = {name: getattr(prediction, name) for name in (*_FIRST_COLUMNS, "issued")}
    row["missing"] = ", ".join(prediction.missing or ())
    if prediction.override is not None:
        row |= {"override": prediction.override.reason, "combined": prediction.override.combined}
    return row


def _numbers(prediction: Prediction) -> dict[str, object]:
    row: dict[str, object] = {}
    if isinstance(prediction.value, dict):
        prefix = "q" if all(map(_is_level, prediction.value)) else "p_"
        row |= {prefix + name: number for name, number in prediction.value.items()}
    else:
        row["prediction"] = prediction.value
    for level, (low, high) in (prediction.intervals or {}).items():
        row |= {f"lo-{percent(float(level))}": low, f"hi-{percent(float(level))}": high}
    return row | {f"above-{threshold}": chance for threshold, chance in (prediction.exceedance or {}).items()}


def _is_level(name: str) -> bool:
    return re.fullmatch(r"0\.\d+|\d(\.\d+)?e-\d+", name) is not None
