import logging
import math
import statistics
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import click
import structlog

from benchmarks import backtest, costs, frames, past, peers, race
from benchmarks.memory import stream_kb
from benchmarks.track import CONTENDERS, Track
from benchmarks.ways_in import WAYS, Ways
from benchmarks.workloads import RACED, Daily, Workload
from deploy.stack import Kafka, Redis
from deploy.stack.kafka import QUICK_GROUPS
from hedgerow.config import load_config

REPEATS = 3  # Of each way in. The quickest counts, so that the first may pay for imports.


class Bench(ExitStack):
    """What the sections share: the options, a Kafka and a Redis that start on first use, and the races run so far."""

    def __init__(self, contenders: Iterable[str], workloads: Iterable[str], ways: Iterable[str], size: float) -> None:
        super().__init__()
        self.contenders = list(contenders)
        self.workloads = {name: RACED[name].shrunk(size) for name in workloads}
        self.ways = list(ways)
        self.size = size
        self.results: dict[tuple[Workload, str], race.Result] = {}
        self._costs: dict[tuple[Workload, str], costs.Cost] = {}

    def sized(self, count: int) -> int:
        return math.ceil(count * self.size)

    def new_track(self) -> Track:
        return Track(*self._addresses)

    def race_on(self, track: Track, load: Workload, contenders: Iterable[str]) -> dict[str, float]:
        """Events a second, by contender."""
        track.preload(load)
        rates = {}
        for contender in contenders:
            self.results[load, contender] = race.through_backlog(track, contender, load)
            rates[contender] = self.results[load, contender].events_per_s
        return rates

    def hedgerow_on(self, load: Workload) -> race.Result:
        """An earlier section's result, if there is one."""
        if (load, "hedgerow") not in self.results:
            with self.new_track() as track:
                self.race_on(track, load, ["hedgerow"])
        return self.results[load, "hedgerow"]

    def daily_cost(self, in_curves: bool, corrected: bool = False, policy: str = "") -> costs.Cost:
        """Once every stream has settled more targets than it keeps. Sections share the results."""
        load = Daily(self.sized(500), 25, in_curves=in_curves, corrected=corrected)
        if (load, policy) not in self._costs:
            with self.new_track() as track:
                self._costs[load, policy] = costs.cost(track, load, 5, policy)
        return self._costs[load, policy]

    @cached_property
    def _addresses(self) -> tuple[str, str]:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hedgerow-bench-")))
        kafka = self.enter_context(Kafka(folder / "kafka", properties=QUICK_GROUPS))
        redis = self.enter_context(Redis(folder / "redis"))
        return kafka.address, redis.url


def show(measure: str, figure: float, detail: str = "") -> None:
    """A figure that is not a number needs a contender that was left out."""
    shown = "" if math.isnan(figure) else f"{figure:,.{0 if figure >= 1000 else 2}f}"
    click.echo(f"{measure:72}{shown:>12}  {detail}")


def compare(measure: str, figures: dict[str, float], unit: str) -> float:
    ratio = figures.get("hedgerow", math.nan) / figures.get("kafka_streams", math.nan)
    listing = ", ".join(f"{name} {figure:,.0f}" for name, figure in figures.items())
    show(measure, ratio, f"{listing} {unit}")
    return ratio


def throughput(bench: Bench) -> None:
    ratios = []
    for name, load in bench.workloads.items():
        with bench.new_track() as track:
            rates = bench.race_on(track, load, bench.contenders)
        ratios.append(compare(f"Rate over Kafka Streams', {name}", rates, "events/s"))
    show("Rate over Kafka Streams', geometric mean", math.exp(statistics.fmean(map(math.log, ratios))))


def latency(bench: Bench) -> None:
    p99 = {}
    for contender in bench.contenders:
        with bench.new_track() as track:
            p99[contender] = race.p99_ms(track, contender)
    compare("p99 latency over Kafka Streams'", p99, "ms")


def scale(bench: Bench) -> None:
    small = RACED["mixed"].shrunk(bench.size)
    large = small.scaled(10)
    contenders = ["kafka_streams", "hedgerow"] if "kafka_streams" in bench.contenders else ["hedgerow"]
    with bench.new_track() as track:
        rates = bench.race_on(track, large, contenders)
        restore_s = costs.restore_s(track, large.streams)
    at = f"{large.streams:,} streams"
    round_s = large.streams * large.events_per_round / rates["hedgerow"]
    compare(f"Rate over Kafka Streams', mixed with {at}", rates, "events/s")
    show(f"Rate at {at} over the rate at a tenth as many", rates["hedgerow"] / bench.hedgerow_on(small).events_per_s)
    show(f"Restoring {at} over serving them a round", restore_s / round_s, f"{restore_s:.1f} s")


def memory(bench: Bench) -> None:
    for kept, keep in ((200, 200), (1000, None)):
        for rounds in (kept + 300, 4500):
            each_kb = stream_kb(bench.sized(300), keep, rounds)
            show(f"KB for a stream of ten experts with {kept:,} kept rounds, after {rounds:,}", each_kb)


def ways(bench: Bench) -> None:
    for numbers, streams in ((12, 1000), (120, 200)):
        inputs = Ways(numbers, bench.sized(streams), 30, bench.new_track)
        microseconds = {}
        for way in ("plain", *bench.ways):
            cpu_s = min(getattr(inputs, way)() for _ in range(REPEATS))
            microseconds[way] = 1e6 * cpu_s / len(inputs.examples)
            ratio = microseconds[way] / microseconds["plain"]
            show(f"CPU over a plain round's, {numbers} numbers, {way}", ratio, f"{microseconds[way]:.1f} µs a round")


def curves(bench: Bench) -> None:
    alone = bench.daily_cost(in_curves=False).round_us
    in_a_curve = bench.daily_cost(in_curves=True).round_us
    show("CPU of a round in a curve over one sent alone", in_a_curve / alone, f"{in_a_curve:.1f} and {alone:.1f} µs")
    if in_a_curve >= alone:
        raise SystemExit("a round in a curve must cost less than one sent alone")


def corrections(bench: Bench) -> None:
    for way, in_curves in (("alone", False), ("in curves", True)):
        plain = bench.daily_cost(in_curves).round_us
        extra = bench.daily_cost(in_curves, corrected=True).round_us - plain
        show(f"CPU of correcting a day over serving it, {way}", extra / plain, f"{extra:.1f} µs a reading")


def keep(bench: Bench) -> None:
    kept = bench.daily_cost(in_curves=False)
    bare = bench.daily_cost(in_curves=False, policy="keep = 0")
    times = f"{kept.round_us:.1f} and {bare.round_us:.1f} µs a round"
    peaks = f"{kept.peak_kb // 1024} and {bare.peak_kb // 1024} MB"
    show("CPU under the default `keep` over `keep = 0`", kept.round_us / bare.round_us, times)
    show("Peak memory under the default `keep` over `keep = 0`", kept.peak_kb / bare.peak_kb, peaks)


def history(bench: Bench) -> None:
    rounds = bench.sized(1_000_000)
    ours = backtest.of_hedgerow(rounds)
    river = backtest.river_rounds_per_s(rounds)
    rates = f"hedgerow {ours.rounds_per_s:,.0f}, river {river:,.0f} rounds/s"
    show("A backtest's rate over river's", ours.rounds_per_s / river, rates)
    show("A backtest's peak memory over its file's size", ours.peak_over_file)


def calls(bench: Bench) -> None:
    for streams, hours in ((bench.sized(100), 1000), (bench.sized(2000), 48)):
        plain_s = frames.plain_backtest_s(streams, hours)
        shape = f"{streams:,} streams of {hours:,} hours"
        show(f"Microseconds of CPU for a round of a plain backtest, {shape}", 1e6 * plain_s / (streams * hours))
        with tempfile.TemporaryDirectory() as scratch:
            for job in (frames.backtests, frames.daily_job):
                for name, cpu_s in job(streams, hours, Path(scratch)):
                    show(f"CPU over that backtest's, {name}", cpu_s / plain_s, f"{1000 * cpu_s:,.0f} ms")
    many = bench.sized(20_000)
    alone_s, among_s = map(frames.smallest_update_s, (1, many))
    show("Milliseconds of CPU for `update` with one row", 1000 * alone_s)
    show(f"The same among {many:,} streams, over that", among_s / alone_s)
    (_, python_s), *commands = frames.start_ups()
    for name, cpu_s in commands:
        show(f"CPU over Python's start-up, {name}", cpu_s / python_s, f"{1000 * cpu_s:,.0f} ms")


def reading(bench: Bench) -> None:
    with bench.new_track() as track:
        rounds, size = past.fill_topic(load_config(kafka=track.kafka, name=track.name), bench.sized(1000), 8760)
        show("Bytes of the history topic for a round", size / rounds, f"{rounds:,} rounds")
        for command in ("history", "report"):
            cost = past.read(track.options, command, rounds)
            show(f"Microseconds of CPU for a round, `hedgerow {command}`", 1e6 * cost.cpu_s / rounds)
            show(f"MB of peak memory, `hedgerow {command}`", cost.peak_kb / 1024)


def growth(bench: Bench) -> None:
    def cpu_s(load: Workload, warm_up_ticks: int) -> float:
        with bench.new_track() as track:
            return costs.cost(track, load.shrunk(bench.size), warm_up_ticks).cpu_s_per_million

    one, many = (cpu_s(Workload(100, 7000, lag_ticks=lag), 2100) for lag in (0, 999))
    show("Cost of an event with 1,000 open rounds over its cost with one", many / one)
    age = bench.sized(1_000_000)
    young, old = (cpu_s(Workload(1, settled + bench.sized(200_000)), settled) for settled in (1, age))
    show(f"Cost of an event after {age:,} settled rounds over its cost after one", old / young)
    ten, thousand = (cpu_s(Workload(20, 40_000 // n, experts=n, experts_per_event=1), 2) * (n + 1) for n in (10, 1000))
    show("Cost of a round of 1,000 experts over 100 times its cost with ten", thousand / (100 * ten))


def resources(bench: Bench) -> None:
    with bench.new_track() as track:
        cost = costs.cost(track, RACED["fleet"].shrunk(bench.size), 2)
        show("CPU seconds for a million events of fleet", cost.cpu_s_per_million)
        show("An idle worker's CPU, in percent of a core", 100 * costs.idle_share_of_a_core(track))
    peaks = []
    for ticks in (3000, 12_000):
        with bench.new_track() as track:
            peaks.append(costs.cost(track, Workload(bench.sized(100), ticks), 200).peak_kb)
    show("Peak memory under a backlog four times as long", peaks[1] / peaks[0], f"{peaks[1] / 1024:.0f} MB")


SECTIONS = {
    each.__name__: each
    for each in (
        throughput,
        latency,
        scale,
        memory,
        ways,
        curves,
        corrections,
        keep,
        history,
        calls,
        reading,
        growth,
        resources,
    )
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--contender", "-c", multiple=True, type=click.Choice(CONTENDERS), default=CONTENDERS)
@click.option("--workload", "-w", multiple=True, type=click.Choice(list(RACED)), default=list(RACED))
@click.option("--way", multiple=True, type=click.Choice(WAYS), default=WAYS)
@click.option("--size", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the inputs' size.")
def main(
    sections: tuple[str, ...], contender: tuple[str, ...], workload: tuple[str, ...], way: tuple[str, ...], size: float
) -> None:
    """Measure the SECTIONS, or all of them. Repeat an option to choose several. By default all are chosen."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))  # Of embedded workers.
    chosen = sections or SECTIONS
    if {"throughput", "latency", "scale"} & set(chosen):
        for peer in set(contender) - {"hedgerow"}:
            peers.command(peer)  # Installs it now, and not while its time runs.
    with Bench(contender, workload, way, size) as bench:
        for name in chosen:
            SECTIONS[name](bench)


main()
