"""A Confluent Schema Registry, with its failures sorted into the event's, the operator's, and those that pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from hedgerow.config import RegistryConfig
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.ports import UnavailableError

_LARGEST_ID = 2**31 - 1  # A registry answers a larger one as it would a wrong path.
_NOT_FOUND = range(40400, 40500)  # The registry's own codes. A bare 404 comes from a proxy or a wrong URL.
_REFUSALS = (401, 403, 409, 422)
_CLIENT = {"timeout": 3, "max.retries": 2, "retries.wait.ms": 500}  # By default it waits for ever.


class Registry:
    def __init__(self, config: RegistryConfig) -> None:
        try:
            self._client = SchemaRegistryClient({**_CLIENT, **_address(config.url), **config.client})
        except (ValueError, TypeError, OSError) as error:
            raise ConfigError(f"[registry]: {error}") from None

    def schemas(self, schema_id: int) -> list[Schema] | None:
        if schema_id > _LARGEST_ID:
            return None
        with _translated(f"read the schema {schema_id}"):
            try:
                return list(self._with_references(self._client.get_schema(schema_id), set()))
            except SchemaRegistryError as error:
                if error.error_code in _NOT_FOUND:
                    return None
                raise

    def register(self, subject: str, avro_schema: str) -> int:
        with _translated(f"register a schema under {subject}"):
            return int(self._client.register_schema(subject, Schema(avro_schema, "AVRO")))

    def _with_references(self, schema: Schema, seen: set[tuple[Any, Any]]) -> Iterator[Schema]:
        if not schema.schema_str:
            self._client.clear_caches()  # Or the client would repeat this answer for ever.
            raise ValueError("its answer holds no schema")
        for reference in schema.references or ():
            version: tuple[Any, Any] = reference.subject, reference.version
            if version not in seen:
                seen.add(version)
                yield from self._with_references(self._client.get_version(*version, deleted=True).schema, seen)
        yield schema


def _address(url: str) -> dict[str, str]:
    """The URL, with its password moved to where no request log or error repeats it."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in parts.path + parts.query + parts.fragment:
        raise ValueError("write `url` like https://USER:PASSWORD@HOST:8081, with the password percent-encoded")
    user, _, host = parts.netloc.rpartition("@")
    return {"url": parts._replace(netloc=host).geturl()} | ({"basic.auth.user.info": unquote(user)} if user else {})


@contextmanager
def _translated(purpose: str) -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        answer = f"HTTP {error.http_status_code}, {str(error.error_message)[:200]}"
        if error.http_status_code in _REFUSALS:
            raise HedgerowError(f"the schema registry refuses to {purpose}: {answer}") from None
        raise UnavailableError(f"the schema registry failed to {purpose}: {answer}") from None
    except Exception as error:  # The client lets through whatever its HTTP, OAuth and JSON libraries raise.
        raise UnavailableError(f"the schema registry failed to {purpose}: {error!r}"[:300]) from None
