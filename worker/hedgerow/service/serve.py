"""Assembles a worker on real Kafka and Redis."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import structlog

from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine.plans import Plans
from hedgerow.observer import Observer
from hedgerow.ports import Clock, UnavailableError
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker

log = structlog.get_logger()


def serve(
    config: Config,
    observer: Observer,
    stopping: Callable[[], bool],
    accept_loss: bool = False,
    accept_policy_change: bool = False,
) -> None:
    """Run a worker until `stopping` says so."""
    plans, codec = Plans(config.policies), codec_for(config)
    if (broker := _connect(config, stopping)) is None:
        return
    store = RedisStore(config, broker.cluster_id)
    with suppress(UnavailableError):  # The worker can serve without Redis, and says so.
        store.check()
    with suppress(UnavailableError):  # The wait may be long, and producers need the topics now.
        broker.layout()
        store.wait_until_unclaimed(stopping)
    executor, committer = ThreadPoolExecutor(1, "redis"), ThreadPoolExecutor(1, "commit")
    try:
        equipment = Equipment(plans, codec, store, executor, committer, accept_policy_change)
        Worker(broker, equipment, Clock(), observer, accept_loss).run(stopping)
    finally:
        executor.shutdown(cancel_futures=True)
        committer.shutdown()


def _connect(config: Config, stopping: Callable[[], bool]) -> KafkaBroker | None:
    """With a token callback, no client can be made until that gives a token. Each try waits 10 s for one."""
    while not stopping():
        try:
            return KafkaBroker(config)
        except UnavailableError as error:
            log.warning("waiting for a service", cause=str(error))
    return None
