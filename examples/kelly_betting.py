"""Kelly betting: how much to stake on one horse, and how to bet on the advice of several tipsters.

python examples/kelly_betting.py kelly.png
"""

from pathlib import Path

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hedgerow import Combiner, kelly_stake

Floats = NDArray[np.float64]  # Wealth is kept as its logarithm to base 10, since it grows exponentially.

P, B = 1 / 2, 3  # The horse wins half its races, and pays three times the stake.
STAKES = (0.1, kelly_stake(P, B), 0.5, 0.75, 1.0)

HORSES = ("Ash", "Birch", "Cedar")
CHANCES = (0.5, 0.3, 0.2)
ODDS = (3.0, 3.0, 3.0)
TIPSTERS = {
    "sharp": (0.48, 0.32, 0.2),
    "timid": (0.38, 0.32, 0.3),
    "reckless": (0.8, 0.15, 0.05),
    "contrary": (0.25, 0.3, 0.45),
}


def wealth_at_stake(stake: float, wins: NDArray[np.bool_]) -> Floats:
    """From wealth 1, after each race (the last axis). Ruin is -inf."""
    with np.errstate(divide="ignore"):
        return np.log10(1 - stake + stake * B * wins).cumsum(axis=-1)


def wealth_from_tips(winners: NDArray[np.int64]) -> dict[str, Floats]:
    """Of bettors who spread all they have over the horses, in proportion to a tipster's or the mixture's chances."""
    combiner, mixed = Combiner("bayes", loss="log"), []
    tips = {name: dict(zip(HORSES, chances, strict=True)) for name, chances in TIPSTERS.items()}
    for race, winner in enumerate(winners):
        prediction = combiner.advise(race, tips)
        assert prediction is not None and isinstance(prediction.value, dict)
        mixed.append(prediction.value[HORSES[winner]])
        combiner.observe(race, HORSES[winner])
    on_winner = {name: np.take(chances, winners) for name, chances in TIPSTERS.items()} | {"mixture": np.array(mixed)}
    return {name: np.log10(shares * np.take(ODDS, winners)).cumsum() for name, shares in on_winner.items()}


def _plot_stakes(axes: Axes, medians: dict[float, Floats], bettors: int) -> None:
    floor = -1.2 * max(medians[kelly_stake(P, B)].max(), 1)  # Ruin is drawn as a fall off the chart.
    for stake, wealth in medians.items():
        is_kelly = stake == kelly_stake(P, B)
        label = f"{stake:.0%} (Kelly)" if is_kelly else "everything" if stake == 1 else f"{stake:.0%}"
        axes.plot(np.r_[0, wealth.clip(min=2 * floor)], label=label, linewidth=2.5 if is_kelly else 1.2)
    axes.set(title=f"One horse (p = {P}, b = {B}): median of {bettors:,} bettors", ylim=(floor, -floor))
    axes.legend(title="Stake", loc="lower right")


def _plot_tips(axes: Axes, wealths: dict[str, Floats]) -> None:
    for name, wealth in wealths.items():
        style = {"color": "black", "linestyle": "--"} if name == "mixture" else {}
        axes.plot(np.r_[0, wealth], label=name, **style)  # type: ignore[arg-type]
    axes.set(title="Three horses: tipsters and their Bayes mixture")
    axes.legend(title="Following", loc="lower left")


@click.command()
@click.argument("picture", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--races", default=300, show_default=True, type=click.IntRange(1, 10_000))
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
def main(picture: Path, races: int, seed: int) -> None:
    """Simulate the races, and draw wealth in PICTURE, a PNG, SVG or PDF file."""
    random = np.random.default_rng(seed)
    wins = random.random((1001, races)) < P
    medians = {stake: np.median(wealth_at_stake(stake, wins), axis=0) for stake in STAKES}
    wealths = wealth_from_tips(random.choice(len(HORSES), races, p=CHANCES))

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    _plot_stakes(left, medians, len(wins))
    _plot_tips(right, wealths)
    for axes in (left, right):
        axes.set(xlabel="Races", ylabel="Wealth, from 1")
        axes.locator_params(integer=True)
        axes.yaxis.set_major_formatter(lambda exponent, _: f"$10^{{{exponent:g}}}$")
        axes.grid(alpha=0.3)
    try:
        figure.savefig(picture)
    except (OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None

    for stake, wealth in medians.items():
        click.echo(f"Staking {stake:>4.0%} leaves a median wealth of {_spell(wealth[-1])}")
    best = max(TIPSTERS, key=lambda name: wealths[name][-1])
    share = 10 ** (wealths["mixture"][-1] - wealths[best][-1])
    click.echo(f"The best tipster, {best}, ends with {_spell(wealths[best][-1])}")
    click.echo(f"The mixture ends with {share:.4f} of that; 1/K is {1 / len(TIPSTERS):.4f}")


def _spell(exponent: float) -> str:
    return f"10^{exponent:.1f}" if np.isfinite(exponent) else "0"


if __name__ == "__main__":
    main()
