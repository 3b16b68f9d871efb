"""The adapter for Redis. `hedgerow.ports.Store` gives each method's contract.

A deployment has these keys. The braces keep a partition's keys in one slot of a cluster.

    NAME:partitions       how many partitions there are
    NAME:{P}:state        a hash of partition P's records, and their position
    NAME:{P}:draft:ID     a hash that is being filled to replace that one. It expires if it is abandoned
    NAME:{P}:times        a hash of timestamps, which say how fresh the state is
    NAME:{P}:kafka        the claim: the id of the Kafka cluster whose workers write here

Each write is a Lua script, so that comparing the position and moving it are one step.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import redis
import structlog
from redis.exceptions import NoPermissionError, ReadOnlyError, RedisClusterException

from hedgerow.adapters.redis.connection import Endpoint, outage, refusal
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import Chunk, UnavailableError

_POSITION = b"position"
_DRAFT_LIFE_S = 60  # Renewed by each chunk, so that only an abandoned draft expires.
CLAIM_LIFE_S = 30  # Workers renew their claims ten times as often.
SHARED = (
    "Redis holds the streams of a deployment of this name on another Kafka, whose workers are running: give this one "
    "another --name, or another Redis or database"
)

log = structlog.get_logger()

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
# A Redis that takes no writes can still be read, so a failure to renew is let pass.
_CLAIM = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.pcall('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return 1
"""
# A full Redis lets a script go on once it has made a write that needs no memory, such as this HDEL.
_SET_TIMESTAMP = """
redis.call('HDEL', KEYS[1], ARGV[1])
return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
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


class Eviction(NamedTuple):
    """A server's setting under which it may evict the state."""

    policy: str
    evicted_keys: int  # Since it started.


class RedisStore:
    """One server, a cluster through any of its nodes, or the primary that Sentinel names.

    A worker's store is given `kafka_id`, and claims the partitions that it uses for that Kafka cluster. Two deployments
    of one name would otherwise overwrite each other's copy.
    """

    def __init__(self, config: Config, kafka_id: Callable[[], str | None] = lambda: None) -> None:
        self._name = config.name
        self._endpoint = Endpoint(config.redis)
        self._kafka_id = kafka_id
        self._renew_at: dict[int, float] = {}  # By partition.

    def check(self) -> None:
        """Raises `UnavailableError` if Redis does not answer, and another error if only a person can mend it."""
        with self._translated():
            try:
                self._redis.get(self._partitions_key)
            except (redis.RedisError, RedisClusterException) as error:
                if mend := refusal(error):
                    raise HedgerowError(mend) from None
                raise

    def check_writable(self, partition: int) -> None:
        """Raise if Redis is a replica, is full or cannot save, by trying a write that changes nothing."""
        with self._translated():
            try:
                self._redis.set(self._key(partition, draft="never"), "", xx=True)
            except ReadOnlyError:
                raise HedgerowError("this is a read-only replica: give the primary's URL, or its Sentinels'") from None

    def claimant(self) -> str | None:
        """The id of the Kafka cluster whose workers use these keys now."""
        with self._translated():
            kafka_id = self._redis.get(self._claim_key(0))
        return None if kafka_id is None else str(kafka_id, errors="replace")

    def wait_until_unclaimed(self, stopping: Callable[[], bool]) -> None:
        """Block until another Kafka's claim has expired. Raises `HedgerowError` if its workers keep renewing it."""
        if self._claim(0):
            return
        log.info("waiting to see whether workers on another Kafka still use this Redis", seconds=CLAIM_LIFE_S)
        deadline = time.monotonic() + CLAIM_LIFE_S + 1
        while not (stopping() or self._claim(0)):
            if time.monotonic() > deadline:
                raise HedgerowError(SHARED)
            time.sleep(0.2)

    def denied_commands(self) -> list[str]:
        """List the commands that a worker needs and this user may not run. Writes nothing. Redis 6 cannot tell."""
        with self._translated():
            try:
                return [command.decode() for command in self._redis.eval(_DENIED, 1, self._key(0))]
            except NoPermissionError:
                return ["EVAL"]

    def evictions(self) -> list[Eviction]:
        """Ask each primary whether it may evict the state. One that denies this user INFO is left out."""
        return [
            Eviction(info["maxmemory_policy"], info.get("evicted_keys", 0))
            for info in self._infos()
            if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys")
        ]

    def memory_limit(self) -> int | None:
        """The primaries' maxmemory, all together. None if any has none, or they do not say."""
        limits = [info.get("maxmemory", 0) for info in self._infos()]
        return sum(limits) if limits and all(limits) else None

    def _infos(self) -> list[dict[str, Any]]:
        with self._translated(), suppress(redis.ResponseError):
            client = self._redis
            servers = map(client.get_redis_connection, client.get_primaries()) if self.is_cluster else [client]
            return [server.info() for server in servers]
        return []

    @property
    def is_cluster(self) -> bool:
        with self._translated():
            return isinstance(self._redis, redis.RedisCluster)

    def position(self, partition: int) -> bytes | None:
        self._require_claim(partition)
        return self.get(partition, [_POSITION])[0]

    def scan(self, partition: int) -> Iterator[dict[bytes, bytes]]:
        for records in self._scan(partition):
            records.pop(_POSITION, None)
            yield records

    def starting_with(self, partition: int, prefix: bytes) -> dict[bytes, bytes]:
        return {field: value for records in self._scan(partition, prefix) for field, value in records.items()}

    def some_starting_with(self, partition: int, prefix: bytes, cursor: int) -> tuple[int, dict[bytes, bytes]]:
        pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", prefix) + b"*"
        with self._translated():
            cursor, records = self._redis.hscan(self._key(partition), cursor, pattern, count=2000)
        return cursor, records

    def get(self, partition: int, fields: Sequence[bytes]) -> list[bytes | None]:
        with self._translated():
            return list(self._redis.hmget(self._key(partition), fields)) if fields else []

    def get_with_position(self, partition: int, fields: Sequence[bytes]) -> tuple[bytes | None, list[bytes | None]]:
        position, *values = self.get(partition, [_POSITION, *fields])
        return position, values

    def write(self, partition: int, chunk: Chunk, draft: str | None = None) -> bool:
        self._require_claim(partition)
        head = chunk.expected or b"", chunk.position, _DRAFT_LIFE_S if draft else 0
        return self._run(_WRITE, [self._key(partition, draft)], [*head, *_joined(chunk.puts), *_joined(chunk.deletes)])

    def promote(self, partition: int, draft: str, draft_position: bytes, expected: bytes | None) -> bool:
        keys = [self._key(partition), self._key(partition, draft)]
        return self._run(_PROMOTE, keys, [expected or b"", draft_position])

    def discard(self, partition: int, draft: str) -> None:
        with self._translated():
            self._redis.unlink(self._key(partition, draft))

    def set_timestamp(self, partition: int, name: str, time_ms: int) -> None:
        self._run(_SET_TIMESTAMP, [self._times_key(partition)], [name, time_ms])

    def timestamps(self, partition: int, names: Sequence[str]) -> list[int | None]:
        with self._translated():
            return list(map(_whole_number, self._redis.hmget(self._times_key(partition), names)))

    def partitions(self) -> int | None:
        with self._translated():
            return _whole_number(self._redis.get(self._partitions_key))

    def erase(self, partitions: int) -> None:
        """Remove all that the deployment keeps."""
        kinds = self._key, self._times_key, self._claim_key
        keys = [key(partition) for partition in range(partitions) for key in kinds]
        with self._translated():
            self._redis.unlink(self._partitions_key, *keys)

    def set_partitions(self, count: int) -> None:
        with self._translated():
            self._redis.set(self._partitions_key, count)

    @cached_property
    def _redis(self) -> Any:
        return self._endpoint.connect()

    @property
    def _partitions_key(self) -> str:
        return f"{self._name}:partitions"

    def _key(self, partition: int, draft: str | None = None) -> str:
        return f"{self._name}:{{{partition}}}:{f'draft:{draft}' if draft else 'state'}"

    def _times_key(self, partition: int) -> str:
        return f"{self._name}:{{{partition}}}:times"

    def _claim_key(self, partition: int) -> str:
        return f"{self._name}:{{{partition}}}:kafka"

    def _claim(self, partition: int) -> bool:
        kafka_id = self._kafka_id()
        now = time.monotonic()
        if kafka_id is None or now < self._renew_at.get(partition, now):
            return True
        if not self._run(_CLAIM, [self._claim_key(partition)], [kafka_id, CLAIM_LIFE_S]):
            return False
        self._renew_at[partition] = now + CLAIM_LIFE_S / 10
        return True

    def _require_claim(self, partition: int) -> None:
        if not self._claim(partition):
            raise UnavailableError(SHARED)

    def _scan(self, partition: int, prefix: bytes = b"") -> Iterator[dict[bytes, bytes]]:
        cursor = None
        while cursor != 0:
            cursor, records = self.some_starting_with(partition, prefix, cursor or 0)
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
            raise UnavailableError(refusal(error) or outage(error)) from None


def _whole_number(stored: bytes | None) -> int | None:
    """Return None for a number that is absent or damaged. A worker writes it anew."""
    return (stored and stored.isdigit() and int(stored)) or None


def _joined(items: Sequence[bytes]) -> tuple[bytes, bytes]:
    """Make one argument of the items and one of their lengths: redis-py spends half a microsecond on each."""
    return b"".join(items), msgspec.json.encode(list(map(len, items)))
