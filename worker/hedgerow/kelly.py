"""The Kelly criterion: Kelly (1956), "A new interpretation of information rate"."""

import math

from hedgerow.errors import ConfigError


def kelly_stake(p: float, b: float) -> float:
    """The fraction of wealth to bet so that wealth grows fastest, or 0 where the bet has no edge.

    The bet wins with probability `p`, and then pays `b` times the stake, stake included: `b` is the decimal odds.

    >>> kelly_stake(0.5, 3)
    0.25
    """
    if not 0 <= p <= 1:
        raise ConfigError(f"the probability of winning must be in [0, 1], not {p}")
    if not 0 <= b < math.inf:
        raise ConfigError(f"the payout must be a finite multiple of the stake, such as 3 for odds of 2 to 1, not {b}")
    return (p * b - 1) / (b - 1) if p * b > 1 else 0.0
