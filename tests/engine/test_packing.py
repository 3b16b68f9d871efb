"""What is packed comes back."""

from hypothesis import given
from hypothesis import strategies as st
from librt.strings import BytesWriter

from hedgerow.engine.stored.packing import Unpacker, write_difference, write_gap

differences = st.integers(-(2**64), 2**64) | st.integers(-(2**40), 2**40).map(lambda seconds: seconds * 1_000_000)


@given(differences)
def test_any_difference_between_two_targets_or_stamps(difference):
    output = BytesWriter()
    write_gap(output, difference)
    write_difference(output, difference)
    data = Unpacker(output.getvalue())
    assert (data.gap(), data.difference(), data.is_done()) == (difference, difference, True)
