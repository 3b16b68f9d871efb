"""One stream in detail."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.parts import Panel, board, graph, listing, matching, number, stacked, variable

STREAM = matching("namespace", "job", "stream")
LEARNER = matching("namespace", "job", "stream", "horizon")


def dashboard() -> Dashboard:
    variables = [
        variable("stream", f"hedgerow_regret{{{matching('namespace', 'job')}}}", or_all=False),
        variable("horizon", f"hedgerow_regret{{{STREAM}}}", or_all=True),
    ]
    return board("hedgerow-stream", "Hedgerow stream", variables, {"Now": _now(), "Over time": _history()})


def _series(name: str, by: str = "", where: str = "") -> str:
    """One line for each learner, whichever worker held it."""
    return f"max by (horizon{by and ', '}{by}) (hedgerow_{name}{{{LEARNER}{where and ', '}{where}}})"


def _against_average(period: str) -> str:
    ours, theirs = (_series("loss", where=f'of="{of}", period="{period}"') for of in ("combination", "average"))
    return f"{ours} / {theirs}"


def _now() -> list[Panel]:
    experts, silent = (f"count({_series(name, 'expert')})" for name in ("expert_weight", "expert_silent"))
    wait = f"max(hedgerow_outcome_wait_seconds{{{STREAM}}})"
    return [
        number("Scored rounds", "Over the chosen horizons.", f"sum({_series('scored_rounds')})"),
        number("Regret", "Of the worst horizon. Below 0 beats every expert.", f"max({_series('regret')})"),
        number("Loss against the average", "Of the worst horizon.", f"max({_against_average('overall')})"),
        number("Experts", "Counted once in each horizon.", experts),
        number("Silent experts", "They missed the last three rounds they were due in.", f"{silent} or vector(0)"),
        number("Waiting for an outcome", "How long one has been due, with none scored.", wait, "s"),
    ]


def _history() -> list[Panel]:
    errors = {"{{measure}} {{horizon}}": _series("published_error", "measure", 'period="recent"')}
    weights = f"sum by (expert) ({_series('expert_weight', 'expert')}) / on () group_left count({_series('regret')})"
    regret = {"regret {{horizon}}": _series("regret"), "bound {{horizon}}": _series("regret_bound")}
    each = {"{{expert}} {{horizon}}": _series("expert_regret", "expert")}
    ratios = {f"{period} {{{{horizon}}}}": _against_average(period) for period in ("overall", "recent")}
    coverage = {"{{level}} {{horizon}}": _series("coverage_ratio", "level")}
    return [
        graph("Recent error", "Of what was published, over about 100 rounds, in the data's unit.", errors, span=24),
        stacked("Weights", "With every expert awake. The mean over the chosen horizons.", {"{{expert}}": weights}, 12),
        graph("Regret against its bound", "The bound shows only while a theorem covers the stream.", regret, span=12),
        graph("Regret against each expert", "Below 0, the combination has lost less than the expert.", each, span=12),
        graph("Loss against the average", "Below 1 is better.", ratios, span=12),
        graph("Interval coverage", "Needs `intervals` in the policy.", coverage, "percentunit", 12),
        listing("Experts", "Their weights now.", _series("expert_weight", "expert"), "weight", "percentunit", 12),
    ]
