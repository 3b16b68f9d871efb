"""What a deployment's topics must be like. A worker stops at the first fault, and `doctor` lists them all."""

from collections.abc import Iterator, Mapping

from hedgerow.adapters.kafka.clients import LARGEST_RECORD_BYTES, LEAST_RECORD_BYTES
from hedgerow.ports import INPUTS, WRITTEN, Topic

DEFAULT_PARTITIONS = 12
REPLICAS = 3
PAIRED = (*INPUTS, Topic.CHANGELOG)
_UNCOMPACTED = (*INPUTS, Topic.DEAD_LETTERS)
_STAMPED = (Topic.ADVICE, Topic.OUTCOMES)  # The inbox keeps its stamps in a header.


def new_settings(topic: Topic) -> dict[str, str]:
    """All that matters is spelled out, since a broker's defaults may be anything."""
    settings = {}
    if topic in _UNCOMPACTED:
        settings["cleanup.policy"] = "delete"
    if topic in _STAMPED:
        settings["message.timestamp.type"] = "CreateTime"
    if topic in WRITTEN:
        settings["max.message.bytes"] = str(LARGEST_RECORD_BYTES)
    if topic is Topic.CHANGELOG:
        settings["cleanup.policy"] = "compact"
        settings["segment.bytes"] = str(64 * 2**20)  # The active segment is never compacted, and is 1 GiB by default.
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
    alter = f"kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {name} --add-config"
    cleanup = settings["cleanup.policy"]
    if topic is Topic.CHANGELOG and cleanup != "compact":
        yield (
            f"retention would delete state from {name}. If [topics] names the wrong changelog, mend that. Else run "
            f"`{alter} cleanup.policy=compact`"
        )
    if topic in _UNCOMPACTED and "compact" in cleanup:
        yield f"compaction would drop unread events from {name}: run `{alter} cleanup.policy=delete`"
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
