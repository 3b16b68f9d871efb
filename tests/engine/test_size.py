"""The projection of a stream's full size."""

from itertools import islice
from statistics import mean

import pytest

from tests.engine.sizes import growing, projection, stored_bytes


@pytest.mark.parametrize(("horizons", "policy"), [(1, {}), (6, {"keep": 100}), (2, {"keep": "5d"})])
def test_a_young_streams_projection_is_near_the_size_that_it_grows_to(horizons, policy):
    steps = growing(60, horizons, **policy)
    young = next(islice(steps, 30, None))
    projected, so_far = projection(young).stored, stored_bytes(young)
    full = mean(stored_bytes(driver) for driver in islice(steps, 270, 334, 8))
    assert so_far < 0.5 * full
    assert 0.85 * full < projected < 1.25 * full  # It also counts checksums that take months to gather.


def test_open_rounds_count_before_the_long_horizons_have_shown_how_late_their_outcomes_come():
    steps = growing(60, 40, keep=50)
    projected = projection(next(islice(steps, 42, None))).stored
    full = mean(stored_bytes(driver) for driver in islice(steps, 200, 328, 8))
    assert 0.85 * full < projected < 1.25 * full
