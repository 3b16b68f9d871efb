"""Predictions and rounds for the terminal.

Their columns are aligned here, since rich would cut figures to fit the width, and takes a millisecond a row.
"""

from collections.abc import Iterator, Mapping, Sequence

import click
from rich.cells import cell_len

from hedgerow.cli.tables import number, printable
from hedgerow.engine.answers import Explanation, Label, Numbers
from hedgerow.events.types import Prediction

Row = dict[str, str]  # By heading.


def print_forecasts(predictions: Sequence[Prediction]) -> None:
    _print_lines(_aligned([_prediction_row(each) for each in predictions]))


def print_explanation(round_: Explanation) -> None:
    horizon = "" if round_.horizon is None else f", horizon {round_.horizon}"
    _print_lines([printable(f"{round_.stream} at {round_.target}{horizon}"), ""])
    _print_lines(_aligned(_expert_rows(round_)))
    _print_lines(["", *map(printable, _remarks(round_))])


def _prediction_row(prediction: Prediction) -> Row:
    row = {"Target": str(prediction.target)}
    if prediction.horizon is not None:
        row["Horizon"] = str(prediction.horizon)
    row["Revision"] = str(prediction.revision)
    return row | _figures("Prediction", prediction.value) | _uncertainty(prediction)


def _expert_rows(round_: Explanation) -> list[Row]:
    forecasters = [(name, each.forecast, each.weight) for name, each in round_.experts.items()]
    if round_.value is not None:
        forecasters.insert(0, ("combination", round_.value, None))
    rows = []
    for name, forecast, weight in forecasters:
        row = {"Forecaster": name} | _figures("Forecast", forecast)
        if isinstance(forecast, float) and isinstance(round_.outcome, float):
            row["Error"] = number(forecast - round_.outcome)
        if weight is not None:
            row["Weight"] = f"{weight:.1%}"
        rows.append(row)
    return rows


def _remarks(round_: Explanation) -> Iterator[str]:
    yield f"Outcome: {_outcome(round_)}"
    if round_.doubted:
        yield "The rule doubted this outcome: it was scored, and not learned from."
    if round_.value is not None:
        yield f"Revision: {'none was published' if round_.revision is None else round_.revision}"
    if round_.bias:
        yield f"Bias: {number(round_.bias)}, added to the weighted sum"
    yield from (f"{heading}: {figure}" for heading, figure in _uncertainty(round_).items())
    for name, expert in round_.experts.items():
        if expert.set_aside:
            yield f"Set aside: {name}, since {expert.set_aside}"
    if round_.waiting:
        yield "The round has advice that no prediction has used yet."
    if round_.other_horizons:
        yield f"Other horizons: {', '.join(map(_option, round_.other_horizons))}"


def _outcome(round_: Explanation) -> str:
    if round_.outcome is None:
        return "withdrawn" if round_.withdrawn else "none yet"
    spelled = round_.outcome if isinstance(round_.outcome, str) else number(round_.outcome)
    return f"{spelled}, corrected" if round_.corrected else spelled


def _option(horizon: Label) -> str:
    """As --horizon takes it."""
    return "''" if horizon is None else str(horizon)


def _figures(heading: str, value: Numbers | None) -> Row:
    """Quantiles and classes have a column each. The brackets keep a class from taking another column's heading."""
    if isinstance(value, dict):
        return {f"[{name}]": number(figure) for name, figure in value.items()}
    return {} if value is None else {heading: number(value)}


def _uncertainty(prediction: Prediction | Explanation) -> Row:
    intervals = (prediction.intervals or {}).items()
    row = {f"{100 * float(level):g}% interval": f"{number(low)} to {number(high)}" for level, (low, high) in intervals}
    return row | {f"Above {threshold}": f"{chance:.1%}" for threshold, chance in (prediction.exceedance or {}).items()}


def _aligned(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """With a line of headings. The first column is text, and the others are figures."""
    columns: list[list[str]] = []
    for heading in dict.fromkeys(heading for row in rows for heading in row):
        cells = [printable(cell) for cell in (heading, *(row.get(heading, "") for row in rows))]
        width = max(map(cell_len, cells))
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        columns.append([gap + cell if columns else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _print_lines(lines: Sequence[str]) -> None:
    click.echo("\n".join(lines))
