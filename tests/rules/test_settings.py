"""What a policy may say, and the reason given when it may not."""

import numpy as np
import pytest
from msgspec import ValidationError

from hedgerow.errors import ConfigError
from hedgerow.rules.method import Method
from hedgerow.rules.settings import Settings
from tests.rules.cases import LOSSES, PAIRS, RULES, policy, sequence
from tests.rules.play import Game


@pytest.mark.parametrize(("rule", "loss"), [(r, loss) for r in RULES for loss in LOSSES if (r, loss) not in PAIRS])
def test_an_impossible_pairing_is_refused(rule, loss):
    with pytest.raises(ConfigError, match=f"{rule}.*{LOSSES[loss].get('loss', 'square')}"):
        Game(**policy(rule, loss))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"rule": "aggregating", "loss": "absolute", "range": (0, 1)}, "mixable"),
        ({"rule": "aggregating"}, "needs a `range`"),
        ({"rule": "aggregating", "range": (0, 2), "eta": 0.6}, "`eta` at most 0.5"),
        ({"rule": "fixed_share", "alpha": 0.1}, "needs `eta`"),
        ({"rule": "hedge"}, "needs a `range`"),
        ({"rule": "hedge", "rounds": 100}, "needs a `range`"),
        ({"rule": "hedge", "rounds": 100, "eta": 1.0}, "not both"),
        ({"rule": "hedge", "loss": "log"}, "unbounded"),
        ({"rule": "hedge", "loss": "percentage", "range": (0, 1)}, "excludes 0"),
        ({"rule": "weighted_majority", "loss": "zero_one", "eta": 0.6}, "`eta` at most 0.5"),
        ({"rule": "randomized_weighted_majority", "loss": "zero_one", "eta": 0.6}, "`eta` at most 0.5"),
        ({"rule": "ml_poly", "loss": "zero_one", "gradient": True}, "no gradient"),
        ({"rule": "ml_poly", "loss": "relative_entropy", "range": (2, 3)}, r"within \[0, 1\]"),
        ({"rule": "ml_poly", "eta": 0.1, "seed": 1}, "would ignore `eta`, `seed`: it takes only `gradient`, `prior`"),
    ],
)
def test_the_refusal_gives_the_reason(settings, reason):
    with pytest.raises(ConfigError, match=reason):
        Method(Settings(**settings))


PARAMETERS = {
    "eta": 0.123,
    "alpha": 0.3,
    "lambda": 7.0,
    "gradient": True,
    "prior": {"e00": 1.0, "e01": 9.0},
    "rounds": 17,
    "seed": 5,
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("parameter", PARAMETERS)
def test_a_parameter_is_used_or_refused(rule, parameter):
    loss = next(loss for name, loss in PAIRS if name == rule)
    try:
        changed = Game(**policy(rule, loss) | {parameter: PARAMETERS[parameter]})
    except (ConfigError, ValidationError) as error:
        assert f"`{parameter}`" in str(error)
        return
    plain = Game(**policy(rule, loss) | ({"gradient": False} if parameter == "gradient" else {}))
    assert changed.play(*sequence(loss, experts=8)) != plain.play(*sequence(loss, experts=8))


@pytest.mark.parametrize("rule", sorted(set(RULES) - {"auto", "follow_the_leader", "mean", "median"}))
def test_the_first_weights_are_the_prior_and_an_unnamed_expert_gets_the_mean(rule):
    loss = next(loss for name, loss in PAIRS if name == rule)
    game = Game(**policy(rule, loss), prior={"z": 1, "a": 5})
    weights = game.predict({"a": 1.0, "other": 1.0, "z": 1.0}).weights
    assert weights == pytest.approx({"a": 5 / 9, "other": 3 / 9, "z": 1 / 9})


@pytest.mark.parametrize(
    "settings",
    [
        *({"rule": "hedge", "eta": eta, "gradient": True} for eta in (1e-100, 1e100)),
        *({"rule": "fixed_share", "eta": eta, "alpha": alpha} for eta in (1e-100, 1e100) for alpha in (0, 0.5, 1)),
        *({"rule": "ridge", "lambda": penalty} for penalty in (1e-100, 1e100)),
        *({"rule": rule, "prior": {"e00": 1e-100, "e01": 1e100}} for rule in ("ml_poly", "ml_ewa", "boa", "flipflop")),
    ],
    ids=str,
)
def test_extreme_parameters_on_extreme_numbers(settings):
    random = np.random.default_rng(0)
    for exponents in ([-160], [-50], [50], [-160, -50, 0, 50]):
        numbers = random.uniform(-1, 1, (60, 13)) * 10.0 ** random.choice(exponents, (60, 13))
        game = Game(**settings)
        for prediction in game.play(numbers[:, 1:], numbers[:, 0]):
            assert np.isfinite([prediction.value, *prediction.weights.values()]).all()
        assert game.report.regret_bound is None or game.report.regret <= game.report.regret_bound
