"""The adapter for Redis: see `hedgerow.runtime.ports.Store`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hedgerow.config import Config
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.runtime.ports import Chunk, UnavailableError

_POSITION = b"position"
_TIMEOUT_S = 5
_DRAFT_LIFE_S = 60  # Renewed by each chunk, so that only an abandoned draft expires.

# A script that fails is not rolled back, so the position moves last. A repeat of a write that succeeded is a success.
_WRITE = """
local position, puts = redis.call('HGET', KEYS[1], 'position') or '', tonumber(ARGV[3])
if position == ARGV[2] then return 1 end
if position ~= ARGV[1] then return 0 end
if puts > 0 then redis.call('HSET', KEYS[1], unpack(ARGV, 5, 4 + puts)) end
if #ARGV > 4 + puts then redis.call('HDEL', KEYS[1], unpack(ARGV, 5 + puts)) end
redis.call('HSET', KEYS[1], 'position', ARGV[2])
if ARGV[4] ~= '0' then redis.call('EXPIRE', KEYS[1], ARGV[4]) end
return 1
"""
_PROMOTE = """
if redis.call('HGET', KEYS[2], 'position') ~= ARGV[2] then return 0 end
if (redis.call('HGET', KEYS[1], 'position') or '') ~= ARGV[1] then redis.call('UNLINK', KEYS[2]) return 0 end
redis.call('UNLINK', KEYS[1])
redis.call('RENAME', KEYS[2], KEYS[1])
redis.call('PERSIST', KEYS[1])
return 1
"""


class RedisStore:
    def __init__(self, config: Config) -> None:
        self._name = config.name
        try:
            self._redis: Any = redis.Redis.from_url(
                config.redis.url,
                socket_timeout=_TIMEOUT_S,
                socket_connect_timeout=_TIMEOUT_S / 5,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            raise ConfigError("the Redis URL must look like redis://[:PASSWORD@]HOST:PORT/DB, or rediss://") from None
        self._write, self._promote = self._redis.register_script(_WRITE), self._redis.register_script(_PROMOTE)

    def check(self) -> None:
        """Raises `UnavailableError` if Redis does not answer, and another error if it refuses the credentials."""
        with _translated():
            try:
                self._redis.ping()
            except redis.AuthenticationError:
                raise HedgerowError("Redis refuses the user name or password in its URL") from None

    def position(self, partition: int) -> bytes | None:
        return self.get(partition, [_POSITION])[0]

    def scan(self, partition: int) -> Iterator[list[bytes]]:
        cursor = None
        while cursor != 0:
            with _translated():
                cursor, records = self._redis.hscan(self._key(partition), cursor or 0, count=2000)
            records.pop(_POSITION, None)
            yield list(records.values())

    def get(self, partition: int, fields: Sequence[bytes]) -> list[bytes | None]:
        with _translated():
            return list(self._redis.hmget(self._key(partition), fields)) if fields else []

    def write(self, partition: int, chunk: Chunk, draft: str | None = None) -> bool:
        head = chunk.expected or b"", chunk.position, len(chunk.puts), _DRAFT_LIFE_S if draft else 0
        with _translated():
            return bool(self._write([self._key(partition, draft)], [*head, *chunk.puts, *chunk.deletes]))

    def promote(self, partition: int, draft: str, draft_position: bytes, expected: bytes | None) -> bool:
        keys = [self._key(partition), self._key(partition, draft)]
        with _translated():
            return bool(self._promote(keys, [expected or b"", draft_position]))

    def partitions(self) -> int | None:
        with _translated():
            return int(self._redis.get(f"{self._name}:partitions") or 0) or None

    def set_partitions(self, count: int) -> None:
        with _translated():
            self._redis.set(f"{self._name}:partitions", count)

    def _key(self, partition: int, draft: str | None = None) -> str:
        # The braces keep a hash and its drafts in one slot of a cluster.
        return f"{self._name}:{{{partition}}}:{f'draft:{draft}' if draft else 'state'}"


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise UnavailableError(f"Redis: {error}") from None
