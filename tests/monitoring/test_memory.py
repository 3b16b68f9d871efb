"""The memory limit that a worker reports."""

import pytest

from hedgerow.monitoring.memory import memory_limit


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_it_is_the_containers_or_else_the_machines(name, tmp_path):
    machine = memory_limit(tmp_path)
    (tmp_path / "memory").mkdir()
    for text, expected in (("1000000\n", 1_000_000), ("max\n", machine), (f"{2**63 - 4096}\n", machine)):
        (tmp_path / name).write_text(text)
        assert memory_limit(tmp_path) == expected
    assert machine > 1_000_000
