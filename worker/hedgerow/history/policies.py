"""The policies of a backtest: the deployment's, with the user's settings laid over them and fitted to the history."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from hedgerow.engine.policy import REFRESH, Derivations, Plan, Plans, Policy, first_match, with_default
from hedgerow.errors import ConfigError
from hedgerow.history.read.layout.columns import level_name
from hedgerow.history.read.model import History

PARAMETERS = ("eta", "alpha", "lambda", "gradient", "prior", "rounds", "seed")


def make_policy(settings: Mapping[str, Any]) -> Policy:
    """A policy from the keys of a `[[policy]]` table, checked as the configuration file's are."""
    settings = {"lambda" if key == "lambda_" else key: value for key, value in settings.items()}
    try:
        return msgspec.convert(msgspec.to_builtins(settings, enc_hook=plain), Policy)
    except (msgspec.ValidationError, TypeError) as error:
        raise ConfigError(f"the settings: {error}") from None


def plain(value: Any) -> Any:
    """A numpy value as Python's own."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a value of type {type(value).__name__} cannot be used")
    return value.tolist()


def for_reading(policies: Sequence[Policy], settings: Mapping[str, Any]) -> Sequence[Policy]:
    """Policies that are good for their timezones and gates, which reading needs before the rest can be fitted."""
    chosen = {key: settings[key] for key in ("timezone", "gate") if key in settings}
    return [
        make_policy({"streams": each.streams, "timezone": each.timezone, "gate": each.gate} | chosen)
        for each in with_default(policies)
    ]


def refuse_streams(settings: Mapping[str, Any]) -> None:
    if "streams" in settings:
        raise ConfigError("`streams` cannot be set: the settings apply to every stream")


def fitted_plans(
    history: History, policies: Sequence[Policy], derivations: Derivations, settings: Mapping[str, Any]
) -> Plans:
    """The plans of a backtest, with the totals and periods that the history's streams go into."""
    recipes = Plans(policies, derivations).recipes if derivations else None
    derived = [] if recipes is None else recipes.derived_from(history.streams)
    names = set(derived)
    totals = tuple(total for total in derivations.totals if total.stream in names)
    periods = tuple(each for each in derivations.periods if any(name.endswith(f"/{each.name}") for name in derived))
    return Plans(fit(history, policies, settings, derived), Derivations(totals, periods))


def fit(
    history: History, policies: Sequence[Policy], settings: Mapping[str, Any], derived: Sequence[str] = ()
) -> list[Policy]:
    """The policies that the history's streams or these derived ones match, in order. The others need not suit."""
    refuse_streams(settings)
    candidates = with_default(policies)
    used = {first_match(candidates, name) for name in [*history.streams, *derived]}
    return [_fit(history, msgspec.to_builtins(candidates[i]), settings) for i in sorted(used)]


def _fit(history: History, policy: dict[str, Any], settings: Mapping[str, Any]) -> Policy:
    """Where the settings choose another rule, and that refuses the parameters of the policy's own, they are dropped."""
    bare = {key: value for key, value in policy.items() if key not in PARAMETERS}
    if bare != policy and settings.get("rule") not in (None, policy.get("rule", "auto")):
        try:
            return Plan(_overlay(history, policy, settings)).policy
        except ConfigError:
            policy = bare
    return _overlay(history, policy, settings)


def _overlay(history: History, policy: dict[str, Any], settings: Mapping[str, Any]) -> Policy:
    if settings.get("loss", "pinball") != "pinball":
        policy = {key: value for key, value in policy.items() if key not in ("tau", "quantiles")}
    table, levels = {**policy, **settings}, list(map(float, history.components if history.kind == "quantiles" else ()))
    if history.kind == "classes" and table.setdefault("loss", "log") not in ("log", "brier"):
        raise ConfigError(f"the history holds class probabilities, which need log or brier loss, not {table['loss']}")
    if history.kind == "quantiles":
        if table.setdefault("loss", "pinball") != "pinball" or "tau" in table:
            raise ConfigError("the history holds quantiles, which need pinball loss and no `tau`")
        table.setdefault(
            "quantiles", [float(level) for level in history.components if level not in history.rare_levels]
        )
    fitted = make_policy(table)
    fitted = msgspec.structs.replace(fitted, quantiles=tuple(float(level_name(level)) for level in fitted.quantiles))
    if missing := [level for level in fitted.quantiles if level not in levels]:
        raise ConfigError(f"the policy asks for the quantile {missing[0]}, and the history has no column q{missing[0]}")
    if fitted.refresh:
        _check_refresh(history, fitted)
    return fitted


def _check_refresh(history: History, policy: Policy) -> None:
    if all(isinstance(lead, str) != history.timed for lead in policy.refresh):
        kind, example = ("times", '["1h"]') if history.timed else ("integers", "[1]")
        raise ConfigError(f"the history's targets are {kind}, so `refresh` needs leads such as {example}")
    if any(horizon and horizon.startswith(REFRESH) for _, horizon in history.learners):
        raise ConfigError(f"the history has a horizon that starts with {REFRESH!r}, a name that `refresh` needs")
