"""Real Kafka and Redis for tests: those that the environment names, else containers, else local processes."""

import functools
import os
from contextlib import closing, contextmanager

from deploy.stack import QuickKafka, Redis, free_port

KAFKA_IMAGE = "confluentinc/cp-kafka:7.9.0"
# Or a dead owner's transaction lasts 10 s longer. A broker that is ever restarted must not have this: it would abort
# before it knows its own partitions, and leave the transaction hanging there.
_EAGER_ABORTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000"}
REDIS_IMAGE = "redis:8"

# An address at which nothing listens, and which no other test is given.
NOWHERE = f"127.0.0.1:{free_port()}"


@functools.cache
def docker_answers():
    import docker
    import requests

    try:
        with closing(docker.from_env(timeout=5)) as engine:
            return engine.ping()
    except (docker.errors.DockerException, requests.RequestException):
        return False


@contextmanager
def kafka_address(folder):
    """Yield a broker's "host:port"."""
    if address := os.environ.get("HEDGEROW_TEST_KAFKA"):
        yield address
    elif not os.environ.get("KAFKA_VERSION") and docker_answers():
        with _kafka_container() as container:
            yield container.get_bootstrap_server()
    else:
        with QuickKafka(folder, properties=_EAGER_ABORTS) as kafka:
            yield kafka.address


@contextmanager
def redis_address(folder):
    """Yield a Redis URL."""
    if url := os.environ.get("HEDGEROW_TEST_REDIS"):
        yield url
    elif not os.environ.get("REDIS_SERVER") and docker_answers():
        from testcontainers.community.redis import RedisContainer

        with RedisContainer(REDIS_IMAGE) as container:
            yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(container.port)}/0"
    else:
        with Redis(folder) as redis:
            yield redis.url


def _kafka_container():
    from testcontainers.community.kafka import KafkaContainer

    return (
        KafkaContainer(KAFKA_IMAGE)
        .with_kraft()
        .with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        .with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        .with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
    )
