"""`make simulate`: many seeds, or one with its story."""

import time
from collections import Counter

import click

from tests.simulation.run import miniature, simulate
from tests.simulation.scheduler import START_MS


@click.command()
@click.option("--seeds", default=10_000, show_default=True, help="How many to run.")
@click.option("--first", default=0, show_default=True, help="The seed to start from.")
@click.option("--seed", type=int, help="Replay this one, and print what happens in it.")
def main(seeds, first, seed):
    """Run the worker under seeded faults."""
    with miniature():
        if seed is not None:
            simulate(seed, lambda time_ms, *what: print(f"{time_ms - START_MS:6} ms", *what))
        else:
            raise SystemExit(_run_all(range(first, first + seeds)))


def _run_all(seeds):
    started, seen, failed = time.monotonic(), Counter(), 0
    for done, seed in enumerate(seeds, 1):
        try:
            seen += simulate(seed).seen
        except Exception as error:
            failed += 1
            print(f"{error!r}\n  replay: make simulate ARGS='--seed {seed}'", flush=True)
        if done % 500 == 0 or done == len(seeds):
            print(f"{done} seeds, {failed} failed, {time.monotonic() - started:.0f} s", flush=True)
    print(", ".join(f"{what}: {times}" for what, times in sorted(seen.items())))
    return 1 if failed else 0


main()
