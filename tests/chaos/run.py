"""Three workers on a Kafka and a Redis of their own, under faults. They must end where the bare engine does."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from deploy.stack import Kafka, Redis
from tests.chaos.derived import METER, TABLES, Derived
from tests.chaos.desk import CONFIG
from tests.chaos.faults import EPISODES, REDIS_FAULTS, Faults
from tests.chaos.traffic import PARTITIONS, STREAMS, Traffic
from tests.cluster import Cluster
from tests.deployment import Deployment, last_predictions, undisturbed

BETWEEN_REDIS_FAULTS_S = 3


def run(folder, least_faults, seed=0, progress=lambda *_: None, replicated=False, kind=Kafka):
    """Every kind of fault happens, however few are asked for. Returns the faults and the traffic."""
    with (
        Cluster(folder / "kafka", kind) if replicated else kind(folder / "kafka") as kafka,
        Redis(folder / "redis") as redis,
        Deployment(kafka.address, redis.url, "chaos", folder, CONFIG + TABLES) as deployment,
    ):
        deployment.create_topics(PARTITIONS, ["advice", "outcomes", "predictions", "inbox"])
        with Traffic(deployment) as traffic:
            faults = Faults(deployment, traffic, kafka, redis, random.Random(seed))
            faults.settle()
            _inject(faults, least_faults, random.Random(seed), progress)
        _verify(deployment, traffic)
        for worker in faults.workers:
            assert worker.stop() == 0, worker.output()
        assert not [worker.log for worker in deployment.workers if "Traceback" in worker.output()]
    return faults, traffic


def _inject(faults, least, rng, progress):
    ending = threading.Event()

    def harm_redis():
        for fault in cycle(REDIS_FAULTS):
            if ending.wait(BETWEEN_REDIS_FAULTS_S):
                return
            faults.harm_redis(fault)

    with ThreadPoolExecutor(1) as pool:
        harming, episodes = pool.submit(harm_redis), EPISODES
        try:
            while episodes:
                for episode in rng.sample(episodes, len(episodes)):
                    episode(faults)
                    faults.settle()
                    progress(episode.__name__.replace("_", " "), faults.counts.total())
                # The timed faults come more often, since the worst of many is what counts.
                episodes = EPISODES + EPISODES[:2] * 2 if faults.counts.total() < least else []
        finally:
            ending.set()
        harming.result()


def _verify(deployment, traffic):
    expected, states = undisturbed(traffic.sent)
    derived = Derived(traffic.sent)
    expected |= traffic.desk.expected_predictions() | derived.predictions
    rejected = sorted(traffic.broken + traffic.desk.late)
    deployment.until(
        lambda: {stream: learner.state for stream, learner in deployment.learners([*STREAMS, METER]).items()} == states
    )
    deployment.until(lambda: last_predictions(deployment.predictions()) == expected)
    deployment.until(lambda: sorted(letter["value"] for letter in deployment.dead_letters()) == rejected)
    deployment.until(traffic.desk.has_its_history)
    deployment.until(lambda: derived.is_scored_in(deployment))
