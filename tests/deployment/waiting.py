"""Waiting for a condition. The patience is generous, since only a test that fails uses it up."""

import time

PATIENCE_S = 120
LOOK_EVERY_S = 0.1


def eventually(look, patience_s=PATIENCE_S):
    """Return the first true value that `look` returns."""
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        assert time.monotonic() < deadline, f"still false after {patience_s} s: {look}"
        time.sleep(LOOK_EVERY_S)
    return found


def becomes(look, expected):
    """Wait until `look` returns what is expected. A failure shows what it returned instead."""
    deadline = time.monotonic() + PATIENCE_S
    while (found := look()) != expected:
        assert time.monotonic() < deadline, f"after {PATIENCE_S} s it is {found!r:.2000}, and not {expected!r:.2000}"
        time.sleep(LOOK_EVERY_S)


def stays(look, seconds):
    """Check that `look` is true all through that time. For what must not happen, which no condition can signal."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert look(), f"false within {seconds} s: {look}"
        time.sleep(LOOK_EVERY_S)
