"""What a deployment's topics must be like. A worker stops at the first fault, and `doctor` lists them all."""

from collections.abc import Iterator, Mapping

from hedgerow.adapters.kafka.clients import LARGEST_RECORD_BYTES, LEAST_RECORD_BYTES
from hedgerow.ports import INPUTS, WRITTEN, Topic

DEFAULT_PARTITIONS = 12
REPLICAS = 3
IN_SYNC_REPLICAS = 2
LOG_SEGMENT_BYTES = 64 * 2**20  # The active segment is never compacted, and is 1 GiB by default.
HISTORY_DAYS = 400
_DAY_MS = 86_400_000
_UNLIMITED = -1
PAIRED = (*INPUTS, Topic.CHANGELOG)
_ALTER = "kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {} --add-config"
_UNCOMPACTED = (*INPUTS, Topic.DEAD_LETTERS, Topic.HISTORY)
_HISTORY_RETENTION = {"retention.ms": str(HISTORY_DAYS * _DAY_MS), "retention.bytes": str(_UNLIMITED)}
_STAMPED = (Topic.ADVICE, Topic.OUTCOMES)  # The inbox keeps its stamps in a header.


def new_settings(topic: Topic, replicas: int) -> dict[str, str]:
    """All that matters is spelled out, since a broker's defaults may be anything. The most needed come first."""
    settings = {"cleanup.policy": "compact"} if topic is Topic.CHANGELOG else {}
    if topic in _UNCOMPACTED:
        settings["cleanup.policy"] = "delete"
    if topic is Topic.HISTORY:
        settings |= _HISTORY_RETENTION
    if topic in _STAMPED:
        settings["message.timestamp.type"] = "CreateTime"
    if replicas >= REPLICAS:
        settings["min.insync.replicas"] = str(IN_SYNC_REPLICAS)
    if topic in WRITTEN:
        settings["max.message.bytes"] = str(LARGEST_RECORD_BYTES)
    if topic is Topic.CHANGELOG:
        settings["segment.bytes"] = str(LOG_SEGMENT_BYTES)
    return settings


def count_faults(names: Mapping[Topic, str], counts: Mapping[Topic, int]) -> Iterator[str]:
    paired = {names[topic]: counts[topic] for topic in PAIRED if topic in counts}
    if len(set(paired.values())) > 1:
        listing = ", ".join(f"{name} has {count}" for name, count in paired.items())
        yield (
            f"the topics' partition counts must be equal, but {listing}. For a new deployment, even them out with "
            f"`kafka-topics.sh --bootstrap-server HOST:PORT --alter --partitions {max(paired.values())} --topic "
            "TOPIC`. To keep what one has learned, run `hedgerow export`, then `hedgerow import` under a new --name"
        )


def setting_faults(topic: Topic, name: str, settings: Mapping[str, str]) -> Iterator[str]:
    alter = _ALTER.format(name)
    cleanup = settings["cleanup.policy"]
    if topic is Topic.CHANGELOG and cleanup != "compact":
        yield (
            f"retention would delete state from {name}. If [topics] names the wrong changelog, mend that. Else run "
            f"`{alter} cleanup.policy=compact`"
        )
    if topic in _UNCOMPACTED and "compact" in cleanup:
        lost = "rounds" if topic is Topic.HISTORY else "unread events"
        yield f"compaction would drop {lost} from {name}: run `{alter} cleanup.policy=delete`"
    if topic in _STAMPED and settings.get("message.timestamp.type") == "LogAppendTime":
        yield (
            f"{name} replaces its producers' stamps, which order advice and outcomes, so timely advice would be "
            f"rejected as late: run `{alter} message.timestamp.type=CreateTime`"
        )
    if topic in WRITTEN and int(settings["max.message.bytes"]) < LEAST_RECORD_BYTES:
        yield (
            f"{name} refuses records of {LEAST_RECORD_BYTES} bytes: run "
            f"`{alter} max.message.bytes={LARGEST_RECORD_BYTES}`"
        )


def retention_risks(topic: Topic, name: str, settings: Mapping[str, str]) -> Iterator[str]:
    """Say if the history is kept for less than is promised. An operator may mean that, so it stops no worker."""
    if topic is not Topic.HISTORY:
        return
    fix = f"to keep {HISTORY_DAYS} days, run `{_ALTER.format(name)}"
    kept_ms = int(settings.get("retention.ms", _UNLIMITED))
    kept_bytes = int(settings.get("retention.bytes", _UNLIMITED))
    if 0 <= kept_ms < HISTORY_DAYS * _DAY_MS:
        yield f"{name} keeps rounds for only {kept_ms / _DAY_MS:.3g} days: {fix} retention.ms={HISTORY_DAYS * _DAY_MS}`"
    if kept_bytes >= 0:
        yield f"{name} keeps only {kept_bytes:,} bytes in each partition: {fix} retention.bytes={_UNLIMITED}`"


def replication_risks(name: str, settings: Mapping[str, str], replicas: int, brokers: int) -> Iterator[str]:
    """List the ways in which a topic could lose data with a broker. None of them stops a worker."""
    wanted = min(REPLICAS, brokers)
    if replicas < wanted:  # As in a topic that was created while a broker was down.
        yield f"one broker's failure may stop {name} or lose its records: give it {wanted} replicas"
    elif replicas >= REPLICAS and int(settings.get("min.insync.replicas", IN_SYNC_REPLICAS)) < IN_SYNC_REPLICAS:
        yield (
            f"{name} confirms a write that only one broker has, and may lose it: run "
            f"`{_ALTER.format(name)} min.insync.replicas={IN_SYNC_REPLICAS}`"
        )
