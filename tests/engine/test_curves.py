"""A curve means what its single events would, and an invalid one changes nothing."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.events.limits import CURVE_TARGETS
from hedgerow.events.progress import Progress, only
from hedgerow.events.types import Advice, AdviceCurve, Outcome, OutcomeCurve, RejectedError
from tests.driver import Driver, rejected

LATE = ("late_advice", "conflicting_outcome")
HOUR_MS = 3_600_000
BY_CLASS = [{"0": 0.25, "1": 0.75}, {"1": 0.5, "2": 0.5}]

# A policy, forecasts and outcomes. The rare ones are invalid, at least beside some of the others.
SHAPES = [
    ({"rule": "auto", "range": [0, 9]}, [1.0, 2.0, 4.0, None] * 12 + [{"H": 1.0}], [1.0, 3.0, None] * 6 + [10.0]),
    ({"rule": "adahedge", "exclude": ["c"], "refresh": ["1h"]}, [1.0, 2.0, 4.0, None], [1.0, 3.0, None]),
    ({"rule": "bayes", "loss": "log"}, [*BY_CLASS, None] * 6 + [0.5], ["1", "1", "1", "2", None]),
]


def hour(number):
    return f"1970-01-01T{number:02}:00Z"


@st.composite
def any_curve(draw, forecasts, values):
    targets = draw(st.lists(st.integers(0, 7).map(hour), min_size=1, max_size=5))

    def column(items):
        return st.lists(st.sampled_from(items), min_size=len(targets), max_size=len(targets))

    kind = draw(st.sampled_from(["advice"] * 4 + ["outcomes"] * 3 + ["withdrawal"]))
    if kind == "withdrawal":
        return OutcomeCurve("s", targets, [None] * len(targets), withdraw=True)
    if kind == "outcomes":
        return OutcomeCurve("s", targets, draw(column(values)))
    columns = draw(st.dictionaries(st.sampled_from("abc"), column(forecasts), min_size=1))
    horizons = draw(st.sampled_from([{}, {"horizon": 1}]) | st.fixed_dictionaries({"horizons": column([None, 1, "1"])}))
    return AdviceCurve("s", targets, columns, complete=draw(st.booleans()), **horizons)


def singles(curve):
    for index, target in enumerate(curve.targets):
        if isinstance(curve, OutcomeCurve):
            yield Outcome(curve.stream, target, curve.values[index], curve.withdraw)
        else:
            forecasts = {expert: column[index] for expert, column in curve.forecasts.items()}
            horizon = curve.horizons[index] if curve.horizons else curve.horizon
            yield Advice(curve.stream, target, forecasts, horizon, curve.complete)


def send_singly(driver, curve, stamp, origin=0):
    """Returns the reasons of those that were rejected, by index."""
    reasons = {}
    for index, event in enumerate(singles(curve)):
        try:
            driver.send(event, stamp, origin)
        except RejectedError as error:
            reasons[index] = error.reason
    return reasons


def send_haltingly(driver, curve, stamp, origin):
    """With a pause after each entry, through which the progress is stored."""
    progress = Progress()
    while progress.taken < len(curve.targets):
        progress = driver.send_one_entry(curve, stamp, origin, progress)
        progress = msgspec.json.decode(msgspec.json.encode(progress), type=Progress)
    return progress


def state(driver):
    driver.commit()
    return dict(driver.stored), list(driver.predictions), msgspec.to_builtins(driver.tally.fates)


@settings(max_examples=200, deadline=None)
@given(st.data(), st.sampled_from(SHAPES), st.sampled_from([0, 2, 200]), st.sampled_from([None, 0]))
def test_a_curve_is_its_single_events_unless_one_is_invalid_and_then_it_is_nothing(data, shape, keep, origin):
    policy, forecasts, values = shape
    whole, halting, single = (Driver(**policy, keep=keep) for _ in range(3))
    for step, curve in enumerate(data.draw(st.lists(any_curve(forecasts, values), min_size=3, max_size=10))):
        stamp = step * HOUR_MS // 2
        before = state(whole)
        try:
            progress = whole.send(curve, stamp, origin)
        except RejectedError as error:
            assert state(whole) == before
            assert error.reason not in LATE
            assert error.reason in send_singly(whole.copy(), curve, stamp, origin).values()
            continue
        reasons = send_singly(single, curve, stamp, origin)
        assert set(reasons.values()) <= set(LATE)
        assert progress.indices() == list(reasons)
        assert send_haltingly(halting, curve, stamp, origin).indices() == list(reasons)
        assert state(whole) == state(halting) == state(single)


@pytest.mark.parametrize(
    ("policy", "curve", "reason", "saying"),
    [
        ({}, AdviceCurve("s", [1, hour(2)], {"a": [1.0, 1.0]}), "invalid_value", "all be times.*index 1"),
        ({}, OutcomeCurve("s", [hour(2), 1], [1.0, 1.0]), "invalid_value", "all be times"),
        ({}, OutcomeCurve("s", [hour(2), "soon"], [1.0, None]), "invalid_value", "ISO 8601"),
        ({}, OutcomeCurve("s", [1, 2], [1.0, "H"]), "invalid_value", "must be a number.*for the target 2"),
        ({"loss": "log"}, AdviceCurve("s", [1, 1], {"a": [0.5, BY_CLASS[0]]}), "invalid_value", "one probability"),
        (
            {"loss": "log"},
            AdviceCurve("s", [1, 1], {"a": [{f"{run}{n}": 0.005 for n in range(200)} for run in "xy"]}),
            "limit",
            "256 classes",
        ),
    ],
)
def test_entries_that_clash_create_no_stream(policy, curve, reason, saying):
    driver = Driver(**policy)
    with rejected(reason, saying):
        driver.send(curve, origin=0)
    assert (driver.streams(), driver.commit()) == ([], 0)


def test_a_target_that_comes_twice_is_revised_and_corrected():
    driver = Driver(rule="mean")
    driver.send(AdviceCurve("s", [1, 1], {"a": [1.0, 2.0]}, complete=True), origin=0)
    driver.send(OutcomeCurve("s", [1, 1], [9.0, 5.0]), origin=0)
    assert [(each.revision, each.value) for each in driver.published()] == [(0, 1.0), (1, 2.0)]
    assert driver.learner().loss == 9.0


def test_late_entries_are_named_and_the_rest_are_used():
    driver = Driver()
    driver.send(OutcomeCurve("s", [*range(7), 8], [1.0] * 8), origin=None)
    curve = AdviceCurve("s", list(range(10)), {"a": [1.0] * 10}, horizons=[1] * 10, complete=True)
    progress = driver.send(curve, stamp=1, origin=0)
    assert [each.target for each in driver.published()] == [7, 9]
    assert progress.reason == "late_advice"
    assert "8 of the curve's 10 entries, for the targets 0 to 6, 8. Of the first: target 0" in progress.complaint(curve)
    assert list(singles(only(curve, progress.indices()))) == [
        each for each in singles(curve) if each.target not in (7, 9)
    ]


def test_progress_and_its_complaint_are_short_whatever_is_left_out():
    curve = OutcomeCurve("s", [f"{number:064}" for number in range(CURVE_TARGETS)], [1.0] * CURVE_TARGETS)
    error = RejectedError("conflicting_outcome", '\U0001f600"\0' * 1000)
    progress = Progress().after(CURVE_TARGETS, dict.fromkeys(range(1, CURVE_TARGETS, 2), error))
    assert len(msgspec.json.encode(progress)) < 3000
    assert len(progress.complaint(curve)) < 1000
    assert "and more" in progress.complaint(curve)
