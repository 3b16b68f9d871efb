"""The configuration file, and the flags and variables that override it."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from hedgerow.engine.policy import Derivations, Period, Policy, Total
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
_OBJECT_KAFKA_KEYS = frozenset({"default.topic.config", "logger", "on_commit", "on_delivery"})

LOOKUP_TOKEN = "HEDGEROW_LOOKUP_TOKEN"

# Only these families, since Kubernetes sets HEDGEROW_KAFKA_PORT and more for a service named hedgerow-kafka.
_KAFKA_VARIABLE = re.compile(r"HEDGEROW_KAFKA_((?:SASL|SSL|SECURITY)_\w+)")
_REGISTRY_VARIABLE = re.compile(r"HEDGEROW_REGISTRY_((?:BEARER|SSL)_\w+)")
_SECRET_FILE = re.compile(
    r"(HEDGEROW_(?:KAFKA|REDIS|REGISTRY|LOOKUP)_(?:\w+_)?(?:USERNAME|PASSWORD|SECRET|TOKEN))_FILE"
)
_REDIS_LOGINS = ("username", "password", "sentinel_username", "sentinel_password")
_REGISTRY_LOGIN = "basic.auth.user.info"


class _TomlTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class RedisConfig(_TomlTable, frozen=True):
    url: str = "redis://localhost:6379/0"
    username: str | None = None  # These two need no escaping, and beat the URL's.
    password: str | None = None
    sentinel_username: str | None = None  # Sentinels have logins of their own.
    sentinel_password: str | None = None

    def __repr__(self) -> str:
        return "RedisConfig(...)"  # The URL may hold a password.


class RegistryConfig(_TomlTable, frozen=True):
    """A Confluent Schema Registry. Only Avro needs one."""

    url: str
    predictions: Literal["json", "avro"] = "json"
    client: KafkaSettings = {}  # Passed to confluent-kafka's SchemaRegistryClient: TLS, bearer tokens.

    def __repr__(self) -> str:
        return "RegistryConfig(...)"  # The URL and the client's settings may hold passwords.


class TopicsConfig(_TomlTable, frozen=True):
    advice: TopicName | None = None
    outcomes: TopicName | None = None
    predictions: TopicName | None = None
    dead_letters: TopicName | None = field(default=None, name="dead-letters")
    inbox: TopicName | None = None
    changelog: TopicName | None = None
    history: TopicName | None = None


class MetricsConfig(_TomlTable, frozen=True):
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
    history: str


class Config(_TomlTable, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]+\Z", max_length=200)] = "hedgerow"
    kafka: KafkaSettings = {}
    redis: RedisConfig = RedisConfig()
    registry: RegistryConfig | None = None
    topic_overrides: TopicsConfig = field(default=TopicsConfig(), name="topics")
    metrics: MetricsConfig = MetricsConfig()
    policies: tuple[Policy, ...] = field(default=(), name="policy")
    totals: tuple[Total, ...] = field(default=(), name="total")
    periods: tuple[Period, ...] = field(default=(), name="period")

    def __post_init__(self) -> None:
        if reserved := sorted(key for key in self.kafka if key.removeprefix("topic.") in RESERVED_KAFKA_KEYS):
            raise ConfigError(f"[kafka] must not set {', '.join(reserved)}: the guarantees rest on Hedgerow's values")
        # The next two messages repeat nothing of what was written, since it may hold a password.
        if not all(re.fullmatch(r"[\w.]+", key) for key in self.kafka):
            raise ConfigError(
                '[kafka] has a key that is no setting\'s name: write each line like "sasl.username" = "me"'
            )
        if not re.fullmatch(r"(?:\w+://|[\w.:%\[\], -])+", str(self.kafka_settings["bootstrap.servers"])):
            raise ConfigError("Kafka's address must be HOST:PORT, or several with commas, and hold no credentials")
        callbacks = {key for key in self.kafka if key.endswith("_cb")} - {"oauth_cb"}  # That one is given by name.
        if objects := sorted(callbacks | (self.kafka.keys() & _OBJECT_KAFKA_KEYS)):
            raise ConfigError(f"[kafka] cannot set {', '.join(objects)}, whose value is a Python object")
        names = msgspec.structs.astuple(self.topics)
        if len(set(names)) < len(names):
            raise ConfigError("[topics] gives two topics the same name")

    def __repr__(self) -> str:
        return f"Config(name={self.name!r}, ...)"  # [kafka] may hold passwords.

    @property
    def derivations(self) -> Derivations:
        return Derivations(self.totals, self.periods)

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
    """Read the file, if there is one, and lay the credentials' variables and the overrides on it."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        if isinstance(table.get("kafka"), dict):
            table["kafka"] = dict(_dotted(table["kafka"]))
            if servers := table["kafka"].pop("metadata.broker.list", None):  # Under this name it would beat --kafka.
                table["kafka"].setdefault("bootstrap.servers", servers)
        config = msgspec.convert(table if name is None else {**table, "name": name}, Config)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        # An unknown key is named only as far as it looks like a name: "password=..." has its secret in it.
        problem = re.sub(r"(unknown field `[\w.-]*+)[^`].*", r"\1...`", str(error), flags=re.DOTALL)
        raise ConfigError(f"{path or 'the settings'}: {problem}") from None
    variables = _variables()
    settings = config.kafka | _client_settings(_KAFKA_VARIABLE, variables)
    redis_logins = {key: value for key in _REDIS_LOGINS if (value := variables.get(f"HEDGEROW_REDIS_{key.upper()}"))}
    return replace(
        config,
        kafka=settings if kafka is None else settings | {"bootstrap.servers": kafka},
        redis=replace(config.redis, url=config.redis.url if redis is None else redis, **redis_logins),
        registry=config.registry and _with_credentials(config.registry, variables),
    )


def lookup_token() -> str | None:
    """What look-ups on a worker's port must present, if it is set."""
    token = _variables().get(LOOKUP_TOKEN)
    if token is not None and not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise ConfigError(f"{LOOKUP_TOKEN} must be one word of printable ASCII, such as `openssl rand -hex 32` gives")
    return token


def _with_credentials(registry: RegistryConfig, variables: Mapping[str, str]) -> RegistryConfig:
    client = registry.client | _client_settings(_REGISTRY_VARIABLE, variables)
    username, password = variables.get("HEDGEROW_REGISTRY_USERNAME"), variables.get("HEDGEROW_REGISTRY_PASSWORD")
    if username or password:  # The client takes the two as one setting, so the file supplies a missing half.
        in_url = unquote(registry.url.partition("://")[2].rpartition("@")[0])
        written_username, _, written_password = str(client.get(_REGISTRY_LOGIN, in_url)).partition(":")
        client[_REGISTRY_LOGIN] = f"{username or written_username}:{password or written_password}"
    return replace(registry, client=client)


def _client_settings(family: re.Pattern[str], variables: Mapping[str, str]) -> KafkaSettings:
    return {
        match[1].lower().replace("_", "."): value
        for variable, value in variables.items()
        if (match := family.fullmatch(variable))
    }


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `sasl.username` as a table inside a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _variables() -> dict[str, str]:
    """The variables that are set. A credential may be in a file that NAME_FILE names, as containers mount them."""
    variables = {name: value for name, value in os.environ.items() if value}
    for match in list(filter(None, map(_SECRET_FILE.fullmatch, variables))):
        if match[1] in variables:
            raise ConfigError(f"both {match[1]} and {match[0]} are set: unset one")
        try:
            variables[match[1]] = Path(variables.pop(match[0])).read_text("utf-8-sig").rstrip("\n")
        except (OSError, ValueError):
            raise ConfigError(f"{match[0]} must be the path of a readable text file") from None
    return variables
