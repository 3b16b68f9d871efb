from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.accuracy import calibration, scores
from benchmarks.accuracy.histories import Folder, geometric_mean
from benchmarks.accuracy.troubles import Troubles

SCORES = ("points", "troubles", "glitches", "quantiles", "classes", "intervals", "thresholds", "refresh", "revisions")
CALIBRATIONS = {
    each.__name__: each for each in (calibration.hours, calibration.bids, calibration.ensembles, calibration.leads)
}


def show(table: pd.DataFrame) -> None:
    if table.empty:
        raise click.ClickException("the folder has no history that this score needs")
    if len(table) > 1 and not (table <= 0).any(axis=None):
        summary = {"geometric mean": table.apply(geometric_mean), "largest": table.max(skipna=False)}
        table = pd.concat([table, pd.DataFrame(summary).T])
    click.echo(table.to_string(float_format="{:.5f}".format))


def show_troubles(troubles: Troubles) -> None:
    short = 0
    for name, figure, most in troubles:
        is_met = figure <= most
        short += not is_met
        click.echo(f"{name:58}{figure:10.3f}  at most {most:<5}{'' if is_met else 'SHORT'}")
    if short:
        raise click.ClickException(f"{short} fall short")


@click.command()
@click.argument("score", type=click.Choice([*SCORES, *CALIBRATIONS]))
@click.argument("path", metavar="FOLDER", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="Score this file, named without its suffix. Repeatable.")
@click.option("--seed", default=0, help="Of the troubles and the glitches.")
@click.option("--against", type=click.Path(exists=True, path_type=Path), help="Quantiles to compare with.")
@click.option("--issued", default=0, metavar="DAYS", help="Forecasts saw the releases up to so long past their cutoff.")
def main(score: str, path: Path, only: tuple[str, ...], seed: int, against: Path | None, issued: int) -> None:
    """Score the default rule on the history files in FOLDER."""
    folder = Folder(path, only)
    random = np.random.default_rng(seed)
    match score:
        case "troubles":
            show_troubles(Troubles(folder, random))
        case "glitches":
            show(scores.glitches(folder, random))
        case "quantiles":
            show(scores.quantiles(folder, against))
        case "classes":
            show(scores.classes(folder))
        case "intervals":
            show(scores.intervals(folder))
        case "thresholds":
            show(scores.thresholds(folder))
        case "refresh":
            show(scores.refresh(folder))
        case "revisions":
            show(scores.revisions(folder, issued))
        case _ if score in CALIBRATIONS:
            show(CALIBRATIONS[score](folder))
        case _:
            show(scores.points(folder))


if __name__ == "__main__":
    main()
