"""What the demo shows."""

import math
from collections.abc import Sequence
from datetime import datetime

from rich import box
from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Column, Table

from hedgerow.demo.tomorrow import LIMIT, ZONE
from hedgerow.engine import Explanation, LearnerReport
from hedgerow.engine.policy import REFRESH

_BAR = 24


def weights(reports: Sequence[LearnerReport], sent: int, total: int) -> Group:
    grid = Table.grid(Column(min_width=18), Column(), Column(justify="right"), padding=(0, 2))
    grid.add_row("events", ProgressBar(total, sent, _BAR), f"{sent:,} of {total:,}")
    for report in reports:
        grid.add_row()
        grid.add_row(report.stream, f"{report.rounds:,} rounds", style="bold")
        for name, expert in report.experts.items():
            grid.add_row(name, "█" * round(_BAR * expert.weight), f"{expert.weight:.0%}")
    return Group(grid)


def leaders(reports: Sequence[LearnerReport], sent: int, total: int) -> str:
    """One line, for output that is no terminal."""
    tops = [
        (each.stream, max(each.experts.items(), key=lambda item: item[1].weight)) for each in reports if each.experts
    ]
    return f"{sent / total:4.0%}  " + "   ".join(f"{stream}: {name} {top.weight:.0%}" for stream, (name, top) in tops)


def errors(report: LearnerReport) -> Table:
    """Experts sleep, so each is compared with the combination over its own rounds."""
    square = report.loss_name == "square"
    figures = "Rounds", "RMSE" if square else "Mean loss", "Combination", "Change", "Weight"
    columns = (Column(name, justify="right") for name in figures)
    table = Table("Forecaster", *columns, title=report.stream, title_justify="left", box=box.HORIZONTALS)
    rows = [("average of the experts", report.rounds, report.average_loss, report.loss, "")]
    for name, expert in sorted(report.experts.items(), key=lambda item: -item[1].weight):
        rows.append((name, expert.rounds, expert.loss, expert.loss + expert.regret, f"{expert.weight:.0%}"))
    for name, rounds, *losses, weight in rows:
        theirs, ours = (_error(report, loss, rounds) for loss in losses)
        table.add_row(name, f"{rounds:,}", f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs - 1:+.1%}", weight)
    return table


def leads(reports: Sequence[LearnerReport]) -> Table:
    """One stream's learners: that of its day-ahead predictions, and then those of its `refresh`."""
    first = reports[0]
    figures = "Rounds", "RMSE" if first.loss_name == "square" else "Mean loss", "Change"
    columns = (Column(name, justify="right") for name in figures)
    title = f"{first.stream}, predicted again by `refresh`"
    table = Table("Time before the target", *columns, title=title, title_justify="left", box=box.HORIZONTALS)
    table.caption = "The same forecasts, corrected by newer readings: a shorter lead, not a better day-ahead forecast."
    table.caption_justify = "left"
    day_ahead = _error(first, first.loss, first.rounds)
    table.add_row("24h", f"{first.rounds:,}", f"{day_ahead:.2f}")
    for report in reports[1:]:
        error = _error(report, report.loss, report.rounds)
        lead = str(report.horizon).removeprefix(REFRESH)
        table.add_row(lead, f"{report.rounds:,}", f"{error:.2f}", f"{error / day_ahead - 1:+.1%}")
    return table


def chances(days: Sequence[Explanation]) -> Table:
    """The last days' predictions of the daily mean, each made the evening before."""
    columns = (Column(name, justify="right") for name in ("Predicted mean", f"Chance above {LIMIT:g}", "Outcome"))
    title = f"{days[0].stream}: tomorrow's mean, at 23:00 each evening"
    table = Table("Day in Beijing", *columns, title=title, title_justify="left", box=box.HORIZONTALS)
    for day in days:
        date = datetime.fromisoformat(str(day.target)).astimezone(ZONE).date()
        [chance] = (day.exceedance or {}).values()
        outcome = "none yet" if day.outcome is None else f"{day.outcome:.0f}"
        table.add_row(date.isoformat(), f"{day.value:.0f}", f"{chance:.0%}", outcome)
    return table


def _error(report: LearnerReport, loss: float, rounds: int) -> float:
    return math.sqrt(loss / rounds) if report.loss_name == "square" else loss / rounds
