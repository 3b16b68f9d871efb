"""What becomes of a second word on an outcome, and what keeping rounds costs."""

import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from hedgerow.engine.records import JournalRecord, LearnerRecord
from tests.driver import RELEARN_AFTER_MS, Driver, rejected

ADVICE = {"a": 1.0, "b": 3.0}
NOWHERE = -1  # In a journal.


def played(values, **policy):
    driver = Driver(**policy)
    for target, value in enumerate(values):
        driver.play(target, ADVICE, value)
    driver.take_tally()
    return driver


def weights(driver):
    return {name: expert.weight for name, expert in driver.learner().experts.items()}


def fates(driver):
    return dict(driver.take_tally().fates)


def test_a_correction_publishes_nothing_and_the_ledger_scores_what_was_published():
    driver = played([1.0, 1.0])
    first, second = driver.published()
    driver.settle(0, 3.0).wait()

    assert (driver.published(), fates(driver)) == ([], {"corrected": 1})
    assert weights(driver) == weights(played([3.0, 1.0]))
    assert driver.learner().loss == (first.value - 3) ** 2 + (second.value - 1) ** 2


def test_a_withdrawal_is_undone_by_a_value_and_a_plain_null_does_nothing():
    driver = played([1.0, 3.0])
    assert fates(driver.settle(1, None)) == {"missing_outcome": 1}
    assert fates(driver.withdraw(1).withdraw(1)) == {"withdrawn": 1, "repeated_outcome": 1}
    assert (driver.learner().rounds, weights(driver)) == (1, weights(played([1.0])))
    with rejected("late_advice"):
        driver.advise(1, ADVICE)
    assert fates(driver.settle(1, 3.0)) == {"corrected": 1}
    assert (driver.learner().rounds, weights(driver)) == (2, weights(played([1.0, 3.0])))


def test_nobody_waits_for_an_expert_whose_only_round_is_withdrawn():
    driver = played([1.0]).play(1, ADVICE | {"guest": 2.0}, 1.0).withdraw(1)
    driver.published()
    [prediction] = driver.advise(2, ADVICE).published()
    assert prediction.complete


@pytest.mark.parametrize("scale", [1e-30, 1.0, -1e30])
def test_values_that_agree_to_twelve_digits_are_a_repeat(scale):
    driver = played([0.3 * scale])
    assert fates(driver.settle(0, (0.1 + 0.2) * scale)) == {"repeated_outcome": 1}
    assert fates(driver.settle(0, 0.30000000001 * scale)) == {"corrected": 1}


def test_a_reading_that_is_sent_again_with_its_old_stamp_does_not_undo_its_correction():
    driver = Driver().wait(100).advise(0, ADVICE, stamp=1, complete=True)
    driver.settle(0, 1.0, stamp=10).settle(0, 3.0, stamp=20).restart().settle(0, 1.0, stamp=10)

    assert driver.take_tally().troubles == {("superseded_outcome", "s"): 1}
    assert weights(driver) == weights(played([3.0]))


@pytest.mark.parametrize("clock", [0, 100])
def test_a_reading_that_is_stamped_in_the_future_can_be_corrected(clock):
    driver = Driver().wait(clock).advise(0, ADVICE, stamp=1, complete=True)
    driver.settle(0, 1.0, stamp=2**62).wait(200 - clock).settle(0, 3.0, stamp=150)
    assert weights(driver) == weights(played([3.0]))


@pytest.mark.parametrize("keep", [0, 1, 16, 17, 40])
def test_exactly_the_newest_targets_are_kept(keep):
    driver = played([1.0] * 60, keep=keep).restart()
    for target in range(60 - keep):
        with rejected("conflicting_outcome", "`keep`"):
            driver.settle(target, 3.0)
        with rejected("conflicting_outcome", "`keep`"):
            driver.withdraw(target)
    for target in range(60 - keep, 60):
        driver.settle(target, 3.0)
    assert weights(driver) == weights(played([1.0] * (60 - keep) + [3.0] * keep))


@pytest.mark.parametrize("flood", [range(-900, 0), range(100, 1000)])
def test_readings_with_no_round_push_no_round_out(flood):
    driver = played([1.0] * 24, keep=24)
    for target in flood:
        driver.settle(target, 1.0, origin=None)
    driver.play(2000, ADVICE, 1.0).restart()
    with rejected("conflicting_outcome", "`keep`"):
        driver.withdraw(0)
    for target in range(1, 24):
        driver.settle(target, 3.0)
    assert weights(driver) == weights(played([1.0] + [3.0] * 23 + [1.0]))


@pytest.mark.parametrize("origin", [None, 0])
@pytest.mark.parametrize("meanwhile", [0, 600])
def test_a_reading_with_a_mistyped_target_leaves_that_free_once_it_is_withdrawn(origin, meanwhile):
    driver = Driver().wait(100).settle(999, 7.0, stamp=10, origin=origin).withdraw(999, stamp=20, origin=origin)
    for target in range(meanwhile):
        driver.play(target, ADVICE, 1.0)
    driver.restart().published()

    assert len(driver.advise(999, ADVICE, stamp=30, complete=True).published()) == 1
    driver.restart().settle(999, 1.0, stamp=40).settle(999, 3.0, stamp=50)
    assert weights(driver) == weights(played([1.0] * meanwhile + [3.0]))
    with rejected("late_advice"):
        driver.advise(999, ADVICE, stamp=60, horizon=2)


def test_a_withdrawal_of_what_never_had_an_outcome_changes_nothing():
    driver = played([1.0]).advise(1, ADVICE)
    driver.commit()
    for target, stream in ((1, "s"), (2, "s"), (0, "unknown")):
        with rejected("conflicting_outcome", "`keep`"):
            driver.withdraw(target, stream=stream)
    assert not driver.has_changes()


def test_an_outcome_that_waits_for_its_advice_is_corrected_where_it_waits():
    driver = Driver().settle(0, 1.0, stamp=10).settle(0, 3.0, stamp=11).restart()
    driver.advise(0, ADVICE, stamp=5, complete=True).finish()
    assert weights(driver) == weights(played([3.0]))


def test_a_correction_to_a_class_that_nobody_named_is_rejected():
    driver = Driver(loss="log").play(0, {"a": {"H": 0.9, "A": 0.1}, "b": {"H": 0.2, "A": 0.8}}, "H")
    with rejected("invalid_value", "spelling"):
        driver.settle(0, "a")
    assert weights(driver)["a"] > 0.5 > weights(driver.settle(0, "A"))["a"]


def test_a_change_of_keep_loses_no_learning_and_brings_back_no_target():
    driver = played([1.0] * 50).settle(0, 3.0).restart(keep=5)
    assert weights(driver) == weights(played([3.0] + [1.0] * 49))
    with rejected("conflicting_outcome"):
        driver.restart(keep=100).settle(44, 3.0)
    driver.settle(45, 3.0).restart(keep=0).commit()

    assert weights(driver) == weights(played([3.0] + [1.0] * 44 + [3.0] + [1.0] * 4))
    assert not driver.records(JournalRecord)


def test_a_value_that_the_round_s_own_policy_refuses_is_rejected():
    driver = played([1.0] * 3, range=(0.0, 5.0)).restart(range=(0.0, 9.0)).play(3, ADVICE, 1.0)
    with rejected("conflicting_outcome", "earlier policy"):
        driver.settle(1, 8.0)
    assert driver.settle(3, 8.0).learner().rounds == 4


@pytest.mark.parametrize("changes", [[(1.5,)], [(1.5,), (2.0,)]])
def test_the_law_holds_for_rounds_that_were_open_while_the_thresholds_changed(changes):
    def last_prediction(first_value):
        driver = played([1.0, 3.0] * 15 + [first_value], thresholds=(2.0,))
        for target in range(31, 37):
            driver.advise(target, ADVICE)
        for thresholds in changes:
            driver.restart(thresholds=thresholds)
        for target in range(31, 37):
            driver.settle(target, 1.0 + target % 3)
        return driver.settle(30, 3.0).advise(37, ADVICE).published()[-1]

    assert last_prediction(1.0) == last_prediction(3.0)


def to_relearn_from(driver):
    return [learner.stale_from for learner in driver.records(LearnerRecord)]


def test_a_batch_of_corrections_that_trickles_in_costs_each_learner_one_replay():
    driver = Driver()
    for target in range(48):
        driver.advise(target, ADVICE, complete=True, horizon=2).play(target, ADVICE, 1.0)
    for target in range(24, 48):
        driver.settle(target, 3.0).wait(RELEARN_AFTER_MS // 2).commit()
        assert to_relearn_from(driver) == [24, 24]  # A replay would have cleared the first correction's mark.

    assert to_relearn_from(driver.wait(RELEARN_AFTER_MS)) == [NOWHERE, NOWHERE]
    assert not driver.has_timers_due()
    assert to_relearn_from(driver.play(48, ADVICE, 1.0)) == [NOWHERE, NOWHERE]


def test_a_correction_relearns_from_a_snapshot_at_most_four_pages_back():
    driver = played([1.0] * 190).settle(189, 3.0).wait()
    for target in range(190, 230):
        driver.play(target, ADVICE, 1.0).settle(target, 3.0).wait()
        pages = driver.records(JournalRecord)
        assert [page for page in pages if page.snapshot is not None] == pages[::4]
    assert weights(driver.settle(40, 3.0)) == weights(played([1.0] * 40 + [3.0] + [1.0] * 148 + [3.0] * 41))


def test_rounds_that_are_no_longer_kept_leave_without_any_other_page_being_rewritten():
    driver = Driver(keep=20)
    for target in range(300):
        before = {page.number: page for page in driver.records(JournalRecord)}
        pages = driver.play(target, ADVICE, 1.0).records(JournalRecord)
        assert all(page == before[page.number] for page in pages[:-1])
        assert sum(page.count for page in pages) < 20 + 64


def test_a_stray_target_stops_slowing_searches_once_it_is_no_longer_kept():
    driver = Driver(keep=100).play(10**9, ADVICE, 1.0)
    for target in range(600):
        driver.play(target, ADVICE, 1.0)
    last = driver.records(JournalRecord)[-1]
    assert (last.earlier_high, last.lateness) == (last.low - 1, 0)


def stored_bytes(rule, keep, late=0, horizons=1):
    """What a stream of ten experts holds, on average over some whole cycles of its learners' snapshots."""
    rng, driver, sizes = random.Random(0), Driver(rule=rule, keep=keep), []
    full = 700 + 64 * horizons
    for hour in range(full + (768 if horizons == 1 else 64 * horizons)):
        advice = {f"expert-{number}": rng.gauss(50, 1 + number) for number in range(10)}
        driver.wait(3_600_000).advise(at(hour), advice, stamp=driver.now_ms, complete=True, horizon=hour % horizons)
        if hour >= late:
            driver.settle(at(hour - late), rng.gauss(50, 1), stamp=driver.now_ms)
        if hour >= full and hour % 8 == 0:
            sizes.append(len(msgspec.msgpack.encode(driver.records())))
    return sum(sizes) / len(sizes)


def at(hour):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour)).isoformat()


def test_a_kept_round_of_ten_experts_takes_at_most_240_bytes():
    """Even with its share of the snapshots, and of the rounds that wait for the next snapshot before they can go."""
    assert 80 < (stored_bytes("ml_poly", keep=200) - stored_bytes("ml_poly", keep=0)) / 200 <= 240


def test_each_further_horizon_adds_a_snapshot_and_the_pages_up_to_the_next():
    extra = stored_bytes("ml_poly", keep=200, horizons=8) - stored_bytes("ml_poly", keep=0, horizons=8)
    assert 1000 < (extra - 200 * 177) / 8 <= 9000


@pytest.mark.parametrize("late", [0, 48])
def test_each_further_kept_round_takes_at_most_240_bytes_under_the_default_rule(late):
    """Its snapshots are larger, since it remembers each hour of the day. So its first kept rounds take more."""
    assert 80 < (stored_bytes("auto", keep=400, late=late) - stored_bytes("auto", keep=200, late=late)) / 200 <= 240
