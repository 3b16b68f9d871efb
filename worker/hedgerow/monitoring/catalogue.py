"""Every metric, under the question that it answers. The exposition and the docs' tables are both made from this."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["counter", "gauge", "histogram"]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    labels: tuple[str, ...]
    help: str


Sample = tuple[Metric, tuple[str, ...], float]

SECTIONS: dict[str, list[Metric]] = {}


class _Section:
    def __init__(self, question: str) -> None:
        self._metrics = SECTIONS[question] = []

    def __call__(self, name: str, labels: str, help_: str, kind: Kind = "gauge") -> Metric:
        kind = "counter" if name.endswith("_total") else kind
        self._metrics.append(Metric(f"hedgerow_{name}", kind, tuple(labels.split()), help_))
        return self._metrics[-1]


_add = _Section("Is it keeping up?")
HEALTHY = _add("healthy", "", "1 while the worker's loop turns, as /healthz says.")
READY = _add("ready", "", "1 while the worker serves its partitions and can commit, as /readyz says.")
PARTITIONS = _add("partitions", "", "Partitions that the worker serves.")
LAG = _add("lag_records", "", "Input records that are not yet processed. Absent during a rebalance or a restore.")
MEMORY_LIMIT = _add("memory_limit_bytes", "", "The container's memory limit, or else the machine's memory.")
REDIS_BEHIND = _add("redis_behind_seconds", "", "The age of the oldest commit that Redis lacks.")
REDIS_LOSSES = _add("redis_losses_total", "", "Times that Redis lost a partition's copy, as by eviction or a flush.")
LATENCY = _add(
    "advice_latency_seconds",
    "",
    "From sampled advice's timestamp to the commit that took it, which also publishes a complete round's prediction.",
    "histogram",
)
COMMIT = _add("commit_seconds", "", "How long Kafka took to commit a transaction.", "histogram")
ABORTS = _add("aborts_total", "", "Transactions that failed or had an unknown result. A restore follows each.")
REWINDS = _add("rewinds_total", "", "Restores that found Kafka older than Redis: Kafka has lost commits.")

_add = _Section("What became of the events?")
EVENTS = _add("events_total", "kind", "Input events that were processed, dead letters included.")
PREDICTIONS = _add("predictions_total", "", "Predictions published, revisions included.")
DEAD_LETTERS = _add("dead_letters_total", "reason", "Events sent to the dead-letter topic.")
REPEATS = _add("repeated_events_total", "kind", "Events that said nothing new.")
UNMATCHED = _add("unmatched_outcomes_total", "", "Outcomes that found no open round when they arrived.")
DOUBTED = _add("doubted_outcomes_total", "", "Outcomes that seemed false. They were scored, and not learned from.")
CORRECTIONS = _add("corrections_total", "kind", "Outcomes that were corrected or withdrawn.")
SUPERSEDED = _add(
    "superseded_outcomes_total", "", "Outcomes ignored because their target has a value with a later timestamp."
)
LATE = _add("late_corrections_total", "", "Corrections that were not learned, since their targets are no longer kept.")
MISSING = _add("missing_outcomes_total", "", "Outcomes whose value was null. Their rounds stay open.")
FORWARDED = _add(
    "forwarded_events_total",
    "",
    "Events that arrived away from their stream's partition. To end the detour, key events by stream, and set "
    "partitioner=murmur2_random in producers built on librdkafka.",
)
MISSTAMPED = _add(
    "misstamped_events_total",
    "",
    "Events whose timestamp is in the future, or long before that of the event ahead. Check the producers' clocks.",
)
STALE = _add("stale_outcomes_total", "", "Outcomes with no open round that are older than all their stream remembers.")
EARLY = _add("early_outcomes_total", "", "Outcomes sent over 30 minutes before their own target. Check timezones.")
FAR = _add("far_outcomes_total", "", "Outcomes whose integer target leaps far beyond its stream's others. Check units.")
PART_TROUBLES = _add(
    "part_troubles_total",
    "trouble",
    "Parts that were late or unfit for a total or a period, and waits for them that failed.",
)
DROPPED = _add("dropped_total", "what", "Rounds closed unscored; experts, horizons and outcomes dropped at a limit.")
EXPIRED = _add("expired_total", "what", "Streams, experts and open rounds that a policy's `expire` removed.")

_add = _Section("Is the combination any good?")
STREAMS = _add("streams", "policy", "Streams that the worker holds.")
LEARNERS = _add("learners", "policy", "Learners that the worker holds.")
POLICY_LOSS = _add(
    "policy_loss",
    "policy of period",
    "Loss summed over the learners: of the combination, the average or each one's best_expert; overall or recent.",
)
JUDGED = _add("judged_learners", "policy", "Learners with at least 30 scored rounds.")
LOSS_RATIO = _add(
    "learners_by_loss_ratio",
    "policy against period above",
    "Judged learners whose loss, divided by that of the average or of their best_expert, is above a ratio.",
)
OVER_BOUND = _add("learners_over_bound", "policy", "Learners whose regret exceeds its bound. A theorem says none.")
INTERVALS_SCORED = _add("scored_intervals", "policy level", "Prediction intervals whose outcome is known.")
INTERVALS_HELD = _add("covering_intervals", "policy level", "Scored intervals that contained their outcome.")
THRESHOLDS_SCORED = _add("scored_exceedances", "policy threshold", "Exceedance probabilities whose outcome is known.")
THRESHOLDS_LOSS = _add(
    "exceedance_loss",
    "policy threshold",
    "The summed squared error of those probabilities. Over their count, the Brier score.",
)

_add = _Section("Which experts count, and which are in trouble?")
EXPERT_LEARNERS = _add("policy_expert_learners", "policy expert", "Learners that know the expert.")
EXPERT_WEIGHT_SUM = _add("policy_expert_weight", "policy expert", "The expert's weight, summed over those learners.")
EXPERT_SILENCES = _add(
    "policy_expert_silent_learners",
    "policy expert",
    "Learners in which the expert sent nothing, not even null, to the last three settled rounds it was due in.",
)
EXPERT_MISSING_SUM = _add(
    "policy_expert_missing_rounds", "policy expert", "Open rounds that lack the expert, over all streams. Absent at 0."
)
SET_ASIDE = _add("set_aside_total", "expert", "Predictions that left out the expert's forecast as absurd.")

_add = _Section("Which streams get no outcomes?")
POLICY_OPEN_ROUNDS = _add("open_rounds", "policy", "Rounds that have no outcome yet.")
WAITING = _add(
    "streams_awaiting_outcome",
    "policy longer_than",
    "Streams that have had an outcome due, and have scored none, for longer than a duration.",
)
OUTCOME_WAIT = _add("outcome_wait_seconds", "stream", "How long the stream has had an outcome due and has scored none.")

_add = _Section("What is about to be bid?")
MISSING_ROUNDS = _add(
    "expert_missing_rounds", "stream expert", "Open rounds that lack an expected expert. Absent at 0."
)
EXCLUDED = _add("expert_excluded", "stream expert", "1 for an expert that is excluded from the stream, else absent.")
OVERRIDDEN = _add("overridden_rounds", "stream", "Open rounds whose value was set by hand. Absent at 0.")
EXCEEDANCE_AHEAD = _add(
    "exceedance_ahead", "stream threshold", "The highest probability of passing the threshold, over the open rounds."
)

_add = _Section("How is this stream doing?")
_LEARNER = "stream horizon"
REGRET = _add("regret", _LEARNER, "The combination's loss minus an expert's, for the expert where it is largest.")
BOUND = _add("regret_bound", _LEARNER, "What the regret cannot exceed. Absent while no theorem covers the stream.")
ROUNDS = _add("scored_rounds", _LEARNER, "Rounds that the learner has scored.")
LOSS = _add("loss", f"{_LEARNER} of period", "Summed loss of the combination or the average; overall or recent.")
ERROR = _add(
    "published_error",
    f"{_LEARNER} measure period",
    "The rmse, mae or bias of the published numbers, in the data's unit; overall or recent.",
)
LAST_PREDICTION = _add(
    "last_prediction",
    _LEARNER,
    "Of the last scored round: the number, the middle quantile, or the probability given to the outcome's class.",
)
LAST_OUTCOME = _add("last_outcome", _LEARNER, "The outcome of that round, or 1 where it is a class.")
COVERAGE = _add("coverage_ratio", f"{_LEARNER} level", "The share of scored intervals that held the outcome.")
BRIER = _add(
    "brier_score", f"{_LEARNER} threshold", "The mean squared error of the probability of passing a threshold."
)
WEIGHT = _add("expert_weight", f"{_LEARNER} expert", "What the expert would get in a round with every expert awake.")
EXPERT_REGRET = _add("expert_regret", f"{_LEARNER} expert", "The combination's loss minus the expert's, while awake.")
EXPERT_ROUNDS = _add("expert_scored_rounds", f"{_LEARNER} expert", "Scored rounds that it forecast, even if excluded.")
EXPERT_LOSS = _add("expert_loss", f"{_LEARNER} expert", "The expert's loss, summed over those rounds.")
SILENT = _add("expert_silent", f"{_LEARNER} expert", "1 for an expert that is silent in this learner, else absent.")

_add = _Section("How complete is this picture?")
SHOWN = _add("shown_streams", "", "Streams that have series of their own in this scrape.")
HIDDEN_PINNED = _add("hidden_pinned_streams", "", "Pinned streams that were left out. Raise [metrics] max_streams.")
SURVEY_AGE = _add("survey_age_seconds", "", "How stale the series with a policy label may be.")
