"""The adapter for Redis: see `hedgerow.ports.Store`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, ReadOnlyError, RedisClusterException
from redis.retry import Retry

from hedgerow.config import Config, RedisConfig
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.ports import Chunk, UnavailableError

_POSITION = b"position"
_TIMEOUT_S = 5
_DRAFT_LIFE_S = 60  # Renewed by each chunk, so that only an abandoned draft expires.

# A script that fails is not rolled back, so the position moves last. A repeat of a write that succeeded is a success.
_WRITE = """
local function apply(command, joined, lengths)
  local items, last, sub = cjson.decode(lengths), 0, string.sub
  for i = 1, #items do items[i], last = sub(joined, last + 1, last + items[i]), last + items[i] end
  if #items > 0 then redis.call(command, KEYS[1], unpack(items)) end
end
local position = redis.call('HGET', KEYS[1], 'position') or ''
if position == ARGV[2] then return 1 end
if position ~= ARGV[1] then return 0 end
apply('HSET', ARGV[4], ARGV[5])
apply('HDEL', ARGV[6], ARGV[7])
redis.call('HSET', KEYS[1], 'position', ARGV[2])
if ARGV[3] ~= '0' then redis.call('EXPIRE', KEYS[1], ARGV[3]) end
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
_DENIED = """
local denied = {}
for _, command in ipairs({{'GET'}, {'SET', 0}, {'HGET', 0}, {'HMGET', 0}, {'HSCAN', 0}, {'HSET', 0, 0}, {'HDEL', 0},
                          {'EXPIRE', 0}, {'PERSIST'}, {'UNLINK'}, {'RENAME', KEYS[1]}}) do
  if redis.acl_check_cmd and not redis.acl_check_cmd(command[1], KEYS[1], unpack(command, 2)) then
    table.insert(denied, command[1])
  end
end
return denied
"""


class RedisStore:
    """One server, or a cluster through any of its nodes."""

    def __init__(self, config: Config) -> None:
        self._name, self._options = config.name, _options(config.redis)

    def check(self) -> None:
        """Raises `UnavailableError` if Redis does not answer, and another error if only a person can mend it."""
        with self._translated():
            try:
                self._redis.get(self._partitions_key)
            except redis.RedisError as error:
                if refusal := _refusal(error):
                    raise HedgerowError(refusal) from None
                raise

    def denied_commands(self) -> list[str]:
        """Those that a worker needs and this user may not run. It writes nothing. Redis 6 cannot tell."""
        with self._translated():
            try:
                return [command.decode() for command in self._redis.eval(_DENIED, 1, self._key(0))]
            except NoPermissionError:
                return ["EVAL"]

    @property
    def is_cluster(self) -> bool:
        with self._translated():
            return isinstance(self._redis, redis.RedisCluster)

    def position(self, partition: int) -> bytes | None:
        return self.get(partition, [_POSITION])[0]

    def scan(self, partition: int) -> Iterator[dict[bytes, bytes]]:
        for records in self._scan(partition):
            records.pop(_POSITION, None)
            yield records

    def fields(self, partition: int, prefix: bytes) -> set[bytes]:
        pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", prefix) + b"*"
        return {field for records in self._scan(partition, pattern) for field in records}

    def get(self, partition: int, fields: Sequence[bytes]) -> list[bytes | None]:
        with self._translated():
            return list(self._redis.hmget(self._key(partition), fields)) if fields else []

    def write(self, partition: int, chunk: Chunk, draft: str | None = None) -> bool:
        head = chunk.expected or b"", chunk.position, _DRAFT_LIFE_S if draft else 0
        return self._run(_WRITE, [self._key(partition, draft)], [*head, *_joined(chunk.puts), *_joined(chunk.deletes)])

    def promote(self, partition: int, draft: str, draft_position: bytes, expected: bytes | None) -> bool:
        keys = [self._key(partition), self._key(partition, draft)]
        return self._run(_PROMOTE, keys, [expected or b"", draft_position])

    def partitions(self) -> int | None:
        with self._translated():
            count = self._redis.get(self._partitions_key) or b""
        return (count.isdigit() and int(count)) or None  # A worker writes a damaged one anew.

    def erase(self, partitions: int) -> None:
        """Remove all that the deployment keeps."""
        with self._translated():
            self._redis.unlink(self._partitions_key, *map(self._key, range(partitions)))

    def set_partitions(self, count: int) -> None:
        with self._translated():
            self._redis.set(self._partitions_key, count)

    @cached_property
    def _redis(self) -> Any:
        """Made on first use, since only the server can say whether it belongs to a cluster."""
        server: Any = redis.Redis(**self._options)
        try:
            server.execute_command("CLUSTER", "SLOTS")
        except redis.ResponseError:
            return server
        server.close()
        options = {key: value for key, value in self._options.items() if key != "db"}
        return redis.RedisCluster(**options, require_full_coverage=False)

    @property
    def _partitions_key(self) -> str:
        return f"{self._name}:partitions"

    def _key(self, partition: int, draft: str | None = None) -> str:
        # The braces keep a hash and its drafts in one slot of a cluster.
        return f"{self._name}:{{{partition}}}:{f'draft:{draft}' if draft else 'state'}"

    def _scan(self, partition: int, pattern: bytes | None = None) -> Iterator[dict[bytes, bytes]]:
        cursor = None
        while cursor != 0:
            with self._translated():
                cursor, records = self._redis.hscan(self._key(partition), cursor or 0, pattern, count=2000)
            yield records

    def _run(self, script: str, keys: list[str], arguments: list[Any]) -> bool:
        # Sent whole: loading a script into a cluster needs every node, so one that is down would stop all writes.
        with self._translated():
            return bool(self._redis.eval(script, len(keys), *keys, *arguments))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException) as error:
            # No node that it knows answers, or a failover has made this one a replica. Redis 6 buries that in a text.
            if isinstance(error, RedisClusterException | ReadOnlyError) or "READONLY" in str(error):
                vars(self).pop("_redis", None)  # The next try starts from the URL.
            # A server that does not know a command repeats its arguments, and those of a login hold the password.
            cause = str(error).partition(", with args beginning")[0]
            raise UnavailableError(_refusal(error) or f"Redis: {cause}") from None


def _joined(items: Sequence[bytes]) -> tuple[bytes, bytes]:
    """As one argument, and their lengths as another, since redis-py spends half a microsecond on each argument."""
    return b"".join(items), msgspec.json.encode(list(map(len, items)))


def _options(config: RedisConfig) -> dict[str, Any]:
    """No message repeats the URL or a part of it: after a slip, any part may be the password."""
    try:
        url, given = urlsplit(config.url.strip()), dict[str, Any](parse_url(config.url.strip()))  # type: ignore[no-untyped-call]
        if "@" in url.path + url.fragment + url.query.partition("=")[0]:
            raise ValueError
        if url.scheme == "unix":
            given["unix_socket_path"] = given.pop("path")
        elif not url.hostname or not re.fullmatch(r"/?\d*/?", url.path):
            raise ValueError
        given.pop("connection_class", None)
        given |= {key: value for key in ("username", "password") if (value := getattr(config, key))}
        options = {"socket_timeout": _TIMEOUT_S, "socket_connect_timeout": _TIMEOUT_S / 5, **given}
        options |= {"ssl": url.scheme == "rediss", "retry": Retry(NoBackoff(), 1)}
        redis.Redis(**options).connection_pool.make_connection()  # Checks the options, and does not connect.
    except (ValueError, TypeError, KeyError, redis.RedisError):
        raise ConfigError(
            "the Redis URL must look like redis://[USER:PASSWORD@]HOST:PORT/DB, or rediss:// for TLS, with only "
            "redis-py's options after a `?`. Percent-encode the password, or give it in HEDGEROW_REDIS_PASSWORD"
        ) from None
    return options


def _refusal(error: Exception) -> str | None:
    if isinstance(error, redis.AuthenticationError):
        return "Redis refuses the login: check the user name and the password"
    if isinstance(error, NoPermissionError):
        return "Redis denies this user a command or a key: `hedgerow doctor` lists what is missing"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "Redis's certificate is not trusted, or is for another host: add ?ssl_ca_certs=PATH to the URL"
    if re.search("SELECT is not allowed|DB index is out of range", str(error)):
        return "Redis has no database of that number, and a cluster has only one: end the URL with /0"
    return None
