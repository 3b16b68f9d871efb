"""A commit's bytes give back what it did, wherever they are cut."""

from hypothesis import given
from hypothesis import strategies as st

from hedgerow.engine.records import Appendix, Record
from hedgerow.storage.encoding import Decoder
from tests.driver import Driver
from tests.events import rounds

apply_commit = Decoder(Record, Appendix).apply_commit


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 5000))
def test_slices_of_any_size_hold_the_erasures_and_then_the_records(deleted, served, slice_bytes):
    driver = Driver({})
    for stream in range(deleted):
        driver.feed(rounds([0], stream=str(stream)))
    driver.commit()
    records = by_key(driver)
    for stream in range(deleted):
        driver.delete(str(stream))
    for stream in range(served):
        driver.feed(rounds([1], stream=str(stream)))
    slices = driver.commit_to_changelog(slice_bytes)

    assert max(map(len, slices)) <= slice_bytes
    apply_commit(records, b"".join(slices))
    assert records == by_key(driver)


def by_key(driver):
    return {record.key: record for record in driver.records()}


def committed(driver):
    return b"".join(driver.commit_to_changelog())


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans(), st.booleans()), min_size=1, max_size=10), st.data())
def test_commits_give_the_last_state_even_on_a_copy_that_has_some_of_them_already(steps, data):
    driver, target, commits, states = Driver(keep=20), 0, [], [{}]
    for count, has_guest, withdraws in steps:
        for _ in range(count):
            driver.play(target, {"a": 1.0, f"guest-{has_guest and target}": 2.0}, 3.0)
            target += 1
        if withdraws and target:
            driver.withdraw(max(target - 3, 0))
        commits.append(committed(driver))
        states.append(by_key(driver))

    start = data.draw(st.integers(0, len(commits)))
    records = states[start] | data.draw(st.sampled_from(states[start:]))
    for commit in commits[start:]:
        apply_commit(records, commit)
    assert records == states[-1]


def test_a_commit_holds_only_the_rounds_that_a_page_has_gained():
    driver, sizes = Driver(), []
    for target in range(48):
        driver.play(target, dict.fromkeys("abcdefghij", 1.0), 3.0)
        sizes.append(len(committed(driver)))
    assert sizes[46] - sizes[33] < 2 * 177  # The page of settled targets has grown.
