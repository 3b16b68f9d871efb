"""Every run gives what release 0.2 gave. `-k quick` picks a few that touch most of the engine."""

import pytest

from tests.recorded.runs import QUICK, RUNS, recorded, tape_of


@pytest.mark.parametrize("name", RUNS, ids=lambda name: f"quick-{name}" if name in QUICK else name)
def test_a_run_gives_what_was_recorded(name):
    assert tape_of(name).digests() == recorded()[name]
