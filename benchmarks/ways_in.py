"""The processor time of each way in which a round can reach Hedgerow, on rounds that hold equally many numbers.

Events go through the real worker on the in-memory adapters. Only `Client` and `replay` need Kafka.
"""

import csv
import gc
import io
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import fastavro
import msgspec
from confluent_kafka import murmur2
from confluent_kafka.schema_registry import Schema

import hedgerow
from benchmarks.track import PARTITIONS, Track
from hedgerow.cli.main import main
from hedgerow.engine.policy import Policy
from hedgerow.events.avro import Avro
from hedgerow.events.codec import Codec
from hedgerow.ports import Output, Topic
from hedgerow.service.embedded import Embedded

SCHEMAS = Path(__file__).resolve().parents[1] / "schemas"
AVRO_FILES = {Topic.ADVICE: "advice.avsc", Topic.OUTCOMES: "outcome.avsc"}  # A schema's id is its topic's number.
LEVELS = (0.1, 0.5, 0.9)
CLASSES = ("low", "middle", "high")
SHORT_STREAM_ROUNDS = 10

Encoder = Callable[[Topic, dict[str, Any]], bytes]


@dataclass(frozen=True)
class Example:
    """One round: its advice and its outcome."""

    stream: str
    target: str
    forecasts: dict[str, Any]
    outcome: float | str


class Stopwatch:
    """This process's time in a `with`, all threads included. As in `timeit`, the garbage collector is off."""

    cpu_s = 0.0

    def __enter__(self) -> "Stopwatch":
        gc.collect()
        gc.disable()
        self._started = time.process_time()
        return self

    def __exit__(self, *_: object) -> None:
        self.cpu_s = time.process_time() - self._started
        gc.enable()


class Ways:
    """Each of the methods in `WAYS` returns the seconds that its way spent on all the rounds."""

    def __init__(self, numbers: int, streams: int, ticks: int, new_track: Callable[[], Track]) -> None:
        self._numbers = numbers
        self._streams = streams
        self._ticks = ticks
        self._new_track = new_track

    @cached_property
    def examples(self) -> list[Example]:
        """Tick by tick, a round of each stream."""
        rng = random.Random(0)
        examples = []
        for tick in range(self._ticks):
            target = datetime.fromtimestamp(1_600_000_000 + 3600 * tick, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            for s in range(self._streams):
                truth = round(rng.uniform(500, 1500), 2)
                errors = ((1 + k % 10) * rng.uniform(-17, 17) for k in range(self._numbers))
                forecasts = {f"model-{k}": round(truth + error, 2) for k, error in enumerate(errors)}
                examples.append(Example(f"meter/{s}", target, forecasts, truth))
        return examples

    def plain(self) -> float:
        return _serve(self.examples)

    def framed_json(self) -> float:
        return _serve(self.examples, encode=lambda topic, event: _frame(topic) + _json(topic, event))

    def avro(self) -> float:
        codec = Codec(Avro(_SchemaFiles(), "predictions", writes_predictions=False))
        return _serve(self.examples, encode=_avro_encoder(), codec=codec)

    def forwarded(self) -> float:
        return _serve(self.examples, away=True)

    def exclude(self) -> float:
        return _serve(self.examples, Policy(exclude=("model-1",)))

    def own_experts(self) -> float:
        """No two streams have an expert in common."""
        return _serve(list(map(_with_own_experts, self.examples)))

    def quantiles(self) -> float:
        return _serve(list(map(_as_quantiles, self.examples)), Policy(loss="pinball", quantiles=LEVELS))

    def classes(self) -> float:
        return _serve(list(map(_as_classes, self.examples)), Policy(loss="log"))

    def intervals(self) -> float:
        return _serve(self.examples, Policy(intervals=(0.8, 0.95)))

    def combiner(self) -> float:
        combiner = hedgerow.Combiner()
        examples = self.examples
        with Stopwatch() as watch:
            for each in examples:
                combiner.advise(each.target, each.forecasts, stream=each.stream)
                combiner.observe(each.target, each.outcome, stream=each.stream)
        _check_scored(combiner.reports(), examples)
        return watch.cpu_s

    def client(self) -> float:
        """Sending only, in one batch."""
        ticks = _by_tick(self.examples)
        with self._new_track() as track:
            client = hedgerow.Client(track.kafka, name=track.name)
            with Stopwatch() as watch, client.batch():
                for tick in ticks:
                    for each in tick:
                        client.advise(each.stream, each.target, each.forecasts)
                    for each in tick:
                        client.observe(each.stream, each.target, each.outcome)
        return watch.cpu_s

    def replay_command(self) -> float:
        """Reading the file and sending it, without the command's start-up."""
        return self._replay()[0]

    def replay_worker(self) -> float:
        """The worker's part, on the records that the command wrote."""
        worker = Embedded(partitions=PARTITIONS)
        for stamp, output in self._replayed:
            worker.cluster.produce([output], stamp)
        return _catch_up(worker)

    def backtest_long(self) -> float:
        """All the rounds in one stream, file reading included."""
        return _backtest(self.examples, len(self.examples))

    def backtest_short(self) -> float:
        return _backtest(self.examples, SHORT_STREAM_ROUNDS)

    @cached_property
    def _replayed(self) -> list[tuple[int, Output]]:
        return self._replay()[1]

    def _replay(self) -> tuple[float, list[tuple[int, Output]]]:
        with _history_file(self.examples) as path, self._new_track() as track, track.running() as process:
            process.serving()
            with redirect_stdout(io.StringIO()), Stopwatch() as watch:
                main(["replay", str(path), *track.options], standalone_mode=False)
            records = [
                (each.timestamp()[1], Output(Topic.INBOX, each.partition(), each.key(), each.value(), each.headers()))
                for each in track.read(f"{track.name}.inbox")
            ]
        if len(records) < len(self.examples):
            raise SystemExit(f"replay sent {len(records)} records for {len(self.examples)} rounds")
        return watch.cpu_s, records


WAYS = (
    *("framed_json", "avro", "forwarded", "exclude", "own_experts", "quantiles", "classes", "intervals"),
    *("combiner", "client", "replay_command", "replay_worker", "backtest_long", "backtest_short"),
)


def _with_own_experts(example: Example) -> Example:
    suffix = example.stream.removeprefix("meter")
    return replace(example, forecasts={expert + suffix: value for expert, value in example.forecasts.items()})


def _in_threes(example: Example) -> Iterator[tuple[str, list[float]]]:
    """A third of the experts, each with three of the round's numbers."""
    numbers = list(example.forecasts.values())
    return ((f"model-{start // 3}", numbers[start : start + 3]) for start in range(0, len(numbers), 3))


def _as_quantiles(example: Example) -> Example:
    levels = list(map(str, LEVELS))
    forecasts = {expert: dict(zip(levels, sorted(three), strict=True)) for expert, three in _in_threes(example)}
    return replace(example, forecasts=forecasts)


def _as_classes(example: Example) -> Example:
    forecasts = {
        expert: {name: round(number / sum(three), 3) for name, number in zip(CLASSES, three, strict=True)}
        for expert, three in _in_threes(example)
    }
    return replace(example, forecasts=forecasts, outcome=CLASSES[int(example.outcome) % 3])


def _by_tick(examples: list[Example]) -> list[list[Example]]:
    return [list(tick) for _, tick in groupby(examples, attrgetter("target"))]


def _json(_: Topic, event: dict[str, Any]) -> bytes:
    return msgspec.json.encode(event)


def _frame(topic: Topic) -> bytes:
    return b"\0" + topic.to_bytes(4)


def _avro_encoder() -> Encoder:
    texts = {topic: (SCHEMAS / name).read_text() for topic, name in AVRO_FILES.items()}
    schemas = {topic: fastavro.parse_schema(json.loads(text)) for topic, text in texts.items()}

    def encode(topic: Topic, event: dict[str, Any]) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schemas[topic], event)
        return _frame(topic) + body.getvalue()

    return encode


class _SchemaFiles:
    """In place of a registry, which a worker asks only once for each schema."""

    def schemas(self, schema_id: int) -> list[Schema]:
        return [Schema((SCHEMAS / AVRO_FILES[Topic(schema_id)]).read_text(), "AVRO")]


def _serve(
    examples: list[Example], *policies: Policy, encode: Encoder = _json, codec: Codec | None = None, away: bool = False
) -> float:
    """With `away`, every event lands on a partition that is not its stream's."""
    worker = Embedded(policies, PARTITIONS, codec=codec)

    def record(topic: Topic, example: Example, **fields: Any) -> Output:
        key = example.stream.encode()
        partition = (murmur2(key, PARTITIONS) + away) % PARTITIONS
        return Output(
            topic, partition, key, encode(topic, {"stream": example.stream, "target": example.target} | fields)
        )

    stamp = worker.clock.now_ms() - 60_000
    for tick in _by_tick(examples):
        worker.cluster.produce([record(Topic.ADVICE, each, forecasts=each.forecasts) for each in tick], stamp)
        worker.cluster.produce([record(Topic.OUTCOMES, each, value=each.outcome) for each in tick], stamp + 1)
        stamp += 2
    cpu_s = _catch_up(worker)
    predicted = {(each.stream, each.target) for each in worker.new_predictions()}
    if len(predicted) != len(examples):
        raise SystemExit(f"the worker predicted {len(predicted)} of {len(examples)} rounds")
    return cpu_s


def _catch_up(worker: Embedded) -> float:
    with Stopwatch() as watch:
        worker.catch_up()
    if letters := worker.cluster.read(Topic.DEAD_LETTERS):
        raise SystemExit(f"the worker rejected {len(letters)} events: {letters[0].headers()}")
    return watch.cpu_s


def _backtest(examples: list[Example], stream_rounds: int) -> float:
    regrouped = [
        replace(each, stream=f"meter/{index // stream_rounds}", target=str(index % stream_rounds))
        for index, each in enumerate(examples)
    ]
    with _history_file(regrouped) as path, Stopwatch() as watch:
        learners = hedgerow.backtest(path).learners
    _check_scored(learners, examples)
    return watch.cpu_s


def _check_scored(learners: Iterable[hedgerow.LearnerReport], examples: list[Example]) -> None:
    if (scored := sum(learner.rounds for learner in learners)) != len(examples):
        raise SystemExit(f"{scored} of {len(examples)} rounds were scored")


@contextmanager
def _history_file(examples: list[Example]) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["stream", "target", "outcome", *examples[0].forecasts])
        writer.writerows([each.stream, each.target, each.outcome, *each.forecasts.values()] for each in examples)
        file.flush()
        yield Path(file.name)
