"""Whether a gain rests on the assumption that each forecast has seen every earlier outcome."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.scores import against_best_expert, score_run
from hedgerow.history.backtest.wording import side_by_side
from hedgerow.history.read.model import History

SECOND = 1_000_000  # In microseconds.
DAY = 86_400 * SECOND
SAMPLE_NUMBERS = 1_500_000  # A history with more forecasts is judged by a sample of this size.
NOTABLE_CHANGE = 0.02


def delay_warnings(history: History, run: Run) -> Iterator[str]:
    """Where the history gave no cutoff and no delay, it is run again as if its forecasts were made a day ahead."""
    if not history.timed:
        return
    # Such advice happens a microsecond before its target, or before its target less a `--lag`.
    assumed = (history.rounds.target[history.advice.round] - history.advice.time) % SECOND == 1
    steps = np.diff(history.rounds.target)[np.diff(history.rounds.learner) == 0]
    if not (assumed.any() and (steps < DAY).any()):
        return
    times = history.advice.time - assumed * (DAY - 1)
    day_ahead = replace(history, advice=replace(history.advice, time=times))
    sample = _sample(history)
    prompt = run if sample is None else run_backtest(history, run.plans, only=sample)
    delayed = run_backtest(day_ahead, run.plans, only=sample)
    scope = "" if sample is None else ", on a sample of the history,"
    is_shared = prompt.scored(slice(None)) & delayed.scored(slice(None))
    prompt_scores = score_run(history, prompt.scoring_only(is_shared))
    delayed_scores = score_run(day_ahead, delayed.scoring_only(is_shared))
    for loss_name in sorted({score.loss_name for score in prompt_scores}):
        before = [score for score in prompt_scores if score.loss_name == loss_name]
        after = [score for score in delayed_scores if score.loss_name == loss_name]
        if after[0].means[0] > (1 + NOTABLE_CHANGE) * before[0].means[0]:
            late, early = side_by_side(after[0].means[0], before[0].means[0])
            yield (
                "The score rests on each forecast having seen every earlier outcome, since there is no cutoff or "
                f"--delay. At a day's delay{scope} the {before[0].measure} is {late}, and not {early}. "
                f"{against_best_expert(after)} If the forecasts were made ahead, give --delay."
            )


def _sample(history: History) -> NDArray[np.bool_] | None:
    """The events of evenly spaced streams, and only their earliest rounds if they are still too many."""
    share = SAMPLE_NUMBERS / history.advice.forecast.size
    if share >= 1:
        return None
    advised_streams = np.unique(history.stream_of)
    streams = advised_streams[:: math.ceil(1 / share)]
    rounds = history.advice.round
    advice = np.isin(history.stream_of, streams)[history.rounds.learner[rounds]]
    targets = history.rounds.target[rounds]
    last = np.quantile(targets[advice], min(share / advice.mean(), 1), method="higher")
    outcomes = np.isin(history.outcomes.stream, streams) & (history.outcomes.target <= last)
    return np.concatenate([advice & (targets <= last), outcomes])
