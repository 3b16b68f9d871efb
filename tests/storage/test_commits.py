"""A commit's bytes give back what it did, wherever they are cut."""

from hypothesis import given
from hypothesis import strategies as st

from hedgerow.engine.records import FORMAT
from hedgerow.storage.encoding import CommitWriter, decode_commit
from tests.operations.engines import engine_for, feed, rounds


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 5000))
def test_slices_of_any_size_hold_the_erasures_and_then_the_records(deleted, served, slice_bytes):
    engine = engine_for()
    for stream in range(deleted):
        feed(engine, rounds([0], stream=str(stream)))
    before = [piece.key() for piece in engine.take_changes().written]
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
    expected = dict.fromkeys(before) | {piece.key(): piece.record() for piece in engine.pieces()}
    assert decode_commit(b"".join(slices), FORMAT) == expected
