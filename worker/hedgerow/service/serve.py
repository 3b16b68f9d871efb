"""Assembles a worker on real Kafka and Redis."""

import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog

from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.kafka.connection import patiently
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.adapters.scratch import ScratchFile
from hedgerow.config import Config
from hedgerow.engine.policy import Plans
from hedgerow.observer import Observer
from hedgerow.outage import Outage
from hedgerow.ports import Clock, UnavailableError
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker

Result = TypeVar("Result")

_LOG_EVERY_S = 2

log = structlog.get_logger()


def serve(
    config: Config,
    observer: Observer,
    stopping: Callable[[], bool],
    accept_loss: bool = False,
    accept_policy_change: bool = False,
) -> None:
    """Run a worker until `stopping` says so."""
    plans, codec = Plans(config.policies, config.derivations), codec_for(config)
    # Even making a client can fail, until a token callback gives a token.
    if (broker := once_available(partial(KafkaBroker, config), observer, stopping)) is None:
        return
    store = RedisStore(config, broker.cluster_id)
    with suppress(UnavailableError):  # The worker can serve without Redis, and says so.
        store.check()
    # Producers need the topics now, and a claim on Redis needs Kafka's id.
    once_available(broker.layout, observer, stopping)
    with suppress(UnavailableError):
        store.wait_until_unclaimed(stopping)
    executor, committer = ThreadPoolExecutor(1, "redis"), ThreadPoolExecutor(1, "commit")
    try:
        equipment = Equipment(plans, codec, store, executor, committer, accept_policy_change, gc.collect, ScratchFile)
        Worker(broker, equipment, Clock(), observer, accept_loss).run(stopping)
    finally:
        executor.shutdown(cancel_futures=True)
        committer.shutdown()


def once_available(
    call: Callable[[], Result], observer: Observer, stopping: Callable[[], bool] = lambda: False
) -> Result | None:
    """Repeat a call until Kafka answers it, while the worker stays healthy. Returns None if it is stopped first."""
    outage, clock = Outage(), Clock()
    while not stopping():
        observer.turned()
        try:
            return patiently(call, _LOG_EVERY_S)
        except UnavailableError as error:
            log.log(outage.note_failure(clock.now_ms()), "waiting for a service", cause=str(error))
    return None
