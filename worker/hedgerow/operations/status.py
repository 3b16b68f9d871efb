"""A deployment at a glance."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from hedgerow.adapters.kafka.view import KafkaView, OffsetRange
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config
from hedgerow.engine.records import HeadRecord, Reach
from hedgerow.errors import HedgerowError, UnsoundError
from hedgerow.operations.letters import read_letters
from hedgerow.ports import INPUTS, Topic, UnavailableError
from hedgerow.storage.changelog import Checkpoint
from hedgerow.storage.redis_copy import decode_position, read_head, read_heads
from hedgerow.storage.restore import checkpoints_in

_NEWEST_OFFSETS = 2000  # Of each partition of the dead letters.


class PartitionStatus(Struct):
    partition: int
    worker: str | None
    unread: dict[str, int]  # By input, in offsets. A transaction's marker counts as one.
    streams: int | None = None  # None where Redis has no copy.
    redis_behind: int | None = None  # In segments of the changelog, which is about one a commit.


class StreamDrops(Struct):
    stream: str
    dropped: dict[str, int]  # At a limit, over the stream's life, by what was dropped.
    last_at: int  # In milliseconds since 1970.


class Feed(Struct):
    expert: str
    streams: int  # In how many it is missing, or excluded.
    example: str  # One of those streams.


class LateCorrections(Struct):
    stream: str
    count: int  # Over the stream's life.
    keep: str  # The setting that would have covered them all.
    last_at: int


class Status(Struct):
    name: str
    workers: list[str]
    partitions: list[PartitionStatus]
    dead_letters: dict[str, int]  # By reason.
    more_dead_letters: bool  # Whether there are older ones, which were not counted.
    drops: list[StreamDrops]  # The latest first.
    redis_error: str | None
    missing: list[Feed] = []  # The most widely missed first.
    excluded: list[Feed] = []
    late_corrections: list[LateCorrections] = []  # The latest first.


def status_of(config: Config) -> Status:
    """Ask Kafka and Redis how the deployment stands. Raises without Kafka. Without Redis, sets `redis_error`."""
    store, kafka = RedisStore(config), KafkaView.connected(config)
    if not kafka.counts:
        raise HedgerowError(f"Kafka has no topics of a deployment named {config.name!r}: check --name, or run a worker")
    members, committed = kafka.group().members, kafka.committed()
    workers = {member.id: f"{member.host.lstrip('/')} {member.id[-8:]}" for member in members}
    owners = {partition: workers[member.id] for member in members for partition in member.partitions}
    count = max(kafka.counts.get(topic, 0) for topic in INPUTS)
    partitions = [PartitionStatus(number, owners.get(number), {}) for number in range(count)]
    for topic in INPUTS:
        for number, held in kafka.ranges(topic).items():
            offset = committed[topic, number].offset if (topic, number) in committed else held.first
            partitions[number].unread[topic.name.lower()] = max(held.end - offset, 0)
    status = Status(config.name, sorted(workers.values()), partitions, *_dead_letters(kafka), [], None)
    checkpoints = checkpoints_in(committed)
    heads: list[HeadRecord] = []
    try:
        for partition in partitions:
            its_heads = _add_redis(partition, store, checkpoints.get(partition.partition))
            heads += [head for head in its_heads if head.drops or head.missing or head.excluded]
    except (UnavailableError, UnsoundError) as error:
        status.redis_error = str(error)
    status.drops = sorted(dropping_streams(heads), key=lambda each: -each.last_at)
    status.late_corrections = sorted(late_corrections(heads), key=lambda each: -each.last_at)
    status.missing = feeds_in((head.stream, head.missing) for head in heads)
    status.excluded = feeds_in((head.stream, head.excluded) for head in heads)
    return status


def feeds_in(streams: Iterable[tuple[str, Iterable[str]]]) -> list[Feed]:
    """Turn streams with some experts each into experts with their counts of streams, the highest first."""
    feeds: dict[str, Feed] = {}
    for stream, experts in streams:
        for expert in experts:
            feed = feeds.setdefault(expert, Feed(expert, 0, stream))
            feed.streams += 1
            feed.example = min(feed.example, stream)
    return sorted(feeds.values(), key=lambda feed: (-feed.streams, feed.expert))


def dropping_streams(heads: Iterable[HeadRecord]) -> list[StreamDrops]:
    return [
        StreamDrops(each.stream, each.drops.counts, each.drops.last_at)
        for each in heads
        if each.drops and each.drops.counts
    ]


def late_corrections(heads: Iterable[HeadRecord]) -> list[LateCorrections]:
    return [
        LateCorrections(each.stream, late.count, late.reach.setting(), late.last_at)
        for each in heads
        if each.drops and (late := each.drops.late)
    ]


def reach_needed(config: Config, streams: Iterable[str]) -> Reach | None:
    """The `keep` that would have covered these streams' late corrections, as far as Redis can say."""
    store = RedisStore(config)
    reach = None
    with suppress(HedgerowError):
        for head in filter(None, (read_head(store, stream) for stream in streams)):
            if head.drops and head.drops.late:
                reach = head.drops.late.reach.further(reach)
    return reach


def _add_redis(status: PartitionStatus, store: RedisStore, checkpoint: Checkpoint | None) -> list[HeadRecord]:
    """Fill in what Redis says of a partition, and return its streams' heads."""
    position = decode_position(store.position(status.partition))
    if position is None or (checkpoint and checkpoint.log != position.log):
        return []
    heads = read_heads(store, status.partition)
    status.streams = len(heads)
    status.redis_behind = max(checkpoint.segment - position.segment, 0) if checkpoint else 0
    return heads


def _dead_letters(kafka: KafkaView) -> tuple[dict[str, int], bool]:
    if not (ranges := kafka.ranges(Topic.DEAD_LETTERS)):
        return {}, False
    newest = {number: OffsetRange(max(first, end - _NEWEST_OFFSETS), end) for number, (first, end) in ranges.items()}
    return dict(Counter(letter.reason for letter in read_letters(kafka, newest)).most_common()), newest != ranges
