"""The configuration file, and the flags and variables that override it."""

import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from hedgerow.engine.policy import Policy
from hedgerow.errors import ConfigError

TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]+\Z", max_length=249)]
KafkaSettings = dict[str, str | int | float | bool]

# The guarantees rest on the worker's own values for these.
RESERVED_KAFKA_KEYS = frozenset(
    {
        "acks",
        "allow.auto.create.topics",
        "auto.commit.enable",
        "auto.offset.reset",
        "delivery.report.only.error",
        "enable.auto.commit",
        "enable.auto.offset.store",
        "enable.idempotence",
        "enable.partition.eof",
        "group.id",
        "group.protocol",
        "group.remote.assignor",
        "isolation.level",
        "partition.assignment.strategy",
        "partitioner",
        "request.required.acks",
        "transactional.id",
    }
)


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class RedisConfig(_Table, frozen=True):
    url: str = "redis://localhost:6379/0"

    def __repr__(self) -> str:
        return "RedisConfig(...)"  # The URL may hold a password.


class TopicsConfig(_Table, frozen=True):
    advice: TopicName | None = None
    outcomes: TopicName | None = None
    predictions: TopicName | None = None
    dead_letters: TopicName | None = field(default=None, name="dead-letters")
    inbox: TopicName | None = None
    changelog: TopicName | None = None


class MetricsConfig(_Table, frozen=True):
    max_streams: Annotated[int, Meta(ge=0)] = 100
    pinned: tuple[str, ...] = ()


class Topics(Struct, frozen=True):
    """Every topic's name."""

    advice: str
    outcomes: str
    predictions: str
    dead_letters: str
    inbox: str
    changelog: str


class Config(_Table, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]+\Z", max_length=200)] = "hedgerow"
    kafka: KafkaSettings = {}
    redis: RedisConfig = RedisConfig()
    topic_overrides: TopicsConfig = field(default=TopicsConfig(), name="topics")
    metrics: MetricsConfig = MetricsConfig()
    policies: tuple[Policy, ...] = field(default=(), name="policy")

    def __post_init__(self) -> None:
        if reserved := sorted(key for key in self.kafka if key.removeprefix("topic.") in RESERVED_KAFKA_KEYS):
            raise ConfigError(f"[kafka] must not set {', '.join(reserved)}: the guarantees rest on Hedgerow's values")
        names = msgspec.structs.astuple(self.topics)
        if len(set(names)) < len(names):
            raise ConfigError("[topics] gives two topics the same name")

    def __repr__(self) -> str:
        return f"Config(name={self.name!r}, ...)"  # [kafka] may hold passwords.

    @property
    def topics(self) -> Topics:
        given = msgspec.structs.asdict(self.topic_overrides)
        return Topics(**{kind: name or f"{self.name}.{kind.replace('_', '-')}" for kind, name in given.items()})

    @property
    def kafka_settings(self) -> KafkaSettings:
        return {"bootstrap.servers": "localhost:9092", **self.kafka}


def load_config(
    path: Path | None = None, *, kafka: str | None = None, redis: str | None = None, name: str | None = None
) -> Config:
    """Read the file, if there is one, and lay the overrides on it."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        config = msgspec.convert(table if name is None else {**table, "name": name}, Config)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ConfigError(f"{path or 'the settings'}: {error}") from None
    if kafka is not None:
        config = replace(config, kafka={**config.kafka, "bootstrap.servers": kafka})
    return config if redis is None else replace(config, redis=RedisConfig(url=redis))
