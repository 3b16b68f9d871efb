"""A commit's bytes give back what it did, wherever they are cut."""

from hypothesis import given
from hypothesis import strategies as st

from hedgerow.engine.records import Appendix, Record
from hedgerow.storage.encoding import CommitWriter, Decoder
from tests.engine.bench import Bench
from tests.operations.engines import engine_for, feed, rounds

apply_commit = Decoder(Record, Appendix).apply_commit


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 5000))
def test_slices_of_any_size_hold_the_erasures_and_then_the_records(deleted, served, slice_bytes):
    engine = engine_for()
    for stream in range(deleted):
        feed(engine, rounds([0], stream=str(stream)))
    records = {piece.key(): piece.record() for piece in engine.take_changes().written}
    for stream in range(deleted):
        engine.forget(str(stream))
    for stream in range(served):
        feed(engine, rounds([1], stream=str(stream)))
    commit = engine.take_changes()

    writer = CommitWriter(slice_bytes)
    writer.erase(commit.erased)
    writer.write(commit.written)
    slices = writer.finish()

    assert max(map(len, slices)) <= slice_bytes
    apply_commit(records, b"".join(slices))
    assert records == records_of(engine)


def records_of(engine):
    return {piece.key(): piece.record() for piece in engine.pieces()}


def committed(engine):
    commit, writer = engine.take_changes(), CommitWriter(10**9)
    writer.erase(commit.erased)
    writer.write(commit.written)
    return writer.finish()[0]


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans(), st.booleans()), min_size=1, max_size=10), st.data())
def test_commits_give_the_last_state_even_on_a_copy_that_has_some_of_them_already(steps, data):
    bench, target, commits, states = Bench(keep=20), 0, [], [{}]
    for count, has_guest, withdraws in steps:
        for _ in range(count):
            bench.play(target, {"a": 1.0, f"guest-{has_guest and target}": 2.0}, 3.0)
            target += 1
        if withdraws and target:
            bench.withdraw(max(target - 3, 0))
        commits.append(committed(bench.engine))
        states.append(records_of(bench.engine))

    start = data.draw(st.integers(0, len(commits)))
    records = states[start] | data.draw(st.sampled_from(states[start:]))
    for commit in commits[start:]:
        apply_commit(records, commit)
    assert records == states[-1]


def test_a_commit_holds_only_the_rounds_that_a_page_has_gained():
    bench, sizes = Bench(), []
    for target in range(48):
        bench.play(target, dict.fromkeys("abcdefghij", 1.0), 3.0)
        sizes.append(len(committed(bench.engine)))
    assert sizes[46] - sizes[33] < 2 * 177  # The page of settled targets has grown.
