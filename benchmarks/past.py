"""`hedgerow history` and `hedgerow report`, on a topic of hourly streams of ten experts."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer
from msgspec.structs import replace

from benchmarks.workloads import Workload
from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.connection import patiently
from hedgerow.config import Config
from hedgerow.engine.policy import Policy
from hedgerow.engine.records import HistoryRecord, JournalRecord
from hedgerow.ports import Output, Topic
from hedgerow.service.embedded import Embedded
from hedgerow.storage.history import history_outputs, read_history

_HOUR_US = 3_600_000_000
_PAGE_ROUNDS = 16


@dataclass(frozen=True)
class Reading:
    cpu_s: float
    peak_kb: int


def fill_topic(config: Config, streams: int, hours: int) -> tuple[int, int]:
    """Write copies of a page that a worker made, for each stream and every 16 hours. Returns the rounds and bytes."""
    patiently(Admin(config).layout)
    page = _full_page()
    producer = Producer({**config.kafka_settings, "enable.idempotence": True})
    size = 0
    for number in range(hours // _PAGE_ROUNDS):
        shift = number * _PAGE_ROUNDS * _HOUR_US
        moved = replace(page, first_target=page.first_target + shift, low=page.low + shift, high=page.high + shift)
        records = [HistoryRecord(True, replace(moved, stream=f"meter/{stream}")) for stream in range(streams)]
        for output in history_outputs(records, 0, number, largest_bytes=500_000):
            producer.produce(config.topics.history, output.value, output.key)
            size += len(output.value or b"")
        producer.flush()
    return streams * (hours // _PAGE_ROUNDS) * _PAGE_ROUNDS, size


def read(options: list[str], command: str, rounds: int) -> Reading:
    """Run `history` to a Parquet file, or `report`, and check that it has met every round."""
    with tempfile.TemporaryDirectory() as scratch:
        file = [str(Path(scratch, "history.parquet"))] if command == "history" else []
        process = subprocess.Popen(["hedgerow", command, *file, *options], stdout=subprocess.PIPE, text=True)
        said = process.stdout.read() if process.stdout else ""
        _, _, usage = os.wait4(process.pid, 0)
    if f"{rounds:,}" not in said:
        raise SystemExit(f"`hedgerow {command}` did not find {rounds:,} rounds: {said}")
    return Reading(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def _full_page() -> JournalRecord:
    worker = Embedded([Policy(keep=1)])
    load = Workload(streams=1, ticks=5 * _PAGE_ROUNDS)
    for timestamp, (kind, key, value) in enumerate(load.events(), worker.clock.now_ms()):
        topic = Topic.ADVICE if kind == "advice" else Topic.OUTCOMES
        worker.cluster.produce([Output(topic, None, key.encode(), value.encode())], timestamp)
    worker.catch_up()
    *_, (_, record) = read_history(worker.cluster.read(Topic.HISTORY))
    return record.page
