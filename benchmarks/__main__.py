import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks import backtest, costs, peers, race
from benchmarks.track import CONTENDERS, Track
from benchmarks.workloads import RACED, Workload
from deploy.stack import Kafka, Redis
from hedgerow.engine.plans import Plans

NewTrack = Callable[[], Track]


def show(measure: str, figure: float, detail: str = "") -> None:
    click.echo(f"{measure:72}{figure:12,.{0 if figure >= 1000 else 2}f}  {detail}")


def listing(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure:,.0f}" for name, figure in figures.items())


def throughput(new_track: NewTrack) -> None:
    ratios = []
    for name, load in RACED.items():
        with new_track() as track:
            track.preload(load.events())
            rates = {contender: race.events_per_s(track, contender, load)[0] for contender in CONTENDERS}
        ratios.append(rates["hedgerow"] / rates["kafka_streams"])
        show(f"Events a second over Kafka Streams', {name}", ratios[-1], listing(rates))
    show("Events a second over Kafka Streams', geometric mean", statistics.geometric_mean(ratios))


def latency(new_track: NewTrack) -> None:
    p99 = {}
    for contender in CONTENDERS:
        with new_track() as track:
            p99[contender] = race.p99_ms(track, contender)
    show("p99 latency over Kafka Streams'", p99["hedgerow"] / p99["kafka_streams"], f"{listing(p99)} ms")


def scale(new_track: NewTrack) -> None:
    for name in ("fleet", "bundled"):
        small, large, results = RACED[name], RACED[name].scaled(10), []
        for load in (small, large):
            with new_track() as track:
                track.preload(load.events())
                results.append((*race.events_per_s(track, "hedgerow", load), costs.restore_s(track, load.streams)))
        (few_rate, few_kb, _), (rate, kb, restore_s) = results
        round_s = large.streams * large.events_per_round / rate
        show(f"Rate at 100,000 streams over the rate at 10,000, {name}", rate / few_rate, f"{rate:,.0f} events/s")
        show(f"KB of peak memory for each further stream, {name}", (kb - few_kb) / (large.streams - small.streams))
        show(f"Restoring 100,000 streams over serving them a round, {name}", restore_s / round_s, f"{restore_s:.1f} s")


def growth(new_track: NewTrack) -> None:
    def cpu_s(load: Workload, warm_up_ticks: int) -> float:
        with new_track() as track:
            return costs.cost(track, load, warm_up_ticks).cpu_s_per_million

    one, many = (cpu_s(Workload(100, 7000, lag_ticks=lag), 2100) for lag in (0, 999))
    show("Cost of an event with 1,000 open rounds over its cost with one", many / one)
    young, old = (cpu_s(Workload(1, settled + 200_000), settled) for settled in (1, 1_000_000))
    show("Cost of an event after a million settled rounds over its cost after one", old / young)
    ten, thousand = (cpu_s(Workload(20, 40_000 // n, experts=n, experts_per_event=1), 2) * (n + 1) for n in (10, 1000))
    show("Cost of a round of 1,000 experts over 100 times its cost with ten", thousand / (100 * ten))


def resources(new_track: NewTrack) -> None:
    for workers in (1, 2):
        with new_track() as track:
            cost = costs.cost(track, RACED["fleet"], 2, workers)
            show(f"CPU seconds for a million events of fleet, {workers} worker(s)", cost.cpu_s_per_million)
            if workers == 1:
                show("An idle worker's CPU, in percent of a core", 100 * costs.idle_share_of_a_core(track))
    peaks = []
    for ticks in (3000, 12_000):
        with new_track() as track:
            peaks.append(costs.cost(track, Workload(100, ticks), 200).peak_kb)
    show("Peak memory under a backlog four times as long", peaks[1] / peaks[0], f"{peaks[1] / 1024:.0f} MB")


def history(_: NewTrack) -> None:
    rates = backtest.rounds_per_s()
    show("Backtest's rounds a second over river's", rates["hedgerow"] / rates["river"], listing(rates))


SECTIONS = {section.__name__: section for section in (throughput, latency, scale, growth, resources, history)}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
def main(sections: tuple[str, ...]) -> None:
    """Measure the SECTIONS, or all of them, on a Kafka and a Redis of their own."""
    Plans().warm_up()
    for peer in ("kafka_streams", "quix", "river"):
        peers.command(peer)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hedgerow-bench-")))
        kafka, redis = cleanup.enter_context(Kafka(folder / "kafka")), cleanup.enter_context(Redis(folder / "redis"))
        for name in sections or SECTIONS:
            SECTIONS[name](partial(Track, kafka.address, redis.url))


main()
