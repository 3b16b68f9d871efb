"""What a user can say about how a learner learns."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from hedgerow.errors import ConfigError

RuleName = Literal[
    "auto",
    "adahedge",
    "aggregating",
    "bayes",
    "boa",
    "fixed_share",
    "flipflop",
    "follow_the_leader",
    "halving",
    "hedge",
    "mean",
    "median",
    "ml_ewa",
    "ml_poly",
    "randomized_weighted_majority",
    "ridge",
    "weighted_majority",
]
LossName = Literal["square", "absolute", "percentage", "pinball", "zero_one", "log", "relative_entropy", "brier"]

Bounded = Annotated[float, Meta(ge=-1e50, le=1e50)]
Positive = Annotated[float, Meta(ge=1e-100, le=1e100)]
Level = Annotated[float, Meta(gt=0, lt=1)]

READ_ON_JOINING = ("prior", "successors")  # These are read when an expert joins, so no stored state depends on them.


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A rule, a loss and their parameters. `None` leaves the choice to the rule."""

    rule: RuleName = "auto"
    loss: LossName = "square"
    range: tuple[Bounded, Bounded] | None = None
    eta: Positive | None = None
    alpha: Annotated[float, Meta(ge=0, le=1)] | None = None
    lambda_: Positive | None = field(default=None, name="lambda")
    gradient: bool | None = None
    prior: dict[str, Positive] = {}
    rounds: Annotated[int, Meta(ge=1)] | None = None
    seed: int | None = None
    tau: Level | None = None
    quantiles: Annotated[tuple[Level, ...], Meta(max_length=256)] = ()
    intervals: Annotated[tuple[Level, ...], Meta(max_length=16)] = ()
    thresholds: Annotated[tuple[Bounded, ...], Meta(max_length=32)] = ()
    successors: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.range is not None and self.range[0] >= self.range[1]:
            raise ConfigError("`range` must be [low, high], with low below high")
        if any(low >= high for low, high in pairwise(self.quantiles)):
            raise ConfigError("`quantiles` must increase")
        if self.loss != "pinball" and (self.quantiles or self.tau is not None):
            raise ConfigError('`quantiles` and `tau` need loss = "pinball"')
        if self.loss == "pinball" and bool(self.quantiles) == (self.tau is not None):
            raise ConfigError("pinball loss needs either `tau` or `quantiles`")
        if self.intervals and self.shape != "number":
            raise ConfigError("`intervals` needs forecasts that are plain numbers")
        if self.thresholds and self.shape != "number":
            raise ConfigError("`thresholds` needs forecasts that are plain numbers")
        if len(set(self.thresholds)) < len(self.thresholds):
            raise ConfigError("`thresholds` has a number twice")
        for name in self.successors:
            if name in self.predecessors(name):
                raise ConfigError(f"`successors` has {name!r} succeed itself")
        if self.range is not None and self.shape in ("classes", "vote"):
            raise ConfigError(f"`range` does not apply under {self.loss} loss")
        if self.range is not None and self.loss == "relative_entropy" and (self.range[0] < 0 or self.range[1] > 1):
            raise ConfigError("`range` must lie within [0, 1] under relative_entropy loss")
        if self.gradient and self.loss == "zero_one":
            raise ConfigError("zero_one loss has no gradient: remove `gradient`, or use absolute loss on 0/1 votes")

    def predecessors(self, name: str) -> list[str]:
        """The expert whom this one succeeds, the one whom that succeeds, and so on."""
        line: list[str] = []
        while name in self.successors and self.successors[name] not in line:
            name = self.successors[name]
            line.append(name)
        return line

    def threshold_names(self) -> list[str]:
        """From the lowest up, as predictions spell them: "50", not "50.0"."""
        return [repr(threshold + 0.0).removesuffix(".0") for threshold in sorted(self.thresholds)]

    def allow_only(self, *parameters: str) -> None:
        """Refuse any other parameter, since the rule would ignore it in silence."""
        given = {
            "eta": self.eta is not None,
            "alpha": self.alpha is not None,
            "lambda": self.lambda_ is not None,
            "gradient": bool(self.gradient),
            "prior": bool(self.prior),
            "rounds": self.rounds is not None,
            "seed": self.seed is not None,
        }
        if unused := [name for name in given if given[name] and name not in parameters]:
            takes = f"it takes only {_quoted(parameters)}" if parameters else "it has no parameters"
            raise ConfigError(f"{self.rule} would ignore {_quoted(unused)}: {takes}")

    def require_loss(self, *losses: LossName, because: str) -> None:
        """Raise `ConfigError` unless the loss is one of these."""
        if self.loss not in losses:
            choices = " or ".join(f'"{loss}"' for loss in losses)
            raise ConfigError(f'{self.rule} {because}, so it needs loss = {choices}, not "{self.loss}"')

    @property
    def shape(self) -> Literal["number", "vote", "classes", "quantiles"]:
        """What one forecast is."""
        if self.loss in ("log", "brier"):
            return "classes"
        if self.loss == "zero_one":
            return "vote"
        return "quantiles" if self.quantiles else "number"


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
