"""What must hold for any events, whatever the timers, batches and restarts do."""

import math

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.events.types import RejectedError
from tests.deployment import last_predictions
from tests.driver import Driver

names, targets = st.sampled_from("abc"), st.integers(0, 4)
plain = st.sampled_from([0.0, 1.0, 2.0, 7.5])
wild = plain | st.floats(-1e50, 1e50) | st.dictionaries(st.sampled_from(["0", "1", "0.5"]), st.sampled_from([0.5, 1.0]))
disturbances = st.sampled_from([None, None, Driver.wait, Driver.commit, Driver.restart])


def events(forecasts, outcomes, **common):
    advice = {
        "forecasts": st.dictionaries(names, st.none() | forecasts),
        "horizon": st.sampled_from([None, None, 1]),
        "complete": st.sampled_from([False, False, False, True]),
    }
    kinds = (advice, advice, {"value": st.none() | outcomes})
    event = st.one_of(st.fixed_dictionaries({"target": targets, **common, **kind}) for kind in kinds)
    return st.lists(st.tuples(event, disturbances), min_size=10, max_size=60)


def run(driver, script, disturbed, **options):
    fates = []
    for event, disturbance in script:
        try:
            (driver.advise if "forecasts" in event else driver.settle)(**event, **options)
        except RejectedError as error:
            fates.append((event, error.reason))
        if disturbed and disturbance:
            disturbance(driver)
    driver.finish()
    driver.published()
    ledgers = {report.horizon: report for report in driver.reports()}
    return last_predictions(msgspec.to_builtins(driver.predictions)), ledgers, fates


POLICIES = [
    {},
    {"experts": ["a", "b"]},
    {"rule": "auto"},
    {"rule": "auto", "refresh": [1, 2]},
    {"rule": "auto", "thresholds": [0, 1.5], "intervals": [0.8], "refresh": [1]},
    {"rule": "auto", "successors": {"b": "a", "c": "b"}},
]


@settings(max_examples=600)
@given(events(plain, plain), st.sampled_from(POLICIES))
def test_a_live_run_in_stamp_order_ends_as_the_backtest_does(script, policy):
    assert run(Driver(**policy), script, disturbed=True) == run(Driver(**policy), script, disturbed=False, origin=None)


@settings(max_examples=100)
@given(events(plain, plain), st.sampled_from(POLICIES))
def test_so_does_a_clone(script, policy):
    def cloned():
        driver = Driver(**policy)
        driver.advise(0, {"a": 1e3, "b": 9e3}, "old", complete=True).settle(0, 2e3, "old")
        driver.clone("old", "s")
        driver.delete("old")
        return driver

    assert run(cloned().restart(), script, disturbed=True) == run(cloned(), script, disturbed=False, origin=None)


@settings(max_examples=200)
@given(events(plain, plain, stamp=st.integers(0, 9), origin=st.integers(0, 1)))
def test_in_any_order_each_round_is_scored_once_by_its_last_prediction(script):
    last, ledgers, fates = run(Driver(), script, disturbed=True)
    outcomes, stamps = {}, {}
    for event, _ in script:
        target, value = event["target"], event.get("value")
        if value is not None and event["stamp"] >= stamps.get(target, 0):  # A repeat renews the timestamp too.
            outcomes[target], stamps[target] = value, event["stamp"]
    for horizon, ledger in ledgers.items():
        scored = [
            each for (_, label, target), each in last.items() if target in outcomes and bool(label) == bool(horizon)
        ]
        assert ledger.rounds == len(scored)
        assert math.isclose(ledger.loss, sum((each["value"] - outcomes[each["target"]]) ** 2 for each in scored))
    assert {reason for _, reason in fates} <= {"late_advice", "conflicting_outcome"}


@settings(max_examples=200)
@given(
    events(wild, plain | st.floats(-1e50, 1e50) | st.sampled_from(["1", "x"]), stamp=st.integers(-(2**62), 2**62)),
    st.sampled_from(
        [{"thresholds": [-1e50, 1]}, {"loss": "percentage"}, {"loss": "log"}, {"loss": "pinball", "quantiles": [0.5]}]
    ),
)
def test_wild_events_leave_every_number_finite_and_the_stored_state_whole(script, policy):
    driver = Driver(rule="auto", refresh=[1], successors={"b": "a"}, **policy)
    last, ledgers, _ = run(driver, script, disturbed=True)
    assert b"null" not in msgspec.json.encode(list(last.values()))  # As NaN and the infinities would be spelled.
    assert all(math.isfinite(ledger.loss + ledger.regret) for ledger in ledgers.values())
    driver.assert_all_is_stored()
    assert {report.horizon: report for report in driver.restart().reports()} == ledgers


@settings(max_examples=100)
@given(
    events(wild, plain | st.sampled_from(["1", "x"]), stamp=st.integers(0, 9), origin=st.integers(0, 1)),
    st.sampled_from([{}, {"loss": "log"}, {"loss": "log", "expire": "1d"}]),
)
def test_a_rejected_event_changes_nothing(script, policy):
    driver = Driver(rule="mean", **policy)
    for event, _ in script:
        try:
            (driver.advise if "forecasts" in event else driver.settle)(**event)
        except RejectedError:
            assert (driver.has_changes(), driver.published()) == (False, [])
        driver.commit()
