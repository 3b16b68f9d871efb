"""The report: one HTML page that holds its data, its style and its scripts, so that it works offline."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files

import msgspec
import numpy as np

from hedgerow.engine import LearnerReport
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.scores import Scores
from hedgerow.history.read.model import History
from hedgerow.history.report import charts
from hedgerow.history.report.errors import ErrorsByForecaster, add_errors, local_hours, measure_errors
from hedgerow.history.report.views import View, Views, horizon_order

# All learners share these budgets, so that a page with thousands still opens at once.
ROUNDS_DRAWN = 120_000
CHECKPOINTS_DRAWN = 40_000
ROUNDS_EXPLAINED = 4000
STREAMS_DRAWN = 2000
FURTHER_HORIZONS_DRAWN = 1000
MOST_EXPLAINED = 10


def checkpoints(history: History) -> int:
    """How many times a backtest should note its learners for a report."""
    return int(np.clip(CHECKPOINTS_DRAWN // len(history.learners), 20, 400))


def render(title: str, history: History, runs: Sequence[Run], summary: list[str], scores: Scores, worth: Scores) -> str:
    """The first run needs its checkpoints and its weights."""
    # Imported here, so that a backtest with no report does not wait for them.
    import jinja2
    from plotly.offline import get_plotlyjs

    data = _Contents(history, runs, scores, worth).gather()
    template = jinja2.Environment(autoescape=True).from_string(_asset("report.html"))
    return template.render(
        title=title,
        notes=[*summary, *runs[0].warnings()],
        style=_asset("report.css"),
        plotly=get_plotlyjs(),
        script=_asset("charts.js") + _asset("report.js"),
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),  # So that no name can end the script.
    )


class _Contents:
    """The page's data: a view of each stream with its horizons inside it, worst first, and one of them all."""

    def __init__(self, history: History, runs: Sequence[Run], scores: Scores, worth: Scores) -> None:
        self._history = history
        self._runs = runs
        self._views = Views(history, runs[0], scores, worth)
        self._hours = local_hours(history)
        self._trails: defaultdict[int, list[LearnerReport]] = defaultdict(list)
        for learner, noted in runs[0].trail:
            self._trails[learner].append(noted)
        scored = [learner for learner, key in enumerate(history.learners) if key in scores]
        streams = defaultdict(list)
        for learner in sorted(scored, key=lambda learner: horizon_order(history.learners[learner][1])):
            streams[history.learners[learner][0]].append(learner)
        self._streams = sorted(streams.items(), key=lambda item: -np.nan_to_num(self._views.heading(item[1])["toMean"]))
        self._drawn = _choose_drawn([learners for _, learners in self._streams])
        self._rounds_each = int(np.clip(ROUNDS_DRAWN // max(len(self._drawn), 1), 60, 20_000))
        self._explained_each = int(np.clip(ROUNDS_EXPLAINED // max(len(self._drawn), 1), 3, MOST_EXPLAINED))

    def gather(self) -> View:
        streams = []
        learners_by_loss: defaultdict[str, list[int]] = defaultdict(list)
        errors_by_loss: defaultdict[str, ErrorsByForecaster] = defaultdict(dict)
        for name, learners in self._streams:
            loss = self._runs[0].plans.match(name).policy.loss
            view, errors = self._stream(learners)
            streams.append({"name": name, **view})
            learners_by_loss[loss] += learners
            add_errors(errors_by_loss[loss], errors)
        totals = [
            {"name": "All streams" if len(learners_by_loss) == 1 else f"All streams under {loss} loss"}
            | self._view(learners, errors_by_loss[loss], MOST_EXPLAINED)
            for loss, learners in learners_by_loss.items()
            if len(streams) > 1
        ]
        return {"timed": self._history.timed, "kind": self._history.kind, "totals": totals, "streams": streams}

    def _stream(self, learners: list[int]) -> tuple[View, ErrorsByForecaster]:
        total: ErrorsByForecaster = {}
        horizons = []
        for learner in learners:
            errors = measure_errors(self._history, self._runs, learner, self._hours)
            add_errors(total, errors)
            horizons.append(self._horizon(learner, errors))
        if len(learners) == 1:
            return horizons[0] | self._views.tables(learners, total), total
        explained = self._explained_each if learners[0] in self._drawn else 0
        return self._view(learners, total, explained) | {"horizons": horizons}, total

    def _horizon(self, learner: int, errors: ErrorsByForecaster) -> View:
        _, horizon = self._history.learners[learner]
        if learner not in self._drawn:
            return {"horizon": horizon} | self._views.heading([learner])
        return self._view([learner], errors, self._explained_each) | {
            "horizon": horizon,
            "progress": charts.progress(self._history, self._runs[0], learner, self._trails[learner]),
            "forecasts": charts.forecasts(self._history, self._runs[0], learner, self._rounds_each),
        }

    def _view(self, learners: list[int], errors: ErrorsByForecaster, explained: int) -> View:
        details = self._views.details(learners, errors, explained) if explained else {}
        return self._views.heading(learners) | self._views.tables(learners, errors) | details


def _choose_drawn(ranked: list[list[int]]) -> set[int]:
    """The first horizon of the worst and the best streams, and then the other horizons of the worst."""
    half = STREAMS_DRAWN // 2
    streams = ranked if len(ranked) <= STREAMS_DRAWN else ranked[:half] + ranked[-half:]
    further = [learner for learners in streams for learner in learners[1:]]
    return {learners[0] for learners in streams}.union(further[:FURTHER_HORIZONS_DRAWN])


def _asset(name: str) -> str:
    return (files("hedgerow.history.report") / "assets" / name).read_text("utf-8")
