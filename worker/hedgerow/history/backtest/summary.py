"""A backtest in a few sentences: what was read, and whatever should temper trust in its scores."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from hedgerow.events.spreadsheets import percent
from hedgerow.history.backtest.delay import delay_warnings
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.output import has_leads
from hedgerow.history.backtest.panel import combination_losses
from hedgerow.history.backtest.run import Run, coverage_of
from hedgerow.history.backtest.scores import MEAN, against_best_expert, score_baselines, score_leads, score_run
from hedgerow.history.backtest.suspects import suspicions
from hedgerow.history.backtest.wording import local_time, number, side_by_side
from hedgerow.history.read.model import History
from hedgerow.history.read.options import count, quote

MOST_NAMED = 5
FEWEST_ROUNDS = 20  # Among fewer, it is usual for one round to have most of the loss.
FEW = 0.01  # As a share of the rounds.


def summarise(history: History, run: Run) -> Iterator[str]:
    """The sentences that go above the scores. Some of them cost a further run of the history."""
    yield _size(history, run)
    yield from history.notes
    if run.unmatched:
        yield f"{count(run.unmatched, 'outcome')} had no forecast."
    if excluded := sorted({name for each in run.learners for name, expert in each.experts.items() if expert.excluded}):
        names = _list(map(quote, excluded), len(excluded))
        yield f"Excluded, and so scored but in no combination, mean, median or mix: {names}."
    for score in score_baselines(history, run):
        theirs, ours = side_by_side(*score.means)
        rounds = count(score.rounds, "round")
        yield f"Over the {rounds} that were {score.name}, the {score.measure} was {theirs}, and is {ours} here."
    yield from delay_warnings(history, run)
    yield from suspicions(history, run)
    if run.set_aside:
        yield _set_aside(history, run)
    if doubted := _doubted_targets(history, run):
        yield from _doubted(history, run, doubted)
    yield from _dominant_rounds(history, run)
    for coverage, bounds in run.bounds.items():
        if found := coverage_of(bounds, run.outcomes):
            yield (
                f"The {percent(coverage)}% intervals held {found.share:.1%} of outcomes, "
                f"with a mean width of {number(found.width, 4)}."
            )
    yield from _exceedances(run)
    yield from _refresh_gains(history, run)


def _exceedances(run: Run) -> Iterator[str]:
    for threshold, chances in run.chances.items():
        judged = ~np.isnan(run.outcomes + chances)
        if judged.any():
            said = chances[judged]
            passed = run.outcomes[judged] > float(threshold)
            ours, constant = side_by_side(float(np.mean((said - passed) ** 2)), passed.var())
            yield (
                f"{passed.mean():.1%} of outcomes were above {threshold}, and the mean probability of that was "
                f"{said.mean():.1%}. Its Brier score is {ours}, where always giving "
                f"that share scores {constant}."
            )


def _refresh_gains(history: History, run: Run) -> Iterator[str]:
    scores = score_leads(history, run)
    for score in scores:
        refreshed, first = side_by_side(*score.means)
        yield (
            f"At the horizon {score.name}, the {score.measure} is {refreshed} over {count(score.rounds, 'round')}, "
            f"where the first predictions have {first}. That is a shorter lead, and is not in the scores below."
        )
    if not scores and has_leads([run]):
        yield "No refreshed round was scored: none was open, and before its deadline, one lead after an outcome."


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


def _doubted_targets(history: History, run: Run) -> dict[str, list[int]]:
    """By stream, the targets whose last outcome the rule took for a false reading.

    A revision can lift a doubt or raise one. What remains are the doubts of a run that had each last value at once.
    """
    if not run.releases.is_revision.any():
        return run.doubted
    learned = run.releases.take(~run.unkept.among)
    return run_backtest(replace(history, outcomes=learned.unrevised()), run.plans).doubted


def _doubted(history: History, run: Run, doubted: dict[str, list[int]]) -> Iterator[str]:
    """Name the doubted outcomes, and score the run without them, since one false reading can swamp all other losses."""
    zones = dict(zip(history.streams, history.timezones, strict=True))
    places = (
        f"at {_spell(history, target, zones[stream])}" + (f" in {quote(stream)}" if len(history.streams) > 1 else "")
        for stream, targets in doubted.items()
        for target in targets
    )
    size = sum(map(len, doubted.values()))
    yield f"{count(size, 'outcome')} seemed false, and taught the rule nothing: {_list(places, size)}."
    is_believed = np.ones(len(run.outcomes), bool)
    for learner, (stream, _) in enumerate(history.learners):
        if stream in doubted:
            span = history.rounds_of(learner)
            is_believed[span] = ~np.isin(history.rounds.target[span], doubted[stream])
    for _, group in groupby(score_run(history, run.scoring_only(is_believed)), attrgetter("loss_name")):
        scores = list(group)
        mean = next(score for score in scores if (score.kind, score.name) == ("baseline", MEAN))
        theirs, ours = side_by_side(*mean.means)
        yield (
            f"Without the rounds of those outcomes, the {mean.measure} is {ours} for the combination, "
            f"and {theirs} for the mean. {against_best_expert(scores)}"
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


def spell_target(history: History, round_: int) -> str:
    """A round's target, in its stream's timezone."""
    timezone = history.timezones[history.stream_of[history.rounds.learner[round_]]]
    return _spell(history, int(history.rounds.target[round_]), timezone)


def _spell(history: History, target: int, timezone: str) -> str:
    return local_time(target, timezone, history.dates) if history.timed else str(target)


def _where(history: History, round_: int) -> str:
    stream, horizon = history.learners[history.rounds.learner[round_]]
    place = f"at {spell_target(history, round_)}"
    place += f" in {quote(stream)}" if len(history.streams) > 1 else ""
    return place if horizon is None else f"{place}, horizon {horizon}"


def _list(parts: Iterable[str], size: int) -> str:
    named = "; ".join(islice(parts, MOST_NAMED))
    return named if size <= MOST_NAMED else f"{named}; and {size - MOST_NAMED:,} more"
