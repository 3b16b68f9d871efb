"""The questions that a forecaster asks in the morning, before the gate."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.parts import Panel, board, graph, listing, matching, number, stacked, variable

HERE = matching("namespace", "job")
STREAM = matching("namespace", "job", "stream")
LEARNER = matching("namespace", "job", "stream", "horizon")


def dashboard() -> Dashboard:
    variables = [
        variable("stream", f"hedgerow_regret{{{HERE}}}", or_all=True),
        variable("horizon", f"hedgerow_regret{{{STREAM}}}", or_all=True),
    ]
    rows = {
        "This morning": _now(),
        "Which feeds are missing?": _feeds(),
        "How did the combination and each model do?": _accuracy(),
        "Who has the weight?": _weights(),
        "What is overridden or excluded?": _steering(),
        "How likely is an exceedance?": _exceedance(),
    }
    return board("hedgerow-desk", "Hedgerow desk", variables, rows).time("now-7d", "now").refresh("1m")


def _of_stream(name: str, by: str) -> str:
    """The same series, whichever worker held the stream."""
    return f"max by ({by}) (hedgerow_{name}{{{STREAM}}})"


def _of_learner(name: str, by: str = "", where: str = "") -> str:
    return f"max by (stream, horizon{by and ', '}{by}) (hedgerow_{name}{{{LEARNER}{where and ', '}{where}}})"


def _growth(name: str, by: str = "", where: str = "") -> str:
    """What a sum has gained over the time range. If it is younger than the range, or was reset, that is all of it."""
    now = _of_learner(name, by, where)
    before = now.replace("})", "} offset $__range)")
    return f"((({now} - {before}) >= 0) or {now})"


def _error(measure: str) -> str:
    return _of_learner("published_error", where=f'measure="{measure}", period="recent"')


def _now() -> list[Panel]:
    missing = f"count(sum by (expert) (hedgerow_policy_expert_missing_rounds{{{HERE}}}))"
    silent = f"count(sum by (expert) (hedgerow_policy_expert_silent_learners{{{HERE}}}) > 0)"
    overridden = f"sum({_of_stream('overridden_rounds', 'stream')})"
    excluded = f"count({_of_stream('expert_excluded', 'expert')})"
    exceedance = _of_stream("exceedance_ahead", "")
    wait = _of_stream("outcome_wait_seconds", "")
    return [
        number("Missing feeds", "Experts whom an open round lacks, in any stream.", f"{missing} or vector(0)"),
        number("Silent feeds", "Experts who have stopped reporting, in any stream.", f"{silent} or vector(0)"),
        number("Overridden rounds", "Open rounds whose value was set by hand.", f"{overridden} or vector(0)"),
        number("Excluded experts", "By the policy, or by hand.", f"{excluded} or vector(0)"),
        number("Highest exceedance", "Over all open rounds and thresholds.", exceedance, "percentunit"),
        number("Waiting for a reading", "The longest that one has been due, with none scored.", wait, "s"),
    ]


def _feeds() -> list[Panel]:
    missing = _of_stream("expert_missing_rounds", "stream, expert")
    silent = f"count by (stream, expert) ({_of_learner('expert_silent', 'expert')})"
    over_time = {"{{expert}}": f"sum by (expert) ({missing})"}
    return [
        listing("Missing now", "Open rounds that lack an expected expert.", missing, "rounds"),
        listing(
            "Silent now", "After three settled rounds with no report, it is no longer expected.", silent, "horizons"
        ),
        graph("Missing over time", "Open rounds that lacked each expert.", over_time),
    ]


def _accuracy() -> list[Panel]:
    experts = f"{_growth('expert_loss', 'expert')} / ({_growth('expert_scored_rounds', 'expert')} > 0)"
    ours = _growth("loss", where='of="combination", period="overall"') + f" / ({_growth('scored_rounds')} > 0)"
    losses = f'{experts} or label_replace({ours}, "expert", "(combination)", "", "")'
    recent = "Of what was published, over about the last 100 rounds, in the data's unit."
    legend = "{{stream}} {{horizon}}"
    return [
        graph("Recent RMSE", recent, {legend: _error("rmse")}),
        graph("Recent MAE", recent, {legend: _error("mae")}),
        graph("Recent bias", f"{recent} Above 0, it forecasts too much.", {legend: _error("bias")}),
        listing(
            "RMSE over the time range",
            "Each over the rounds that it forecast, excluded experts too. It is the root of the mean loss, so read it "
            "only for streams under square loss. Where Prometheus has less than the range, it covers all rounds.",
            f"sqrt({losses})",
            "RMSE",
            span=12,
        ),
        listing("Mean loss over the time range", "The same, for a policy with any loss.", losses, "loss", span=12),
    ]


def _weights() -> list[Panel]:
    each = _of_learner("expert_weight", "expert")
    mean = f"sum by (expert) ({each}) / on () group_left count({_of_learner('regret')})"
    return [
        stacked("Weights", "The mean over the chosen streams and horizons.", {"{{expert}}": mean}, 12),
        listing("Weights now", "With every expert awake.", each, "weight", "percentunit", 12),
    ]


def _steering() -> list[Panel]:
    overridden = _of_stream("overridden_rounds", "stream")
    excluded = _of_stream("expert_excluded", "stream, expert")
    return [
        listing("Overridden", "`hedgerow forecast` gives the values and the reasons.", overridden, "rounds", span=12),
        listing(
            "Excluded", "They are still scored, so their loss shows when they recover.", excluded, "excluded", span=12
        ),
    ]


def _exceedance() -> list[Panel]:
    chances = _of_stream("exceedance_ahead", "stream, threshold")
    about = "The highest probability over a stream's open rounds. Needs `thresholds` in the policy."
    return [
        listing("Ahead now", about, chances, "probability", "percentunit", 12),
        graph("Ahead over time", about, {"{{stream}} above {{threshold}}": chances}, "percentunit", 12),
    ]
