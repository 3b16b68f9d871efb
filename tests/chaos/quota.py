"""A worker under a broker's write quota, with backlogs whose results are far larger than one commit may be."""

import json
import time
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from hedgerow.events.envelope import home_of
from tests.deployment import Deployment
from tests.deployment.wire import limit_writes

EXPERTS = [f"expert-{number}" for number in range(1000)]
WIDE = "wide"
BYSTANDER = next(name for name in map(str, range(100)) if home_of(name, 2) != home_of(WIDE, 2))
MOST_MEMORY_BYTES = 10**9
LONGEST_SILENCE_S = 60


def revisions(count):
    """A hundred bytes each, and each is answered with a thousand weights."""
    yield {"stream": WIDE, "target": 0, "forecasts": dict.fromkeys(EXPERTS, 1.0), "complete": True}
    for number in range(1, count):
        yield {"stream": WIDE, "target": 0, "forecasts": {EXPERTS[0]: 1 + number / count}}


def open_rounds(count):
    """They make one stream large, and its changelog rotates as it grows."""
    for target in range(count):
        yield {"stream": WIDE, "target": target, "forecasts": dict.fromkeys(EXPERTS, 1.0), "complete": True}


def run_under_quota(kafka, redis_url, name, folder, bytes_a_second, events):
    """Each event must get its one prediction, and another partition's must not wait. Returns what was measured."""
    limit_writes(kafka, name, bytes_a_second)
    with Deployment(kafka, redis_url, name, folder, f'[kafka]\n"client.id" = "{name}"\n') as deployment:
        deployment.create_topics(2, ["advice", "outcomes", "predictions"])
        events = [*events, {"stream": BYSTANDER, "target": 0, "forecasts": {"a": 1.0}, "complete": True}]
        for event in events:
            deployment.send(event)
        deployment.flush()
        worker = deployment.start_worker().wait_until_serving()
        started = time.monotonic()
        arrivals = _arrivals(deployment, len(events))
        peak_bytes = _peak_memory_bytes(worker.process.pid)
        assert worker.get("/readyz")
        assert worker.stop() == 0, worker.output()
    assert peak_bytes < MOST_MEMORY_BYTES
    assert list(arrivals).index((BYSTANDER, 0, 0)) < len(events) / 2
    return {
        "seconds": round(max(arrivals.values()) - started),
        "seconds to the first": round(min(arrivals.values()) - started, 1),
        "MB of memory": peak_bytes // 10**6,
        "failed commits": worker.output().count("restoring from the last commit"),
    }


def _arrivals(deployment, count):
    """When each prediction could be read, in that order."""
    consumer = Consumer({**deployment.client, "group.id": "reader", "enable.auto.commit": False})
    consumer.assign([TopicPartition(f"{deployment.name}.predictions", each, OFFSET_BEGINNING) for each in range(2)])
    arrivals = {}
    while len(arrivals) < count:
        message = consumer.poll(LONGEST_SILENCE_S)
        assert message is not None, f"{len(arrivals)} of {count} predictions came:\n{deployment.workers[0].output()}"
        prediction = json.loads(message.value())
        key = prediction["stream"], prediction["target"], prediction["revision"]
        assert key not in arrivals
        arrivals[key] = time.monotonic()
    consumer.close()
    return arrivals


def _peak_memory_bytes(pid):
    [line] = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")]
    return 1024 * int(line.split()[1])
