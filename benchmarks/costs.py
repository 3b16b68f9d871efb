"""What a worker spends on a backlog, in processor time and memory."""

import json
import subprocess
import time
from dataclasses import dataclass

from benchmarks.track import Track
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Cost:
    cpu_s_per_million: float  # Events.
    round_us: float  # Of processor time.
    peak_kb: int


def cost(track: Track, load: Workload, warm_up_ticks: int, policy: str = "") -> Cost:
    """Of the ticks after the warm-up, on a worker that starts from the state that it left."""
    for ticks in (range(warm_up_ticks), range(warm_up_ticks, load.ticks)):
        before = track.written(*track.inputs)
        track.preload(load, ticks)
        with track.running(policy=policy) as process:
            process.serving()
            before_s = process.cpu_s()
            track.drain(process)
            spent_s = process.cpu_s() - before_s
            peak_kb = process.peak_kb()
            process.stop()
    learner = json.loads(subprocess.check_output(["hedgerow", "inspect", "meter/0", "--json", *track.options]))
    settled = (load.ticks - load.lag_ticks) * load.targets_per_tick
    if learner["rounds"] != settled or learner["loss"] >= learner["average_loss"]:
        raise SystemExit(f"the worker scored {learner['rounds']} of {settled} rounds, or lost to the plain average")
    events = track.written(*track.inputs) - before
    rounds = (load.ticks - warm_up_ticks) * load.rounds_per_tick
    return Cost(1e6 * spent_s / events, 1e6 * spent_s / rounds, peak_kb)


def restore_s(track: Track, streams: int) -> float:
    """How long a new worker takes to load what Redis holds."""
    with track.running() as process:
        line = process.serving()
    if line["streams"] != streams:
        raise SystemExit(f"the worker restored {line['streams']} of {streams} streams")
    return line["restored_in_ms"] / 1000


def idle_share_of_a_core(track: Track) -> float:
    with track.running() as process:
        process.serving()
        time.sleep(5)
        before_s = process.cpu_s()
        time.sleep(20)
        return (process.cpu_s() - before_s) / 20
