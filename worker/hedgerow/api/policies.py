"""The policies that a configuration file and some keywords give."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from hedgerow.config import load_config
from hedgerow.engine.policy import NO_DERIVATIONS, Derivations, Plan, Plans, Policy, with_default
from hedgerow.errors import ConfigError
from hedgerow.history.policies import make_policy, refuse_streams


def configured(config: str | PathLike[str] | None) -> Sequence[Policy]:
    return () if config is None else load_config(Path(config)).policies


def derived_in(config: str | PathLike[str] | None) -> Derivations:
    return NO_DERIVATIONS if config is None else load_config(Path(config)).derivations


def with_rule(rule: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    return settings if rule is None else {"rule": rule, **settings}


def overlaid(policies: Sequence[Policy], settings: Mapping[str, Any]) -> list[Policy]:
    refuse_streams(settings)
    return [_overlay(policy, settings) for policy in with_default(policies)]


def for_all_streams(fitted: Plans, policies: Sequence[Policy], settings: Mapping[str, Any]) -> list[Policy]:
    """A backtest's policies, and those that its history did not need, with the settings wherever they suit."""
    needed = {plan.policy.streams: plan.policy for plan in fitted.all if plan.policy != Policy()}
    return [needed.get(policy.streams) or _if_it_suits(policy, settings) for policy in with_default(policies)]


def _overlay(policy: Policy, settings: Mapping[str, Any]) -> Policy:
    return make_policy({**msgspec.to_builtins(policy), **settings})


def _if_it_suits(policy: Policy, settings: Mapping[str, Any]) -> Policy:
    try:
        return Plan(_overlay(policy, settings)).policy
    except ConfigError:
        return policy
