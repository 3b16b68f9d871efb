"""Fills numba's cache with every rule, so that a container starts without compiling."""

from contextlib import suppress
from itertools import product
from typing import Any, get_args

from hedgerow.engine.plans import Plans
from hedgerow.engine.policy import Policy
from hedgerow.errors import ConfigError
from hedgerow.rules.settings import LossName, RuleName

# Parameters' values do not change the machine code, but a rule may pick its functions by the loss.
PARAMETERS: list[dict[str, Any]] = [
    {},
    {"range": (0, 1)},
    {"eta": 0.5},
    {"eta": 0.5, "alpha": 0.1},
    {"lambda_": 1.0},
    {"tau": 0.5},
    {"quantiles": (0.1, 0.9)},
    {"intervals": (0.9,)},
]


def compile_rule(rule: RuleName) -> None:
    accepted = 0
    for loss, parameters in product(get_args(LossName), PARAMETERS):
        with suppress(ConfigError):
            Plans([Policy(rule=rule, loss=loss, **parameters)]).warm_up()
            accepted += 1
    if not accepted:
        raise SystemExit(f"{rule} accepts none of the PARAMETERS: add those that it needs")


if __name__ == "__main__":
    for name in get_args(RuleName):
        compile_rule(name)
