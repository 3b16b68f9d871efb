"""Rolling curves with no horizons, the hours of a learner's calendar, and live advice beside replayed horizons."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from hedgerow.engine import stored_rounds
from hedgerow.engine.records import HoursRecord
from tests.driver import Driver

START = datetime(2026, 1, 5, tzinfo=UTC)


def hour(number):
    return (START + timedelta(hours=number)).isoformat()


def walk(rounds):
    return (1000 + np.cumsum(np.random.default_rng(0).normal(0, 10, rounds))).tolist()


def roll(driver, outcomes, hours, leads=(1, 2, 3, 4, 5, 6), spell=int):
    """Each hour has its outcome, and then a curve that repeats it. Returns the predictions by lead."""
    by_lead = {lead: [] for lead in leads}
    for now in hours:
        driver.settle(spell(now), outcomes[now], origin=None)
        for lead in leads:
            forecasts = {"last": 1000 + (now % 2) / 1000, "flat": 1001.0}
            driver.advise(spell(now + lead), forecasts, origin=None, complete=True)
            (prediction,) = driver.published()
            by_lead[lead].append(prediction)
    return by_lead


def test_what_is_published_at_each_lead_holds_its_level():
    outcomes = 1000 + 30 * np.convolve(np.random.default_rng(0).normal(size=920), np.ones(8) / 3, "valid")
    by_lead = roll(Driver({"intervals": [0.9]}), outcomes, range(900))
    for lead in (1, 3, 6):
        low, high = np.array([each.intervals["0.9"] for each in by_lead[lead]]).T
        held = (low <= outcomes[lead : 900 + lead]) & (outcomes[lead : 900 + lead] <= high)
        assert held[300:].mean() == pytest.approx(0.9, abs=0.05)
    assert {each.horizon for predictions in by_lead.values() for each in predictions} == {None}


@pytest.mark.parametrize(("spell", "longest"), [(int, "(lead 6)"), (hour, "(lead 6h)")])
def test_a_rolling_curve_survives_a_restart_and_a_correction(spell, longest):
    right, wrong = walk(100), walk(100)
    wrong[30] += 25
    steady, corrected = Driver({}), Driver({})
    roll(steady, right, range(70), spell=spell)
    roll(corrected, wrong, range(70), spell=spell)
    corrected.restart().settle(spell(30), right[30], origin=None)

    assert roll(corrected, right, range(70, 80), spell=spell) == roll(steady, right, range(70, 80), spell=spell)
    assert corrected.learner(longest).rounds > 40
    assert {round_.horizon for round_ in stored_rounds(corrected.records())} == {""}
    corrected.assert_all_is_stored()
    corrected.assert_sound()


def test_a_daily_curve_that_is_revised_once_keeps_one_learner():
    driver, outcomes = Driver({}), walk(400)
    for now in range(360):
        driver.settle(hour(now), outcomes[now], origin=None)
        if now % 24 in (9, 11):
            for target in range(now // 24 * 24 + 24, now // 24 * 24 + 48):
                driver.advise(hour(target), {"a": 1000.0 + now}, origin=None, complete=True)
    assert len(driver.reports()) == 1


def play_hours(driver, hours):
    outcomes = walk(hours.stop)
    for now in hours:
        driver.advise(hour(now), {"a": 990.0, "b": 1010.0 + now % 24}, origin=None, complete=True)
        driver.settle(hour(now), outcomes[now], origin=None)


def test_a_round_writes_only_the_page_of_its_own_hour():
    driver = Driver({})
    play_hours(driver, range(50))
    driver.commit()
    before = {page.number: page.state for page in driver.records(HoursRecord)}
    play_hours(driver, range(50, 51))

    written = [piece.to_record() for piece in driver.engine.state.take_changes().written]
    (page,) = [record for record in written if isinstance(record, HoursRecord)]
    assert len(before) == 6
    assert page.state != before[page.number]


@pytest.mark.parametrize(
    "step",
    [
        lambda driver: driver.reset(),
        lambda driver: driver.settle(hour(10), 900.0, origin=None).reports(),
        lambda driver: driver.play(hour(50), {"a": 1000.0, "newcomer": 1000.0}, 1000.0),
        lambda driver: driver.play(hour(50), {"a": 1e6, "b": 1.01e6}, 1e6),
        lambda driver: driver.restart({"intervals": [0.9]}),
        lambda driver: driver.restart({"rule": "mean"}),
        lambda driver: driver.delete("s"),
    ],
    ids=["reset", "correction", "newcomer", "new unit", "new intervals", "new rule", "delete"],
)
def test_whatever_changes_the_hours_is_stored(step):
    driver = Driver({})
    play_hours(driver, range(50))
    driver.commit()
    step(driver)
    driver.assert_all_is_stored()

    restarted = driver.copy()
    for each in (driver, restarted):
        each.published()
        play_hours(each, range(51, 80))
    assert restarted.published() == driver.published()


def test_live_advice_with_no_horizon_starts_from_what_a_replay_has_learned():
    driver, outcomes = Driver({}), walk(60)
    for now in range(59):
        forecasts = {"good": outcomes[now] + 1, "poor": outcomes[now] + 30 * (-1) ** now}
        driver.advise(now, forecasts, origin=None, quiet=True, horizon="day-ahead")
        driver.settle(now, outcomes[now], origin=None)
    driver.advise(59, {"good": 1000.0, "poor": 1020.0}, origin=None, complete=True)

    (prediction,) = driver.published()
    assert prediction.weights["good"] > 0.9
    assert driver.learner().rounds == 0
