"""The whole deployment at a glance."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.parts import Panel, board, graph, listing, matching, number, stacked, variable

HERE = matching("namespace", "job")
POLICY = matching("namespace", "job", "policy")


def dashboard() -> Dashboard:
    rows = {
        "Now": _now(),
        "Is it keeping up?": _keeping_up(),
        "Is the combination any good?": _quality(),
        "Which experts count, and which are in trouble?": _experts(),
        "Which streams get no outcomes?": _outcomes(),
        "Were the readings right?": _readings(),
        "What became of the events?": _events(),
    }
    return board("hedgerow-fleet", "Hedgerow fleet", [variable("policy", "hedgerow_streams", or_all=True)], rows)


def _rate(name: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(hedgerow_{name}{{{HERE}}}[$__rate_interval]))"


def _in_range(name: str, where: str = "") -> str:
    return f"round(sum(increase(hedgerow_{name}{{{HERE}{where and ', '}{where}}}[$__range])))"


def _total(name: str, by: str = "", where: str = "") -> str:
    return f"sum by ({by}) (hedgerow_{name}{{{POLICY}{where and ', '}{where}}})"


def _quantiles(name: str) -> dict[str, str]:
    buckets = _rate(f"{name}_bucket", "le")
    return {"median": f"histogram_quantile(0.5, {buckets})", "p99": f"histogram_quantile(0.99, {buckets})"}


def _loss_against(rival: str) -> dict[str, str]:
    ours, theirs = (_total("policy_loss", "policy, period", f'of="{of}"') for of in ("combination", rival))
    return {"{{policy}} {{period}}": f"{ours} / {theirs}"}


def _now() -> list[Panel]:
    firing = f'count(ALERTS{{{HERE}, alertname=~"Hedgerow.*", alertstate="firing"}}) or vector(0)'
    return [
        number("Workers ready", "Workers that serve their partitions.", f"sum(hedgerow_ready{{{HERE}}})"),
        number("Streams", "Streams that the workers hold.", _total("streams")),
        number("Events", "Advice and outcomes a second.", _rate("events_total"), "cps"),
        number("Lag", "Input records that are not yet processed.", f"sum(hedgerow_lag_records{{{HERE}}})"),
        number("Regret over its bound", "Learners. A theorem says none.", _total("learners_over_bound")),
        number("Alerts firing", "Prometheus's Alerts page has a line of runbook for each.", firing),
    ]


def _keeping_up() -> list[Panel]:
    traffic = {"{{kind}}": _rate("events_total", "kind"), "predictions": _rate("predictions_total")}
    cpu = f"rate(process_cpu_seconds_total{{{HERE}}}[$__rate_interval]) and on (instance) hedgerow_ready"
    behind = {"{{instance}}": f"hedgerow_redis_behind_seconds{{{HERE}}}"}
    return [
        graph("Traffic", "Committed events a second.", traffic, "cps"),
        graph("Lag", "Input records that are not yet processed.", {"{{instance}}": f"hedgerow_lag_records{{{HERE}}}"}),
        graph("Advice to prediction", "Not counting a wait for others.", _quantiles("advice_latency_seconds"), "s"),
        graph("Commit time", "Of Kafka's transactions.", _quantiles("commit_seconds"), "s"),
        graph("Redis behind", "The age of the oldest commit that Redis lacks.", behind, "s"),
        graph("CPU", "Of one core. A worker near 100% needs company.", {"{{instance}}": cpu}, "percentunit"),
    ]


def _quality() -> list[Panel]:
    ratios = _total("learners_by_loss_ratio", "above", 'against="average", period="recent"')
    shares = {"above {{above}}": f"{ratios} / on () group_left {_total('judged_learners')}"}
    ours, theirs = (
        f'max by (stream, horizon) (hedgerow_loss{{{HERE}, period="recent", of="{of}"}})'
        for of in ("combination", "average")
    )
    coverage = f"{_total('covering_intervals', 'level')} / {_total('scored_intervals', 'level')}"
    summed = "Below 1 is better. Losses are summed, so streams with large numbers count most."
    return [
        graph("Loss against the average", summed, _loss_against("average")),
        graph("Loss against the best expert", summed, _loss_against("best_expert")),
        graph("Learners by recent loss against the average", "Each learner counts once.", shares, "percentunit"),
        listing("Worst streams", "Recent loss over the average's.", f"topk(20, {ours} / {theirs})", "ratio", span=12),
        graph("Interval coverage", "Should match each level.", {"{{level}}": coverage}, "percentunit", 12),
    ]


def _experts() -> list[Panel]:
    weights = f"{_total('policy_expert_weight', 'expert')} / on () group_left {_total('policy_expert_weight')}"
    silent = f"{_total('policy_expert_silent_learners', 'policy, expert')} > 0"
    aside = {"{{expert}}": f'label_replace({_rate("set_aside_total", "expert")}, "expert", "(others)", "expert", "")'}
    named = f'label_replace({weights}, "expert", "(others)", "expert", "")'
    return [
        stacked("Share of the weight", "The mean over all learners.", {"{{expert}}": named}),
        listing("Silent experts", "They missed the last three rounds they were due in.", silent, "learners"),
        graph("Forecasts set aside", "Predictions a second that left out an absurd forecast.", aside, "cps"),
    ]


def _outcomes() -> list[Panel]:
    waiting = {"over {{longer_than}}": _total("streams_awaiting_outcome", "longer_than")}
    longest = f"topk(20, max by (stream) (hedgerow_outcome_wait_seconds{{{HERE}}}))"
    return [
        graph("Streams awaiting an outcome", "They have one due, and have scored none since.", waiting),
        listing("Longest waits", "Among the streams that have series of their own.", longest, "wait", "s"),
        graph("Open rounds", "Rounds that have no outcome yet.", {"{{policy}}": _total("open_rounds", "policy")}),
    ]


def _readings() -> list[Panel]:
    corrections = {"{{kind}}": _rate("corrections_total", "kind")}
    doubted = {"doubted": _rate("doubted_outcomes_total")}
    odd = {kind: _rate(f"{kind}_outcomes_total") for kind in ("superseded", "stale", "early", "far")}
    counts = {
        "Outcomes": _in_range("events_total", 'kind="outcome"'),
        "Corrected": _in_range("corrections_total", 'kind="corrected"'),
        "Withdrawn": _in_range("corrections_total", 'kind="withdrawn"'),
        "Doubted": _in_range("doubted_outcomes_total"),
        "Conflicting": _in_range("dead_letters_total", 'reason="conflicting_outcome"'),
        "Stale": _in_range("stale_outcomes_total"),
    }
    return [
        *(number(title, "Over the dashboard's time range.", query) for title, query in counts.items()),
        graph("Corrections", "Outcomes that were corrected or withdrawn, and learned again.", corrections, "cps"),
        graph("Doubted outcomes", "They seemed false, so they were scored and not learned from.", doubted, "cps"),
        graph("Odd outcomes", "The worker's log names their streams, and the likely cause.", odd, "cps"),
    ]


def _events() -> list[Panel]:
    letters = {"{{reason}}": _rate("dead_letters_total", "reason")}
    unused = {
        "repeated {{kind}}": _rate("repeated_events_total", "kind"),
        "unmatched outcomes": _rate("unmatched_outcomes_total"),
        "null outcomes": _rate("missing_outcomes_total"),
    }
    drops = {"dropped {{what}}s": _rate("dropped_total", "what"), "expired {{what}}s": _rate("expired_total", "what")}
    friction = {
        "forwarded": _rate("forwarded_events_total"),
        "wrong timestamps": _rate("misstamped_events_total"),
        "aborted transactions": _rate("aborts_total"),
    }
    fix = "To end forwarding, key events by stream and set partitioner=murmur2_random in librdkafka producers."
    return [
        graph("Dead letters", "Each says what to fix.", letters, "cps", 12),
        graph("Not learned from", "Repeats, and outcomes with no round or no value.", unused, "cps", 12),
        graph("Drops", "At a limit, or under `expire`. `hedgerow status` names streams at a limit.", drops, "cps", 12),
        graph("Friction", fix, friction, "cps", 12),
    ]
