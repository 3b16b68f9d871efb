"""The scratch file gives back what was put, stays small, and leaves no trace."""

import os
import stat
import subprocess
import sys
import tempfile
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.adapters.scratch import ScratchFile
from hedgerow.ports import UnavailableError
from tests.driver import Driver


@given(st.lists(st.binary(max_size=600) | st.integers(0, 50), max_size=60))
def test_whatever_is_put_and_freed_the_rest_reads_back(steps):
    scratch, held = ScratchFile(), []
    for step in steps:
        if isinstance(step, bytes):
            held.append((scratch.put(step), step))
        elif held:
            place, data = held.pop(step % len(held))
            scratch.free(place, len(data))
    assert all(scratch.get(place, len(data)) == data for place, data in held)


def test_freed_room_is_used_again():
    scratch = ScratchFile()
    for size in list(range(3000, 4000)) * 3:
        scratch.free(scratch.put(bytes(size)), size)
    assert os.fstat(scratch._descriptor).st_size < 6 * 4096


def test_only_its_process_can_reach_it_and_it_closes_with_its_owner(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    scratch = ScratchFile()
    scratch.put(b"a kept round")
    descriptor = scratch._descriptor
    status = os.fstat(descriptor)
    assert (status.st_nlink, stat.S_IMODE(status.st_mode), list(tmp_path.iterdir())) == (0, 0o600, [])
    del scratch
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)


def test_damage_is_noticed():
    scratch = ScratchFile()
    place = scratch.put(b"a kept round")
    os.pwrite(scratch._descriptor, b"x", place + 10)
    with pytest.raises(UnavailableError, match="lost what was written"):
        scratch.get(place, 12)


def test_a_write_that_the_system_cuts_short_is_an_error():
    program = """
import resource
from hedgerow.adapters.scratch import ScratchFile
scratch = ScratchFile()
resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
place = scratch.put(b"a" * 1000)
try:
    scratch.put(b"b" * 1000)
finally:
    print(scratch.get(place, 1000) == b"a" * 1000)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "True\n"
    assert "the scratch file cannot be written: File too large" in result.stderr


def test_a_kept_round_takes_next_to_no_memory():
    def bytes_after(rounds):
        tracemalloc.start()
        driver, scratch = Driver(keep=5000), ScratchFile()
        for target in range(rounds):
            driver.advise(target, {f"model-{k}": float(target % 7 + k) for k in range(10)}, complete=True)
            driver.settle(target, float(target % 5))
            driver.engine.state.spill(driver.engine.state.take_changes().written, scratch)
        in_engine = tracemalloc.get_traced_memory()[0]
        driver.engine.state.delete("s")
        driver.engine.state.take_changes()
        freed = in_engine - tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return freed

    assert 0 < (bytes_after(2240) - bytes_after(640)) / 1600 < 30
