import math

import pytest

from tests.driver import Driver, rejected


def test_probabilities_may_sum_to_one_only_after_rounding():
    driver = Driver(rule="bayes", loss="log").advise(1, {"a": {"H": 0.33, "D": 0.33, "A": 0.33}}, complete=True)
    assert driver.published()[0].value == pytest.approx(dict.fromkeys("HDA", 1 / 3))
    with rejected("invalid_value", "sum to 1.05"):
        driver.advise(2, {"a": {"H": 0.5, "D": 0.3, "A": 0.25}})


def test_a_class_that_an_expert_leaves_out_has_probability_zero():
    driver = Driver(rule="bayes", loss="log").advise(1, {"a": {"H": 1.0}, "b": {"H": 0.5, "A": 0.5}}, complete=True)
    with rejected("invalid_value", "class 'h'"):
        driver.settle(1, "h")
    assert driver.settle(1, "A").learner().loss == pytest.approx(-math.log(0.25))
    assert driver.settle(1, "A").tally.fates["repeated_outcome"] == 1
    assert driver.settle(1, "H").learner().loss == pytest.approx(-math.log(0.75))


def test_one_number_is_the_probability_of_the_outcome_1():
    driver = Driver(rule="mean", loss="brier").advise(1, {"a": 0.9, "b": 0.7}, complete=True)
    with rejected("invalid_value", "all be"):
        driver.advise(1, {"c": {"0": 0.5, "1": 0.5}})
    assert driver.published()[0].value == pytest.approx(0.8)
    assert driver.settle(1, 1.0).learner().loss == pytest.approx(0.08)


def test_each_revision_has_the_classes_that_its_advice_had():
    driver = Driver(rule="mean", loss="brier", experts=["a"]).advise(1, {"a": {"y": 1.0}}).advise(1, {"b": {"x": 1.0}})
    assert [each.value for each in driver.published()] == [{"y": 1.0}, {"x": 0.5, "y": 0.5}]


def test_quantiles_need_every_level_and_are_put_in_order():
    driver = Driver(rule="mean", loss="pinball", quantiles=[0.1, 0.9])
    with rejected("invalid_value", r"lacks .*\[0.9\]"):
        driver.advise(1, {"a": {"0.1": 1.0}})
    driver.play(1, {"a": {"0.10": 4.0, "0.5": 3.0, ".9": 2.0}}, 3.0)
    assert driver.published()[0].value == {"0.1": 2.0, "0.9": 4.0}
    assert driver.learner().loss == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("loss", "value"),
    [("square", "high"), ("percentage", 0.0), ("relative_entropy", 2.0), ("zero_one", 0.5), ("log", 0.5)],
)
def test_an_outcome_that_the_loss_cannot_take_is_invalid(loss, value):
    with rejected("invalid_value"):
        Driver(rule="follow_the_leader", loss=loss).settle(1, value)


@pytest.mark.parametrize("no", [0.0, -1.0])
def test_the_plain_average_of_votes_is_their_majority(no):
    driver = Driver(rule="weighted_majority", loss="zero_one").play(1, {"a": 1.0, "b": no, "c": no}, no)
    assert driver.learner().average_loss == 0
