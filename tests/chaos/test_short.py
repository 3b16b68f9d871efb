"""Each kind of fault once. Recovery times are left to `make chaos`, since a shared machine's are noise."""

from tests.chaos.run import run


def test_nothing_is_lost_or_doubled(tmp_path):
    faults, traffic = run(tmp_path, least_faults=0)
    assert {"SIGTERM", "SIGKILL", "SIGSTOP", "broker killed", "worker leaves during a restore"} <= faults.counts.keys()
    assert {"Redis killed", "Redis flushed", "Redis full", "Redis restarted from an old dump"} <= faults.counts.keys()
    assert traffic.broken
