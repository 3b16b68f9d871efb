"""Gathering the report's views, and writing them into the page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files

import msgspec
import numpy as np

from hedgerow.history.backtest.panel import ScoredPanel, panel_of
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.scores import Scores, best_expert
from hedgerow.history.backtest.wording import horizon_order
from hedgerow.history.read.model import History
from hedgerow.history.report.charts import Charts
from hedgerow.history.report.errors import ErrorsByRival, add_errors, measure_errors
from hedgerow.history.report.views import View, Views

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


def open_curves(history: History, run: Run) -> list[View]:
    """A chart for each learner of a history whose rounds are all open."""
    charts = Charts(history, run, moments=0)
    learners = history.learners[:STREAMS_DRAWN]
    rounds_each = int(np.clip(ROUNDS_DRAWN // len(learners), 60, 2000))
    zones = [history.timezones[stream] for stream in history.stream_of]
    return [
        {"stream": stream, "horizon": horizon, "zone": zones[learner], **charts.forecasts(learner, rounds_each)}
        for learner, (stream, horizon) in enumerate(learners)
    ]


def render(
    title: str,
    history: History,
    runs: Sequence[Run],
    summary: list[str],
    scores: Scores,
    worth: Scores,
    curves: list[View] | None = None,
) -> str:
    """The page, as text. The first run is the combination, and must have been made with checkpoints and weights.

    With `curves`, from `open_curves`, the page is about what a deployment published, and not about a backtest.
    """
    # Imported here, so that a backtest with no report does not wait for them.
    import jinja2
    from plotly.offline import get_plotlyjs

    data = _Contents(history, runs, scores, worth).gather() | {"curves": curves}
    template = jinja2.Environment(autoescape=True).from_string(_asset("report.html"))
    return template.render(
        title=title,
        is_backtest=curves is None,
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
        self._charts = Charts(history, runs[0], checkpoints(history))
        scored = [learner for learner, key in enumerate(history.learners) if key in scores]
        streams = defaultdict(list)
        for learner in sorted(scored, key=lambda learner: horizon_order(history.learners[learner][1])):
            streams[history.learners[learner][0]].append(learner)
        self._streams = sorted(streams.items(), key=lambda item: -self._views.heading(item[1])["toMean"])
        self._drawn = _choose_drawn([learners for _, learners in self._streams])
        self._rounds_each = int(np.clip(ROUNDS_DRAWN // max(len(self._drawn), 1), 60, 20_000))
        self._explained_each = int(np.clip(ROUNDS_EXPLAINED // max(len(self._drawn), 1), 3, MOST_EXPLAINED))

    def gather(self) -> View:
        streams = []
        learners_by_loss: defaultdict[str, list[int]] = defaultdict(list)
        errors_by_loss: defaultdict[str, ErrorsByRival] = defaultdict(dict)
        for name, learners in self._streams:
            loss = self._runs[0].plans.match(name).policy.loss
            view, errors = self._stream(learners)
            streams.append(view)
            learners_by_loss[loss] += learners
            add_errors(errors_by_loss[loss], errors)
        totals = [
            {"name": "All streams" if len(learners_by_loss) == 1 else f"All streams under {loss} loss"}
            | self._view(learners, errors_by_loss[loss], MOST_EXPLAINED)
            for loss, learners in learners_by_loss.items()
            if len(streams) > 1
        ]
        return {"timed": self._history.timed, "kind": self._history.kind, "totals": totals, "streams": streams}

    def _stream(self, learners: list[int]) -> tuple[View, ErrorsByRival]:
        """A stream's view and its errors. A stream with several horizons has their views inside its own."""
        history = self._history
        stream, _ = history.learners[learners[0]]
        panels = {learner: panel_of(history, self._runs[0], history.rounds_of(learner)) for learner in learners}
        total: ErrorsByRival = {}
        horizons = []
        for learner, panel in panels.items():
            errors = measure_errors(history, self._runs, stream, panel, self._charts.hours(panel.rounds))
            add_errors(total, errors)
            horizons.append(self._horizon(learner, panel, errors))
        is_drawn = learners[0] in self._drawn
        if len(learners) == 1:
            view = horizons[0] if is_drawn else horizons[0] | self._views.tables(learners, total)
        elif is_drawn:
            view = self._view(learners, total, self._explained_each) | self._regret(panels) | {"horizons": horizons}
        else:
            view = self._view(learners, total, 0) | {"horizons": horizons}
        return {"name": stream, "zone": history.timezones[history.stream_of[learners[0]]], **view}, total

    def _horizon(self, learner: int, panel: ScoredPanel, errors: ErrorsByRival) -> View:
        _, horizon = self._history.learners[learner]
        if learner not in self._drawn:
            return {"horizon": horizon} | self._views.heading([learner])
        return {
            "horizon": horizon,
            **self._view([learner], errors, self._explained_each),
            **self._regret({learner: panel}),
            "forecasts": self._charts.forecasts(learner, self._rounds_each),
            "weights": self._charts.weights(learner),
        }

    def _regret(self, panels: Mapping[int, ScoredPanel]) -> View:
        """The chart's best expert is the one that the same view's table marks."""
        best = best_expert(self._views.scores(list(panels)))
        return {"regret": self._charts.regret(panels, best.name)}

    def _view(self, learners: list[int], errors: ErrorsByRival, explained: int) -> View:
        """`explained` is the number of worst rounds to show. With none, the view has only its tables."""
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
