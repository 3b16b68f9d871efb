"""Each kind of fault once. Recovery times are left to `make chaos`, since a shared machine's are noise."""

from deploy.stack import QuickKafka
from tests.chaos.quota import revisions, run_under_quota
from tests.chaos.run import run


def test_nothing_is_lost_or_doubled(tmp_path):
    faults, traffic = run(tmp_path, least_faults=0, kind=QuickKafka)
    assert {"SIGTERM", "SIGKILL", "SIGSTOP", "broker killed", "worker leaves during a restore"} <= faults.counts.keys()
    assert {"Redis killed", "Redis flushed", "Redis full", "Redis restarted from an old dump"} <= faults.counts.keys()
    assert traffic.broken


def test_a_backlog_of_large_predictions_gets_through_a_write_quota(kafka, redis_url, name, tmp_path):
    run_under_quota(kafka, redis_url, name, tmp_path, 2_000_000, revisions(1500))
