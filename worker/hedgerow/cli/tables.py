"""Tables for the terminal. Users' names go in as `Text`, so that none is taken for markup."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from hedgerow.history.backtest.wording import horizon_order, number, side_by_side

if TYPE_CHECKING:
    from rich.progress import Progress
    from rich.table import Table
    from rich.text import Text

    from hedgerow.engine import ExpertReport, LearnerReport
    from hedgerow.history.backtest.scores import Score


def errors_table(reports: Sequence[LearnerReport]) -> Table | None:
    """The errors of what a stream's learners published, in the data's unit. None if none has been scored."""
    ordered = sorted(reports, key=lambda each: horizon_order(each.horizon))
    scored = [(report, report.published) for report in ordered if report.published is not None]
    if not scored:
        return None
    table = _table(reports[0].stream, "Rounds", "RMSE", "MAE", "Bias", names="Published")
    table.min_width = 60
    table.caption = plain("Bias is the prediction less the outcome. Recent: about the last 100 rounds.")
    for report, published in scored:
        horizon = "" if report.horizon is None else f"{report.horizon}, "
        periods = ("recent", "", published.recent), ("lifetime", f"{published.rounds:,}", published.lifetime)
        for period, rounds, errors in periods:
            table.add_row(plain(horizon + period), rounds, *map(number, (errors.rmse, errors.mae, errors.bias)))
    if uncounted := sum(max(report.rounds - published.rounds, 0) for report, published in scored):
        table.caption.append(
            f"\nThese count from the first round that release 0.3 or later scored, and leave out replayed history: "
            f"{uncounted:,} of the rounds below are not in them."
        )
    return table


def learner_table(report: LearnerReport) -> Table:
    """One learner: its combination, the plain mean, and its experts by weight."""
    horizon = "" if report.horizon is None else f" at horizon {report.horizon}"
    bound = "no bound applies" if report.regret_bound is None else f"bound {number(report.regret_bound)}"
    table = _table(f"{report.stream}{horizon}", "Rounds", "Loss", "Combination", "Regret", "Weight")
    table.caption = plain(f"Mean {report.loss_name} loss. Combination: its loss over that row's rounds.")
    table.caption.append(f"\nRegret {number(report.regret)}; {bound}")
    for threshold, score in report.brier.items():
        table.caption.append(f"\nBrier score above {threshold}: {number(score)}")
    rounds = f"{report.rounds:,}"
    average, ours = _means(report.rounds, report.average_loss, report.loss)
    table.add_row(plain(f"combination ({report.rule})"), rounds, ours, style="bold")
    regret = number(report.loss - report.average_loss)
    table.add_row("mean of the experts", rounds, average, ours, regret, end_section=True)
    for name, expert in sorted(report.experts.items(), key=lambda item: -item[1].weight):
        means = _means(expert.rounds, expert.loss, _combination_loss(report, expert))
        cells = f"{expert.rounds:,}", *means, number(expert.regret), f"{expert.weight:.1%}"
        table.add_row(plain(f"{name} (excluded)" if expert.excluded else name), *cells)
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
    for report in sorted(reports, key=lambda each: horizon_order(each.horizon)):
        losses = _means(report.rounds, report.loss, report.average_loss)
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
    from hedgerow.history.backtest.scores import best_expert, best_rule, table_rows

    measure = scores[0].measure
    table = _table("", "Rounds", measure[0].upper() + measure[1:], "Combination", "Change")
    table.caption = plain("Combination: its score over that row's rounds. A negative change is a gain.")
    for best in filter(None, [best_rule(scores), best_expert(scores)]):
        table.caption.append(f"\nBest {best.kind}: {printable(best.name)}")
    if best_expert(scores) is not next(score for score in scores if score.kind == "expert"):
        table.caption.append(". Those above it forecast too few rounds.")
    for score, following, (name, *cells) in zip(scores, [*scores[1:], scores[-1]], table_rows(scores), strict=True):
        style = "bold" if score is scores[0] else ""
        table.add_row(plain(name), *cells, style=style, end_section=following.kind != score.kind)
    return table


def worth_table(scores: Sequence[Score]) -> Table:
    """The combination without each expert, under one loss."""
    from hedgerow.history.backtest.scores import worth_table_rows

    table = _table("What each expert is worth", "Rounds", "With it", "Without it", "Change")
    table.caption = f"The combination's {scores[0].measure}. A positive change is what losing that expert would cost."
    for name, *cells in worth_table_rows(scores):
        table.add_row(plain(name), *cells)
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


def _heaviest(report: LearnerReport) -> str:
    name = max(report.experts, key=lambda each: report.experts[each].weight, default=None)
    return "" if name is None else f"{name} {report.experts[name].weight:.0%}"


def _combination_loss(report: LearnerReport, expert: ExpertReport) -> float:
    """The combination's loss over an expert's rounds. NaN where the expert's own is so vast that rounding hides it."""
    if expert.rounds == report.rounds:
        return report.loss
    loss = expert.loss + expert.regret
    return loss if loss >= 1e-10 * expert.loss or not report.loss else math.nan


def _means(rounds: int, *losses: float) -> list[str]:
    """Summed losses as means, side by side. A cell is empty where there is no mean."""
    figures = iter(side_by_side(*(loss / rounds for loss in losses if rounds and math.isfinite(loss))))
    return [next(figures) if rounds and math.isfinite(loss) else "" for loss in losses]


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
