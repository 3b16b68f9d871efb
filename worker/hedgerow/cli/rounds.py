"""Predictions and rounds for the terminal.

Their columns are aligned here, since rich would cut figures to fit the width, and takes a millisecond a row.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import click
from rich.cells import cell_len

from hedgerow.cli.tables import printable
from hedgerow.engine import Explanation, Label, Numbers, StreamLine
from hedgerow.events.types import Prediction
from hedgerow.history.backtest.wording import number

Row = dict[str, str]  # By heading.
Spell = Callable[[float], str]

_WORDS = ("Issued", "Missing", "Override")  # The columns that hold no figures.


def print_forecasts(predictions: Sequence[Prediction]) -> None:
    spell = _spelling(each.value for each in predictions)
    _print_lines(_aligned([_prediction_row(each, spell) | _circumstances(each, spell) for each in predictions]))


def print_explanation(round_: Explanation) -> None:
    used = [each.forecast for each in round_.experts.values() if not (each.set_aside or each.excluded)]
    spell = _spelling([round_.value, *used])
    horizon = "" if round_.horizon is None else f", horizon {round_.horizon}"
    _print_lines([printable(f"{round_.stream} at {round_.target}{horizon}"), ""])
    _print_lines(_aligned(_expert_rows(round_, spell)))
    if round_.parts:
        parts = [{"Part": name, "Prediction": spell(value)} for name, value in round_.parts.items()]
        _print_lines(["", *_aligned(parts)])
    _print_lines(["", *map(printable, _remarks(round_, spell))])


def print_streams(streams: Sequence[StreamLine]) -> None:
    _print_lines(_aligned(list(map(_stream_row, streams))))


def _stream_row(line: StreamLine) -> Row:
    return {
        "Stream": line.stream,
        "Last target": "" if line.last_target is None else str(line.last_target),
        "Last outcome": "" if line.last_outcome_target is None else str(line.last_outcome_target),
        "Open": f"{line.open_rounds:,}",
        "Missing": ", ".join(line.missing),
        "Excluded": ", ".join(line.excluded),
    }


def _prediction_row(prediction: Prediction, spell: Spell) -> Row:
    row = {"Target": str(prediction.target)}
    if prediction.horizon is not None:
        row["Horizon"] = str(prediction.horizon)
    row["Revision"] = str(prediction.revision)
    return row | _figures("Prediction", prediction.value, spell) | _uncertainty(prediction, spell)


def _circumstances(prediction: Prediction, spell: Spell) -> Row:
    row = {} if prediction.issued is None else {"Issued": prediction.issued}
    if prediction.missing:
        row["Missing"] = ", ".join(prediction.missing)
    if prediction.override:
        row["Override"] = f"in place of {spell(prediction.override.combined)}: {prediction.override.reason}"
    return row


def _expert_rows(round_: Explanation, spell: Spell) -> list[Row]:
    forecasters = [(name, each.forecast, each.weight) for name, each in round_.experts.items()]
    if round_.override:
        forecasters[:0] = [("override", round_.value, None), ("combination", round_.override.combined, None)]
    elif round_.value is not None:
        forecasters.insert(0, ("combination", round_.value, None))
    rows = []
    for name, forecast, weight in forecasters:
        row = {"Forecaster": name} | _figures("Forecast", forecast, spell)
        if isinstance(forecast, float) and isinstance(round_.outcome, float):
            row["Error"] = spell(forecast - round_.outcome)
        if weight is not None:
            row["Weight"] = f"{weight:.1%}"
        rows.append(row)
    return rows


def _remarks(round_: Explanation, spell: Spell) -> Iterator[str]:
    yield f"Outcome: {_outcome(round_, spell)}"
    if round_.doubted:
        yield "The rule doubted this outcome: it was scored, and not learned from."
    if round_.value is not None:
        yield f"Revision: {'none was published' if round_.revision is None else round_.revision}"
    if round_.issued:
        yield f"Issued: {round_.issued}"
    if round_.override:
        yield f"Overridden by hand: {round_.override.reason}"
    if round_.missing:
        yield f"Missing: {', '.join(round_.missing)}"
    if round_.bias:
        yield f"Bias: {spell(round_.bias)}, added to the weighted sum"
    if (total := _other_sum(round_)) is not None:
        yield f"Weighted sum and bias: {spell(total)}. The rule clipped that, or does not average."
    yield from (f"{heading}: {figure}" for heading, figure in _uncertainty(round_, spell).items())
    for name, expert in round_.experts.items():
        if expert.set_aside:
            yield f"Set aside: {name}, since {expert.set_aside}"
        if expert.excluded and expert.weight:
            yield f"Excluded: {name}. The prediction was made before that, and stands until another expert forecasts."
        elif expert.excluded:
            yield f"Excluded: {name}. Its forecast is scored, and has no part in the prediction."
    if round_.waiting:
        yield "The round has advice that no prediction has used yet."
    if round_.other_horizons:
        yield f"Other horizons: {', '.join(map(_option, round_.other_horizons))}"


def _other_sum(round_: Explanation) -> float | None:
    """What the table's figures add up to, where that is not the prediction."""
    terms = [
        each.weight * each.forecast
        for each in round_.experts.values()
        if each.weight and isinstance(each.forecast, float)
    ]
    combined = round_.override.combined if round_.override else round_.value
    is_outdated = round_.waiting or any(each.excluded and each.weight for each in round_.experts.values())
    if not terms or is_outdated or not isinstance(combined, float):
        return None
    total = sum(terms) + (round_.bias or 0.0)
    return None if math.isclose(total, combined, abs_tol=1e-6 * max(map(abs, terms))) else total


def _outcome(round_: Explanation, spell: Spell) -> str:
    if round_.outcome is None:
        return "withdrawn" if round_.withdrawn else "none yet"
    spelled = round_.outcome if isinstance(round_.outcome, str) else spell(round_.outcome)
    return f"{spelled}, corrected" if round_.corrected else spelled


def _option(horizon: Label) -> str:
    """As --horizon takes it."""
    return "''" if horizon is None else str(horizon)


def _figures(heading: str, value: Numbers | None, spell: Spell) -> Row:
    """Quantiles and classes have a column each. The brackets keep a class from taking another column's heading."""
    if isinstance(value, dict):
        return {f"[{name}]": spell(figure) for name, figure in value.items()}
    return {} if value is None else {heading: spell(value)}


def _uncertainty(prediction: Prediction | Explanation, spell: Spell) -> Row:
    intervals = (prediction.intervals or {}).items()
    row = {f"{100 * float(level):g}% interval": f"{spell(low)} to {spell(high)}" for level, (low, high) in intervals}
    return row | {f"Above {threshold}": f"{chance:.1%}" for threshold, chance in (prediction.exceedance or {}).items()}


def _spelling(values: Iterable[Numbers | None]) -> Spell:
    """With the decimals that give the largest five digits, so that figures can be compared by eye."""
    figures = [figure for value in values for figure in (value.values() if isinstance(value, dict) else [value or 0])]
    largest = max(map(abs, figures), default=0)
    if not 1e-6 <= largest < 1e12:
        return number
    decimals = max(4 - math.floor(math.log10(largest)), 0)
    return lambda figure: f"{figure:z,.{decimals}f}" if abs(figure) < 1e12 else number(figure)


def _aligned(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """With a line of headings. The first column and those of `_WORDS`, which go last, are aligned to the left."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    columns: list[list[str]] = []
    for heading in [each for each in headings if each not in _WORDS] + [each for each in _WORDS if each in headings]:
        is_figure = bool(columns) and heading not in _WORDS
        cells = [printable(cell) for cell in (heading, *(row.get(heading, "") for row in rows))]
        width = max(map(cell_len, cells))
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        columns.append([gap + cell if is_figure else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _print_lines(lines: Sequence[str]) -> None:
    click.echo("\n".join(lines))
