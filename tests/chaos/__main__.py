"""`make chaos`: faults on real Kafka and Redis, and a report of the recovery times."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import click

import tests.conftest  # noqa: F401 - it puts `hedgerow` on the path.
from deploy.stack import Kafka, Redis
from tests.chaos.quota import open_rounds, revisions, run_under_quota
from tests.chaos.restarts import ask_during_restarts
from tests.chaos.run import run
from tests.cluster import Cluster

TARGETS_S = {"SIGTERM": 5, "SIGKILL": 30}


@click.command()
@click.option(
    "--faults", "least", default=100, show_default=True, type=click.IntRange(0, 500), help="At least this many."
)
@click.option("--seed", default=0, show_default=True, help="Picks their order and their victims.")
@click.option("--replicated", is_flag=True, help="Run three brokers, so that leaders fail over.")
@click.option(
    "--restarts", default=9, show_default=True, type=click.IntRange(0, 100), help="Of three brokers, in turn."
)
@click.option("--quotas/--no-quotas", default=True, help="Drain backlogs under write quotas.")
def main(least, seed, replicated, restarts, quotas):
    """Exits 1 if anything was lost or doubled, or a recovery missed its target."""
    folder, started, loads = Path(tempfile.mkdtemp(prefix="hedgerow-chaos-")), time.monotonic(), []
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)

    def progress(episode, count):
        loads.append(os.getloadavg()[0])
        print(f"{time.monotonic() - started:5.0f} s  {count:3} faults  {episode}", flush=True)

    if restarts:
        with Cluster(folder / "restarts") as cluster:
            answers = ask_during_restarts(cluster, restarts)
        print(f"{answers:,} answers and no crash while brokers restarted {restarts} times.", flush=True)
    if quotas:
        _run_under_quotas(folder / "quotas")
    faults, traffic = run(folder, least, seed, progress, replicated)
    print(f"\n{faults.counts.total()} faults and {len(traffic.sent):,} events: nothing was lost or doubled.")
    for fault, count in faults.counts.most_common():
        print(f"{count:5}  {fault}")
    print(f"\nSeconds to recover, at a mean load of {statistics.mean(loads):.1f} on {os.cpu_count()} cores:")
    if not all([_report(fault, times_s) for fault, times_s in sorted(faults.recoveries_s.items())]):  # noqa: C419
        raise SystemExit(1)
    shutil.rmtree(folder)


def _run_under_quotas(folder):
    backlogs = {
        "revisions": (5_000_000, revisions(5000)),
        "open-rounds": (2_000_000, open_rounds(1500)),
        "trickle": (300_000, revisions(300)),  # Its first commit times out.
    }
    with Kafka(folder / "kafka") as kafka, Redis(folder / "redis") as redis:
        for name, (bytes_a_second, events) in backlogs.items():
            figures = run_under_quota(kafka.address, redis.url, name, folder, bytes_a_second, events)
            listing = ", ".join(f"{figure} {what}" for what, figure in figures.items())
            print(f"{name} at {bytes_a_second / 10**6:g} MB/s: {listing}.", flush=True)


def _report(fault, times_s):
    met = max(times_s) <= TARGETS_S.get(fault, float("inf"))
    verdict = f"  target {TARGETS_S[fault]}: {'met' if met else 'MISSED'}" if fault in TARGETS_S else ""
    print(f"{len(times_s):5}  {fault:16} median {statistics.median(times_s):5.1f}  worst {max(times_s):5.1f}{verdict}")
    return met


main()
