"""Three workers on a Kafka and a Redis of their own, under faults. They must end where the bare engine does."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from deploy.stack import Kafka, Redis
from tests.chaos.faults import EPISODES, REDIS_FAULTS, Faults
from tests.chaos.traffic import PARTITIONS, STREAMS, Traffic
from tests.cluster import Cluster
from tests.deployment import last_predictions
from tests.faults.site import Site, undisturbed

BETWEEN_REDIS_FAULTS_S = 3


def run(folder, least_faults, seed=0, progress=lambda *_: None, replicated=False):
    """Every kind of fault happens, however few are asked for. Returns the faults and the traffic."""
    with (
        (Cluster if replicated else Kafka)(folder / "kafka") as kafka,
        Redis(folder / "redis") as redis,
        Site(kafka.address, redis.url, "chaos", folder) as site,
    ):
        site.create_topics(PARTITIONS, ["advice", "outcomes", "predictions"])
        with Traffic(site) as traffic:
            faults = Faults(site, traffic, kafka, redis, random.Random(seed))
            faults.settle()
            _inject(faults, least_faults, random.Random(seed), progress)
        _verify(site, traffic)
        for worker in faults.workers:
            assert worker.stop() == 0, worker.output()
        assert not [worker.log for worker in site.workers if "Traceback" in worker.output()]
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


def _verify(site, traffic):
    expected, states = undisturbed(traffic.sent)
    site.until(lambda: {stream: learner.state for stream, learner in site.learners(STREAMS).items()} == states)
    site.until(lambda: last_predictions(site.predictions()) == expected)
    site.until(lambda: sorted(letter["value"] for letter in site.dead_letters()) == sorted(traffic.broken))
