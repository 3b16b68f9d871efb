"""Tables for the terminal. Users' names go in as `Text`, so that none is taken for markup."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Container, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress
    from rich.table import Table
    from rich.text import Text

    from hedgerow.engine import LearnerReport
    from hedgerow.history.backtest.scores import Score


def learner_table(report: LearnerReport, excluded: Container[str] = ()) -> Table:
    """One learner: its combination, the plain mean, and its experts by weight."""
    horizon = "" if report.horizon is None else f" at horizon {report.horizon}"
    bound = "no bound applies" if report.regret_bound is None else f"bound {number(report.regret_bound)}"
    table = _table(f"{report.stream}{horizon}", "Rounds", f"Mean {report.loss_name} loss", "Regret", "Weight")
    table.caption = plain(f"Regret {number(report.regret)}; {bound}")
    for threshold, score in report.brier.items():
        table.caption.append(f"\nBrier score above {threshold}: {number(score)}")
    rounds = f"{report.rounds:,}"
    table.add_row(plain(f"combination ({report.rule})"), rounds, _mean(report.loss, report.rounds), style="bold")
    regret = number(report.loss - report.average_loss)
    table.add_row("mean of the experts", rounds, _mean(report.average_loss, report.rounds), regret, end_section=True)
    for name, expert in sorted(report.experts.items(), key=lambda item: -item[1].weight):
        cells = f"{expert.rounds:,}", _mean(expert.loss, expert.rounds), number(expert.regret), f"{expert.weight:.1%}"
        table.add_row(plain(f"{name} (excluded)" if name in excluded else name), *cells)
    return table


def horizons_table(reports: Sequence[LearnerReport]) -> Table:
    """A stream's learners, a row each."""
    first = reports[0]
    table = _table(first.stream, "Rounds", "Loss", "Average's", "Regret", "Bound", names="Horizon")
    table.collapse_padding = True
    table.add_column("Heaviest expert", overflow="fold")
    table.caption = plain(
        f"Mean {first.loss_name} loss of the combination ({first.rule}), and of the experts' plain average. "
        "--horizon shows a learner's experts."
    )
    for report in sorted(reports, key=lambda each: _in_natural_order(each.horizon or "")):
        losses = _mean(report.loss, report.rounds), _mean(report.average_loss, report.rounds)
        bound = "" if report.regret_bound is None else number(report.regret_bound)
        figures = f"{report.rounds:,}", *losses, number(report.regret), bound
        table.add_row(plain(report.horizon or "''"), *figures, plain(_heaviest(report)))
    return table


def print_comparison(summary: Iterable[str], scores: Sequence[Score], worth: Sequence[Score]) -> None:
    from rich.console import Console

    console = Console()
    for line in summary:
        console.print(plain(line), soft_wrap=True)
    for _, group in groupby(scores, attrgetter("loss_name")):
        console.print(comparison_table(list(group)))
    for _, group in groupby(worth, attrgetter("loss_name")):
        console.print(worth_table(list(group)))


def comparison_table(scores: Sequence[Score]) -> Table:
    """Scores under one loss, the combination's first."""
    measure = scores[0].measure
    table = _table("", "Rounds", measure[0].upper() + measure[1:], "Combination", "Change")
    table.caption = "Combination: its score over that row's rounds. A negative change is a gain."
    for score, following in zip(scores, [*scores[1:], scores[-1]], strict=True):
        theirs, ours = score.means
        name = f"combination ({score.name})" if score.kind == "rule" else score.name
        cells = ("", "") if score is scores[0] else (number(ours), _change(score.change))
        style = "bold" if score is scores[0] else ""
        is_last = following.kind != score.kind
        table.add_row(plain(name), f"{score.rounds:,}", number(theirs), *cells, style=style, end_section=is_last)
    return table


def worth_table(scores: Sequence[Score]) -> Table:
    """The combination without each expert, under one loss."""
    table = _table("What each expert is worth", "Rounds", "With it", "Without it", "Change")
    table.caption = f"The combination's {scores[0].measure}. A positive change is what losing that expert would cost."
    for score in scores:
        without, ours = score.means
        table.add_row(plain(score.name), f"{score.rounds:,}", number(ours), number(without), _change(score.cost))
    return table


def progress_bar() -> Progress:
    """On standard error, where that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def plain(text: str) -> Text:
    from rich.text import Text

    return Text(printable(text))


def printable(text: str) -> str:
    """With the characters spelled out that would drive the terminal, or that it cannot show."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.5g}" if value else "0"


def _in_natural_order(name: str) -> list[str | int]:
    """So that 2 comes before 10, and "2h" before "10h"."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", name))]


def _heaviest(report: LearnerReport) -> str:
    name = max(report.experts, key=lambda each: report.experts[each].weight, default=None)
    return "" if name is None else f"{name} {report.experts[name].weight:.0%}"


def _change(share: float | None) -> str:
    """Against a rival with almost no loss, all of its digits would push the names out of the table."""
    if share is None:
        return "n/a"
    return f"{share:+z.1%}" if share < 1e4 else f"{100 * share:+.1e}%"


def _mean(loss: float, rounds: int) -> str:
    return number(loss / rounds) if rounds and math.isfinite(loss) else ""


def _table(title: str, *figures: str, names: str = "Forecaster") -> Table:
    from rich import box
    from rich.table import Column, Table

    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    return Table(
        Column(names, overflow="fold"),
        *columns,
        title=plain(title) or None,
        title_justify="left",
        caption_justify="left",
        box=box.HORIZONTALS,
    )
