"""Checks a deployment's configuration, services, topics and permissions, and says what to mend. It changes nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from hedgerow import native
from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.broker import check_settings
from hedgerow.adapters.kafka.clients import DeniedError
from hedgerow.adapters.kafka.topics import count_faults, replication_risks, retention_risks, setting_faults
from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.adapters.redis.store import SHARED, RedisStore
from hedgerow.config import Config
from hedgerow.engine import describe_discards
from hedgerow.engine.policy import Plans
from hedgerow.engine.records import HeadRecord
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.operations.policies import discards_of
from hedgerow.operations.sizing import project
from hedgerow.operations.status import dropping_streams, feeds_in, late_corrections
from hedgerow.ports import INPUTS, Topic
from hedgerow.storage.changelog import decode_checkpoint
from hedgerow.storage.freshness import Freshness
from hedgerow.storage.redis_copy import decode_position, read_heads
from hedgerow.storage.restore import checkpoints_in

# What a worker does with each topic. Read and Write each imply Describe.
NEEDS = {
    Topic.ADVICE: {"READ", "DESCRIBE_CONFIGS"},
    Topic.OUTCOMES: {"READ", "DESCRIBE_CONFIGS"},
    Topic.INBOX: {"READ", "WRITE", "DESCRIBE_CONFIGS"},
    Topic.CHANGELOG: {"READ", "WRITE", "DESCRIBE_CONFIGS"},
    Topic.PREDICTIONS: {"WRITE", "DESCRIBE_CONFIGS"},
    Topic.DEAD_LETTERS: {"WRITE", "DESCRIBE_CONFIGS"},
    Topic.HISTORY: {"WRITE", "DESCRIBE_CONFIGS"},
}
_MOVE = "run `hedgerow export`, then `hedgerow import` under a new --name"
_RECENT_DAYS = 7
_NAMED_FEEDS = 10
_LARGE_STREAM_BYTES = 1_000_000


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    text: str


Findings = Iterator[Finding]
_ok, _warn, _fail = partial(Finding, "ok"), partial(Finding, "warn"), partial(Finding, "fail")


def examine(config: Config) -> Iterator[tuple[str, Finding]]:
    """Run every check, and yield each finding with the part that it is about. A service's failure is a finding too."""
    yield from _part("configuration", partial(_configuration, config))
    yield "engine", _warn(slowness) if (slowness := native.slowness()) else _ok("it is compiled")
    yield from _part("Redis", partial(_redis, config))
    try:
        kafka = KafkaView.connected(config)
    except HedgerowError as error:
        yield "Kafka", _fail(str(error))
        return
    yield "Kafka", _ok(f"it answers, and has {kafka.brokers} broker{'s' * (kafka.brokers > 1)}")
    yield from _part("Redis", partial(_claim, kafka))
    yield from _part("Redis", partial(_copies, kafka))
    checks = {
        "permissions": _permissions,
        "topics": _topics,
        "state": _state,
        "policies": _policies,
        "limits": _limits,
        "feeds": _feeds,
        "corrections": _corrections,
        "size": _size,
        "workers": _workers,
    }
    for name, check in checks.items():
        yield from _part(name, partial(check, kafka))


def _part(name: str, check: Callable[[], Findings]) -> Iterator[tuple[str, Finding]]:
    """Run one check. Its last finding says what is well, and is left out if it has found anything wrong."""
    well = True
    try:
        for finding in check():
            if well or finding.level != "ok":
                yield name, finding
            well = well and finding.level == "ok"
    except HedgerowError as error:
        yield name, _fail(str(error))


def _configuration(config: Config) -> Findings:
    Plans(config.policies, config.derivations)
    codec_for(config)
    check_settings(config)
    patterns = [policy.streams for policy in config.policies]
    for index, pattern in enumerate(patterns):
        if earlier := next((other for other in patterns[:index] if _covers(other, pattern)), None):
            yield _warn(f"the policy for {pattern!r} never applies, since {earlier!r} comes first: move it up")
    protocol = str(config.kafka.get("security.protocol", "plaintext")).lower()
    if "sasl.password" in config.kafka and protocol != "sasl_ssl":
        effect = "travels without TLS" if protocol == "sasl_plaintext" else "is not used"
        yield _warn(f'the Kafka login {effect}: set "security.protocol" = "SASL_SSL"')
    yield _ok("every policy can run")


def _covers(first: str, second: str) -> bool:
    prefix = first.removesuffix("*")
    return first == second or (prefix != first and set("*?[").isdisjoint(prefix) and second.startswith(prefix))


def _redis(config: Config) -> Findings:
    store = RedisStore(config)
    store.check()
    if denied := store.denied_commands():
        yield _fail(f"allow this user {', '.join(denied)} on the keys {config.name}:*")
        return
    for policy, evicted_keys in store.evictions():
        mend = "set maxmemory-policy to noeviction, with enough maxmemory"
        if evicted_keys:
            yield _fail(f"it has evicted {evicted_keys:,} key(s) under {policy}, and look-ups need every one: {mend}")
        else:
            yield _warn(f"once it is full it will evict the state, under {policy}: {mend}")
    for partition in range(store.partitions() or 1):  # In a cluster, each may be on another node.
        decode_position(store.position(partition))
        store.check_writable(partition)
    yield _ok(f"{'the cluster' if store.is_cluster else 'it'} answers, and allows what a worker needs")


def _claim(kafka: KafkaView) -> Findings:
    with suppress(HedgerowError):  # The first check of Redis has said why it cannot be asked.
        if RedisStore(kafka.config).claimant() not in (None, kafka.cluster_id):
            yield _fail(SHARED)


def _copies(kafka: KafkaView) -> Findings:
    """Find the partitions that running workers have failed to keep in Redis, whatever the cause."""
    with suppress(HedgerowError):  # The other checks say why a service cannot be asked.
        store = RedisStore(kafka.config)
        owned = {partition for member in kafka.group().members for partition in member.partitions}
        committed = sorted(owned & checkpoints_in(kafka.committed()).keys())
        cause = "check that it is not full and evicts nothing. A refill needs room for a second copy of one partition"
        if behind := [partition for partition in committed if Freshness.read(store, partition).is_far_behind()]:
            yield _fail(f"partitions {behind} are far behind their workers, so their look-ups are refused: {cause}")
        if absent := [partition for partition in committed if store.position(partition) is None]:
            yield _warn(f"it has no copy of partitions {absent}. If that lasts, {cause}")


def _permissions(kafka: KafkaView) -> Findings:
    name = kafka.config.name
    for topic, description in kafka.descriptions().items():
        allowed = {operation.name for operation in description.authorized_operations or ()}
        if lacking := _lacking(NEEDS[topic], allowed):
            yield _fail(f"allow this user {lacking} on the topic {kafka.names[topic]}")
    try:
        lacking = _lacking({"READ"}, kafka.group().allowed)
    except DeniedError:
        lacking = "Read"
    if lacking:
        yield _fail(f"allow this user {lacking} on the group {name}")
    yield _ok(f"none is missing. Write on the transactional ids {name}-* shows only once a worker uses it")


def _lacking(needed: set[str], allowed: set[str]) -> str:
    if not allowed:  # The broker did not say.
        return ""
    return " and ".join(operation.title().replace("_", "") for operation in sorted(needed - allowed))


def _topics(kafka: KafkaView) -> Findings:
    names, counts = kafka.names, kafka.counts
    if missing := [names[topic] for topic in Topic if topic not in counts]:
        yield _warn(f"missing, or hidden from this user: {', '.join(missing)}. A worker creates them if it may")
    yield from map(_fail, count_faults(names, counts))
    settings = kafka.settings()
    for topic, description in kafka.descriptions().items():
        yield from map(_fail, setting_faults(topic, names[topic], settings[topic]))
        yield from map(_warn, retention_risks(topic, names[topic], settings[topic]))
        replicas = min(len(partition.replicas) for partition in description.partitions)
        yield from map(_warn, replication_risks(names[topic], settings[topic], replicas, kafka.brokers))
    yield _ok("all exist, the partitions are paired, and the changelog is compacted")


def _state(kafka: KafkaView) -> Findings:
    committed = kafka.committed()
    checkpoints = checkpoints_in(committed)
    ids = kafka.ids()
    counts = {kafka.counts[topic] for topic in INPUTS if topic in kafka.counts}
    if stored := next((each.partitions for each in checkpoints.values() if counts - {each.partitions}), None):
        yield _fail(f"it was stored in {stored} partitions, and the topics now have another count: {_MOVE}")
    if any(checkpoint.log != ids.get(Topic.CHANGELOG) for checkpoint in checkpoints.values()):
        yield _fail(f"{kafka.names[Topic.CHANGELOG]} was deleted: run `hedgerow export` now, then start a worker")
    ranges = {topic: kafka.ranges(topic) for topic in INPUTS}
    for (topic, partition), (offset, metadata) in sorted(committed.items()):
        if topic not in INPUTS:
            continue
        checkpoint, held = decode_checkpoint(metadata), ranges[topic].get(partition)
        where = f"{kafka.names[topic]} partition {partition}"
        if checkpoint is None or checkpoint.offsets[topic] != offset:
            yield _fail(f"the offset of {where} was not committed by a worker: stop the workers, and delete the group")
        elif held and checkpoint.inputs[topic] == ids[topic] and not held.first <= offset <= held.end:
            yield _fail(f"{where} lost events that were unread: run `hedgerow run --accept-loss` once")
    yield _ok("the offsets agree with the checkpoints and the topics" if committed else "there is none yet")


def _policies(kafka: KafkaView) -> Findings:
    with suppress(ConfigError):  # The check of the configuration has said why they cannot run.
        if discards := discards_of(kafka):
            yield _fail(f"a worker starts with these only under --accept-policy-change. {describe_discards(discards)}")
        yield _ok("they discard nothing that is stored")


def _heads(config: Config) -> Iterator[HeadRecord]:
    store = RedisStore(config)
    return (head for partition in range(store.partitions() or 0) for head in read_heads(store, partition))


def _is_recent(timestamp_ms: int) -> bool:
    return timestamp_ms > 1000 * (time.time() - _RECENT_DAYS * 86_400)


def _limits(kafka: KafkaView) -> Findings:
    with suppress(HedgerowError):  # The first check of Redis has said why it cannot be asked.
        if recent := [each.stream for each in dropping_streams(_heads(kafka.config)) if _is_recent(each.last_at)]:
            yield _warn(f"{len(recent):,} stream(s), such as {recent[0]!r}, dropped data lately: see `hedgerow status`")
        yield _ok(f"no stream has reached one in {_RECENT_DAYS} days")


def _feeds(kafka: KafkaView) -> Findings:
    with suppress(HedgerowError):  # The first check of Redis has said why it cannot be asked.
        for feed in feeds_in((head.stream, head.missing) for head in _heads(kafka.config))[:_NAMED_FEEDS]:
            where = f"{feed.streams:,} stream(s), such as {feed.example!r}"
            yield _warn(f"{feed.expert!r} is missing from open rounds of {where}: see `hedgerow streams`")
        yield _ok("no open round lacks an expected expert")


def _corrections(kafka: KafkaView) -> Findings:
    with suppress(HedgerowError):
        if recent := [each for each in late_corrections(_heads(kafka.config)) if _is_recent(each.last_at)]:
            yield _warn(
                f"{len(recent):,} stream(s) lately had some that came too late to be learned. In {recent[0].stream!r}, "
                f"`{recent[0].keep}` would have covered them: see `hedgerow status`"
            )
        yield _ok(f"none has come too late in {_RECENT_DAYS} days")


def _size(kafka: KafkaView) -> Findings:
    with suppress(HedgerowError):
        store = RedisStore(kafka.config)
        size = project(store, Plans(kafka.config.policies))
        if size is None:
            return
        workers = len(kafka.group().members) or 1
        outlook = (
            f"when its streams are full, the state will take about {_spell_bytes(size.redis_bytes)} of Redis, "
            f"and {_spell_bytes(size.worker_bytes / workers)} in each of {workers} worker(s), "
            f"with {_spell_bytes(size.scratch_bytes / workers)} more in its TMPDIR"
        )
        if (room := store.memory_limit()) and size.redis_bytes > room:
            yield _warn(f"{outlook}. Redis's maxmemory is {_spell_bytes(room)}: raise it, or lower `keep`")
        elif size.largest_bytes > _LARGE_STREAM_BYTES:
            largest = f"{size.largest!r} alone stores {_spell_bytes(size.largest_bytes)}"
            yield _ok(f"{outlook}. Then {largest}: a lower `keep`, or fewer horizons, would save most of that")
        else:
            yield _ok(outlook)


def _spell_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _workers(kafka: KafkaView) -> Findings:
    members = kafka.group().members
    if not members:
        yield _warn("none is running: start one with `hedgerow run`")
    if len(members) > (partitions := kafka.counts.get(Topic.ADVICE, 0)):
        yield _warn(f"there are {len(members)} for {partitions} partitions, so some only stand by")
    yield _ok(f"{len(members)} running")
