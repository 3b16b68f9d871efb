"""What each expert is worth: how the combination's loss changes when the history is run again without it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from hedgerow.engine import LearnerReport
from hedgerow.engine.policy import Plans
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.scores import Score, Scores, rival_score, totals
from hedgerow.history.read.model import History

WORTH_COLUMNS = ("expert", "loss_name", "rounds", "loss_without", "combination_loss", "change")


def reruns(run: Run) -> list[set[str]]:
    """The experts to leave out of each further run. Experts who have no stream in common can share a run."""
    streams_of = defaultdict(set)
    for learner in run.learners:
        for expert in _taking_part(learner):
            streams_of[expert].add(learner.stream)
    groups: list[tuple[set[str], set[str]]] = []
    for expert, streams in streams_of.items():
        for experts, covered in groups:
            if covered.isdisjoint(streams):
                experts.add(expert)
                covered.update(streams)
                break
        else:
            groups.append(({expert}, streams))
    return [experts for experts, _ in groups]


def measure_worth(history: History, run: Run, advance: Callable[[int], object] = int) -> Scores:
    """By stream and horizon, the loss without each expert, over the rounds that other experts also forecast."""
    positions = {key: position for position, key in enumerate(history.learners)}
    policies = [plan.policy for plan in run.plans.all]
    worth = defaultdict(list)
    for left_out in reruns(run):
        plans = Plans(
            [replace(policy, exclude=(*policy.exclude, *left_out)) for policy in policies], run.plans.derivations
        )
        rerun = run_backtest(history, plans, advance=advance)
        for learner in run.learners:
            key = learner.stream, learner.horizon
            for expert in left_out.intersection(_taking_part(learner)):
                worth[key].append(rival_score(history, run, rerun, positions[key], expert, "without"))
    return dict(worth)


def worth_rows(scores: Iterable[list[Score]]) -> list[dict[str, Any]]:
    """A row of `WORTH_COLUMNS` for each expert, summed over these learners. The most valuable expert comes first."""
    rows = []
    for score in totals(scores):
        cells = (score.name, score.loss_name, score.rounds, score.loss, score.combination_loss, score.cost)
        rows.append(dict(zip(WORTH_COLUMNS, cells, strict=True)))
    return rows


def _taking_part(learner: LearnerReport) -> list[str]:
    """An excluded expert is in the report, but leaving it out would change nothing."""
    return [name for name, expert in learner.experts.items() if not expert.excluded]
