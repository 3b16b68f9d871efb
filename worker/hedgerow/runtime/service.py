"""Assembles a worker on real Kafka and Redis."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from hedgerow.config import Config
from hedgerow.engine.plans import Plans
from hedgerow.observer import Observer
from hedgerow.runtime.codec import Codec
from hedgerow.runtime.kafka.broker import KafkaBroker
from hedgerow.runtime.partition import Equipment
from hedgerow.runtime.ports import Clock, UnavailableError
from hedgerow.runtime.redis_store import RedisStore
from hedgerow.runtime.worker import Worker


def serve(config: Config, observer: Observer, stopping: Callable[[], bool], accept_loss: bool = False) -> None:
    """Run a worker until `stopping` says so."""
    plans, store = Plans(config.policies), RedisStore(config)
    with suppress(UnavailableError):  # The worker can serve without Redis, and says so.
        store.check()
    plans.warm_up()
    executor = ThreadPoolExecutor(1, "redis")
    try:
        equipment = Equipment(plans, Codec(), store, executor)
        Worker(KafkaBroker(config), equipment, Clock(), observer, accept_loss).run(stopping)
    finally:
        executor.shutdown(cancel_futures=True)
