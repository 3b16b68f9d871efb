"""The benchmark's clock counts no work as free."""

import pytest

from benchmarks.race import rounds_per_s


@pytest.mark.parametrize("bursts", [4, 7, 10, 100])
def test_the_rate_is_the_same_however_few_bursts_the_predictions_come_in(bursts):
    size = 70_000 // bursts  # Each is written at once, after a millisecond of work for each of its rounds.
    stamps = [burst * size for burst in range(1, bursts + 1) for _ in range(size)]
    assert rounds_per_s(stamps) == pytest.approx(1000)


def test_a_slow_start_is_left_out():
    stamps = [*range(0, 2500, 10), *range(2500, 3250)]
    assert rounds_per_s(stamps) == pytest.approx(1000)
