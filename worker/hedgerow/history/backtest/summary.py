"""A backtest in a few sentences: what was read, and whatever should temper trust in its scores."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from hedgerow.events.targets import spell
from hedgerow.history.backtest.comparison import best_expert
from hedgerow.history.backtest.covariates import likely_covariates
from hedgerow.history.backtest.delay import delay_warnings
from hedgerow.history.backtest.doubted import Doubted, doubted_targets, scores_without_doubted
from hedgerow.history.backtest.output import percent
from hedgerow.history.backtest.panel import combination_losses
from hedgerow.history.backtest.refreshed import refresh_gains
from hedgerow.history.backtest.run import Run, coverage_of
from hedgerow.history.read.model import History
from hedgerow.history.read.options import count, quote

MOST_NAMED = 5
FEWEST_ROUNDS = 20  # Among fewer, it is usual for one round to have most of the loss.
FEW = 0.01  # As a share of the rounds.


def summarise(history: History, run: Run) -> Iterator[str]:
    yield _size(history, run)
    yield from history.notes
    if run.unmatched:
        yield f"{count(run.unmatched, 'outcome')} had no forecast."
    yield from delay_warnings(history, run)
    if covariates := likely_covariates(history, run):
        yield (
            f"These columns look like covariates and not forecasts: {', '.join(map(quote, covariates))}. "
            "They were combined like any expert. To leave them out, name each real forecast with --expert."
        )
    if run.set_aside:
        yield _set_aside(history, run)
    if doubted := doubted_targets(history, run):
        yield from _doubted(history, run, doubted)
    yield from _dominant_rounds(history, run)
    for coverage, bounds in run.bounds.items():
        if found := coverage_of(bounds, run.outcomes):
            yield (
                f"The {percent(coverage)}% intervals held {found.share:.1%} of outcomes, "
                f"with a mean width of {found.width:.4g}."
            )
    yield from _exceedances(run)
    yield from refresh_gains(history, run)


def _exceedances(run: Run) -> Iterator[str]:
    for threshold, chances in run.chances.items():
        judged = ~np.isnan(run.outcomes + chances)
        if judged.any():
            said = chances[judged]
            passed = run.outcomes[judged] > float(threshold)
            yield (
                f"{passed.mean():.1%} of outcomes were above {threshold}, and the mean probability of that was "
                f"{said.mean():.1%}. Its Brier score is {np.mean((said - passed) ** 2):.4g}, where always giving "
                f"that share scores {passed.var():.4g}."
            )


def _size(history: History, run: Run) -> str:
    scored = sum(learner.rounds for learner in run.learners)
    horizons = len({horizon for _, horizon in history.learners})
    scope = count(len({stream for stream, _ in history.learners}), "stream")
    scope += f" at {count(horizons, 'horizon')}" if horizons > 1 else ""
    rounds = count(len(history.rounds.target), "round")
    return f"{rounds} of {scope}, with {count(len(history.experts), 'expert')}; {scored:,} scored."


def _set_aside(history: History, run: Run) -> str:
    counts: Counter[str] = Counter()
    first: dict[str, int] = {}
    for round_, experts in run.set_aside.items():
        counts.update(experts)
        for expert in experts:
            first.setdefault(expert, round_)
    parts = (
        f"{times:,} from {quote(expert)} ({'first ' if times > 1 else ''}{_where(history, first[expert])})"
        for expert, times in counts.most_common()
    )
    subject = count(counts.total(), "forecast")
    return f"{subject} seemed absurd, and had no part in the combination: {_list(parts, len(counts))}."


def _doubted(history: History, run: Run, doubted: Doubted) -> Iterator[str]:
    places = (
        f"at {spell(target, history.timed)}" + (f" in {quote(stream)}" if len(history.streams) > 1 else "")
        for stream, targets in doubted.items()
        for target in targets
    )
    size = sum(map(len, doubted.values()))
    yield f"{count(size, 'outcome')} seemed false, and taught the rule nothing: {_list(places, size)}."
    for _, group in groupby(scores_without_doubted(history, run, doubted), attrgetter("loss_name")):
        ours, mean, *experts = group
        best = best_expert(experts)
        yield (
            f"Without such rounds, the {ours.measure} is {ours.means[0]:.5g} for the combination, "
            f"{mean.means[0]:.5g} for the mean, and {best.means[0]:.5g} for the best expert, {quote(best.name)}."
        )


def _dominant_rounds(history: History, run: Run) -> Iterator[str]:
    for loss_name, (rounds, losses) in combination_losses(history, run).items():
        if len(rounds) < FEWEST_ROUNDS or not losses.any():
            continue
        few = max(int(FEW * len(rounds)), min(3, len(rounds) // FEWEST_ROUNDS))
        worst = np.argpartition(losses, -few)[-few:]
        worst = worst[np.argsort(-losses[worst])]
        shares = losses[worst].cumsum() / losses.sum()
        if shares[-1] > 0.5:
            needed = 1 + int((shares > 0.5).argmax())
            places = (_where(history, round_) for round_ in rounds[worst[:needed]])
            yield (
                f"Most of the combination's {loss_name} loss, {shares[needed - 1]:.0%}, comes from "
                f"{needed:,} of {len(rounds):,} rounds: {_list(places, needed)}."
            )


def _where(history: History, round_: int) -> str:
    stream, horizon = history.learners[history.rounds.learner[round_]]
    place = f"at {history.spell_target(round_)}"
    place += f" in {quote(stream)}" if len(history.streams) > 1 else ""
    return place if horizon is None else f"{place}, horizon {horizon}"


def _list(parts: Iterable[str], size: int) -> str:
    named = "; ".join(islice(parts, MOST_NAMED))
    return named if size <= MOST_NAMED else f"{named}; and {size - MOST_NAMED:,} more"
