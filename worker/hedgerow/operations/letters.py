"""Dead letters: reading them, and sending mended ones back with the stamps that they first had."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from hedgerow.adapters.codecs import codec_for
from hedgerow.adapters.kafka.view import KafkaView, OffsetRange
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import Envelope
from hedgerow.events.progress import INDICES, only, read_indices
from hedgerow.events.types import Advice, Curve, Outcome, RejectedError
from hedgerow.ports import Message, Topic

Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Stamp = Annotated[int, Meta(ge=0, lt=2**62)]  # The engine adds to it, and stores the sum in 64 bits.
Indices = Annotated[str, Meta(pattern=INDICES)]

_NEAR_OFFSETS = 20_000  # Reading through a gap this long is quicker than starting again after it.


class Letter(Struct, omit_defaults=True, kw_only=True):
    """A dead letter as one line of JSON."""

    reason: str = ""
    message: str = ""
    topic: str
    partition: Annotated[int, Meta(ge=0, lt=2**31)]
    offset: Natural
    stamp: Stamp  # When it was rejected, until `with_first_stamps` has looked the event up.
    value: str | dict[str, Any] | None = None  # The event's text. A mended one may be the object itself.
    value_base64: bytes | None = None  # In place of `value`, where that is not UTF-8.
    truncated: bool = False
    left_out: Indices | None = None  # Of a curve whose other entries were used, until `without_used_entries`.

    @property
    def event(self) -> bytes:
        if isinstance(self.value, dict):
            return msgspec.json.encode(self.value)
        return self.value.encode() if self.value is not None else self.value_base64 or b""


def read_letters(kafka: KafkaView, ranges: Mapping[int, OffsetRange] | None = None) -> Iterator[Letter]:
    """All of them, unless `ranges` says which."""
    if Topic.DEAD_LETTERS not in kafka.counts:
        raise HedgerowError(f"there is no topic {kafka.names[Topic.DEAD_LETTERS]}: check --name")
    messages = kafka.read(Topic.DEAD_LETTERS, kafka.ranges(Topic.DEAD_LETTERS) if ranges is None else ranges)
    return filter(None, map(_letter, messages))


def with_first_stamps(kafka: KafkaView, letters: Iterable[Letter], reason: str | None) -> list[Letter]:
    """The newest letter of each event, if it has the reason, stamped as the event was in its input topic.

    Where retention has removed the event, its first rejection stands in, which is no earlier.
    """
    fates = defaultdict[tuple[str, int, int], list[Letter]](list)
    for letter in sorted(letters, key=lambda letter: letter.stamp):
        fates[letter.topic, letter.partition, letter.offset].append(letter)
    wanted = {origin: each for origin, each in fates.items() if reason in (None, each[-1].reason)}
    for each in wanted.values():
        each[-1].stamp = each[0].stamp
    for topic in (Topic.ADVICE, Topic.OUTCOMES):
        name = kafka.names[topic]
        for partition, held in kafka.ranges(topic).items():
            offsets = sorted(origin[2] for origin in wanted if origin[:2] == (name, partition))
            for run in _runs(offset for offset in offsets if held.first <= offset < held.end):
                for message in kafka.read(topic, {partition: run}):
                    found = wanted.get((name, partition, message.offset()))
                    if found and _is_event_of(found[0], message):
                        found[-1].stamp = max(message.timestamp()[1], 0)
    return sorted((each[-1] for each in wanted.values()), key=lambda letter: (letter.stamp, letter.offset))


def without_used_entries(config: Config, codec: Codec, letter: Letter) -> Letter:
    """Cut a curve down to what was left out. Sent again, its other entries could undo later advice."""
    if letter.left_out is not None:
        with suppress(RejectedError):  # It is Avro, and the configuration names no registry.
            event = _event_of(config, codec, letter)
            if isinstance(event, Curve):
                rest = only(event, read_indices(letter.left_out, len(event.targets)))
                return replace(letter, value=msgspec.json.encode(rest).decode(), value_base64=None, left_out=None)
    return letter


def parse_letters(config: Config, lines: Iterable[str]) -> list[Letter]:
    """Every line is checked before any is sent."""
    letters, inputs = [], (config.topics.advice, config.topics.outcomes)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            letters.append(letter := msgspec.json.decode(line, type=Letter))
        except (ValueError, RecursionError) as error:
            raise HedgerowError(f"line {number} is not a line of `hedgerow dead-letters --json`: {error}") from None
        if letter.topic == config.topics.inbox:
            raise HedgerowError(f"line {number} was replayed history or a command: remove it, and run that again")
        if letter.left_out is not None:
            raise HedgerowError(f"line {number} holds entries that were used: list it with the workers' [registry]")
        if letter.topic not in inputs:
            raise HedgerowError(f"line {number} is from {letter.topic!r}, which {config.name} does not read")
    return letters


def enveloped(config: Config, letters: Iterable[Letter]) -> Iterator[tuple[str, Envelope, bytes]]:
    """For the inbox, as if forwarded from where they first arrived, so that one that fails is a dead letter again."""
    codec, advice = codec_for(config), config.topics.advice
    for letter in sorted(letters, key=lambda letter: (letter.stamp, letter.topic != advice, letter.offset)):
        is_advice, stream = letter.topic == advice, ""  # Any partition can reject one that cannot be read.
        with suppress(RejectedError):
            stream = _event_of(config, codec, letter).stream
        envelope = Envelope("advice" if is_advice else "outcome", letter.stamp, letter.partition, letter.offset)
        yield stream, envelope, letter.event


def _event_of(config: Config, codec: Codec, letter: Letter) -> Advice | Outcome | Curve:
    return codec.advice(letter.event) if letter.topic == config.topics.advice else codec.outcome(letter.event)


def _letter(message: Message) -> Letter | None:
    """None for a record that no worker wrote."""
    headers = {name: (text or b"").decode(errors="replace") for name, text in message.headers() or ()}
    fields = {name: headers.get(name) for name in ("reason", "message", "topic", "partition", "offset", "left_out")}
    try:
        letter = msgspec.convert({**fields, "stamp": message.timestamp()[1]}, Letter, strict=False)
    except msgspec.ValidationError:
        return None
    letter.truncated = "truncated" in headers
    try:
        letter.value = (message.value() or b"").decode()
    except UnicodeDecodeError:
        letter.value_base64 = message.value()
    return letter


def _runs(offsets: Iterable[int]) -> list[OffsetRange]:
    runs: list[OffsetRange] = []
    for offset in offsets:
        first = runs.pop().first if runs and offset < runs[-1].end + _NEAR_OFFSETS else offset
        runs.append(OffsetRange(first, offset + 1))
    return runs


def _is_event_of(letter: Letter, message: Message) -> bool:
    """A topic that was created anew has other events at the same offsets."""
    value = message.value() or b""
    return value.startswith(letter.event) if letter.truncated else value == letter.event
