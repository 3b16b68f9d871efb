"""The reports and explanations that users get."""

from typing import Annotated

from msgspec import Meta, Struct

from hedgerow.events.types import Overridden, Prediction

Numbers = float | dict[str, float]
Label = str | int | None  # A horizon, as advice spelled it.


class ExpertReport(Struct):
    rounds: int
    """The scored rounds in which it was awake. Its loss and the regret against it are summed over these."""
    loss: float
    regret: float
    weight: float
    """What it would get in a round with every expert awake."""
    recent_regret: float
    silent_rounds: int
    """The scored rounds since it was last awake."""
    excluded: bool = False
    """Whether it is excluded now. The sums above include the rounds in which it was."""


class Errors(Struct):
    """In the data's unit. An error is the published number less the outcome."""

    rmse: float
    mae: float
    bias: float


class Accuracy(Struct):
    """How the numbers that readers saw have done, overrides included. Of quantiles, it is the median."""

    rounds: Annotated[int, Meta(description="Not those that were replayed, or that a release before 0.3 scored.")]
    recent: Annotated[Errors, Meta(description="Each round counts 1% less than the next.")]
    lifetime: Errors


class LearnerReport(Struct):
    stream: str
    horizon: str | None
    rule: str
    loss_name: str
    rounds: int
    loss: float
    regret: float
    """The regret against the expert for whom it is largest."""
    regret_bound: float | None
    average_loss: float
    """What the plain average of the awake experts would have lost."""
    recent_loss: float
    recent_average_loss: float
    last_prediction: float | None
    last_outcome: float | None
    experts: dict[str, ExpertReport]
    coverage: dict[str, float] = {}
    """By level, the share of scored intervals that held their outcome. Empty until one is scored."""
    brier: dict[str, float] = {}
    """By threshold, the mean squared error of the probability of passing it. Empty until one is scored."""
    published: Accuracy | None = None
    """None until a published number is scored."""


class Learners(Struct):
    """A stream's learners, one for each horizon."""

    learners: list[LearnerReport]


class StreamLine(Struct):
    """One stream at a glance."""

    stream: str
    last_target: Annotated[str | int | None, Meta(description="The highest that has had advice.")]
    last_outcome_target: Annotated[str | int | None, Meta(description="The highest that has had an outcome.")]
    open_rounds: int
    missing: Annotated[list[str], Meta(description="The expected experts, and the parts, that an open round lacks.")]
    excluded: Annotated[list[str], Meta(description="By the policy, or by hand.")]


class StreamList(Struct):
    """One page of streams."""

    streams: Annotated[list[StreamLine], Meta(description="Sorted by name within the page.")]
    next: Annotated[str | None, Meta(description="Pass it as `after` for the next page. Null on the last.")]


class Forecasts(Struct):
    """A stream's combined curve."""

    predictions: Annotated[list[Prediction], Meta(description="By target: for each, the one published last.")]


class Contribution(Struct, omit_defaults=True):
    """One expert's part in a round."""

    forecast: Annotated[Numbers | None, Meta(description="Its newest. Null where it sat the round out.")]
    weight: Annotated[float | None, Meta(description="In the prediction. Null where no weights are known.")]
    set_aside: Annotated[str | None, Meta(description="Why the rule left its forecast out, if it did.")] = None
    excluded: Annotated[bool, Meta(description="Whether it was excluded, and so had no part.")] = False


class Explanation(Struct):
    """One round: what went into its last prediction, and what came of it."""

    stream: str
    target: Annotated[str | int, Meta(description="A time in UTC, or the advice's integer.")]
    horizon: Label
    value: Annotated[Numbers | None, Meta(description="The last prediction. Null before the first.")]
    bias: Annotated[float | None, Meta(description="Added to the weighted sum of the forecasts.")]
    revision: Annotated[int | None, Meta(description="Null if none was published, as in replayed history.")]
    intervals: Annotated[dict[str, tuple[float, float]] | None, Meta(description="As in the prediction.")]
    exceedance: Annotated[dict[str, float] | None, Meta(description="As in the prediction.")]
    open: Annotated[bool, Meta(description="Whether the round still awaits its outcome.")]
    waiting: Annotated[bool, Meta(description="Whether it has advice that no prediction has used yet.")]
    outcome: Annotated[float | str | None, Meta(description="Its last value. Null while open or withdrawn.")]
    corrected: Annotated[bool, Meta(description="Whether the outcome has replaced another, or a withdrawal.")]
    withdrawn: Annotated[bool, Meta(description="Whether the outcome is withdrawn.")]
    doubted: Annotated[bool, Meta(description="Whether the rule took the outcome for false, and did not learn it.")]
    experts: Annotated[dict[str, Contribution], Meta(description="All who reported, the heaviest first.")]
    other_horizons: Annotated[
        list[Label], Meta(description="Where no horizon was asked for, those of the target's earlier predictions.")
    ]
    issued: Annotated[str | None, Meta(description="As in the prediction.")] = None
    missing: Annotated[list[str] | None, Meta(description="As in the prediction.")] = None
    override: Annotated[Overridden | None, Meta(description="As in the prediction.")] = None
    parts: Annotated[
        dict[str, float] | None, Meta(description="A total's, as in the prediction, or a period's steps by target.")
    ] = None


class PastRound(Struct, gc=False):
    """All of one round, for a history file. Times are in microseconds, and timestamps in milliseconds."""

    stream: str
    horizon: str
    """Empty for advice that gave none."""
    target: int
    forecasts: dict[str, Numbers | None]
    excluded: dict[str, Numbers | None]
    """The forecasts of the experts who were excluded."""
    prediction: Prediction | None
    """The last one."""
    is_published: bool
    """False for replayed history, which is predicted but not published."""
    advised_at: int | None
    """The timestamp of the last event that went into the prediction. Unknown for rounds that release 0.2 stored."""
    cutoff: int | None
    """The highest target that its learner had settled at the prediction. None before the first, and in release 0.2."""
    outcome: float | str | None
    valued_at: int | None
    """The timestamp of the outcome's latest value, or of its withdrawal. None for a round that was never settled."""
