"""Scores on real histories. Each function returns a table with a row for each history."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.histories import (
    Folder,
    backtest,
    experts_of,
    geometric_mean,
    levels_of,
    output_of,
    read,
    relative_rmse,
    round_keys,
)

WARM_UP = 1000  # Rounds.
WINDOW = 500  # Of the errors from which a baseline is made.


def points(folder: Folder) -> pd.DataFrame:
    """The RMSE over the plain average's, over ML-Poly's, and over the best baseline's.

    `baselines.csv` may give a `set`'s `ml_poly` and `best` over the plain average. Otherwise `ml_poly` is backtested.
    """
    file = folder.path / "baselines.csv"
    baselines = pd.read_csv(file, index_col="set") if file.exists() else pd.DataFrame()
    rows = {}
    for name, history in folder.histories("numbers"):
        average = history[experts_of(history)].mean(axis=1)
        ours = relative_rmse(history, backtest(history).prediction, average)
        if name in baselines.index:
            poly, best = baselines.loc[name, ["ml_poly", "best"]]
        else:
            poly = relative_rmse(history, backtest(history, "--rule", "ml_poly").prediction, average)
            best = min(poly, 1.0)
        rows[name] = {"over the average": ours, "over ML-Poly": ours / poly, "over the best": ours / best}
    return _table(rows)


def glitches(folder: Folder, random: np.random.Generator) -> pd.DataFrame:
    """The RMSE with three forecasts or one outcome of each stream made 1,000 times too large, over the clean RMSE."""
    rows: dict[str, dict[str, float]] = {}
    for name, history in folder.long_streams(200):
        clean = backtest(history)
        rows[name] = {}
        for what in ("forecasts", "outcome"):
            dirty = backtest(_with_glitches(history, what, random))
            untouched = dirty.outcome == clean.outcome
            rows[name][what] = relative_rmse(clean[untouched], dirty.prediction[untouched], clean.prediction[untouched])
    return _table(rows)


def quantiles(folder: Folder, against: Path | None) -> pd.DataFrame:
    """The pinball loss over the plain average's, or over that of another file's forecasts. A mean over streams."""
    rows = {}
    for name, history in folder.histories("quantiles"):
        keys = round_keys(history)
        levels = levels_of(history)
        rivals = (read(against) if against else history).dropna(subset="outcome")
        theirs = rivals.groupby(keys, as_index=False)[["outcome", *levels]].mean()
        ours = theirs[keys].merge(backtest(history, "--loss", "pinball"), how="left")
        rows[name] = {"pinball loss ratio": geometric_mean(_pinball(ours, levels) / _pinball(theirs, levels))}
    return _table(rows)


def classes(folder: Folder) -> pd.DataFrame:
    """The most by which the mean log loss exceeds an expert's, on that expert's rounds."""
    rows = {}
    for name, history in folder.histories("classes"):
        ours = backtest(history, "--loss", "log")
        ours = ours[round_keys(history)].assign(ours=_log_loss(ours))
        both = history.assign(theirs=_log_loss(history)).dropna(subset="outcome").merge(ours)
        rows[name] = {"excess log loss": (both.ours - both.theirs).groupby(both.expert).mean(skipna=False).max()}
    return _table(rows)


def intervals(folder: Folder) -> pd.DataFrame:
    """The 90% intervals of long streams. The baseline adds the 5% and 95% points of the last known errors."""
    rows = {}
    for name, history in folder.long_streams():
        rounds = backtest(history, "--set", "intervals=[0.9]").dropna(subset=["outcome", "prediction"])
        rows[name] = pd.DataFrame(_judge_intervals(stream) for _, stream in rounds.groupby("stream")).mean().to_dict()
    return _table(rows)


def thresholds(folder: Folder) -> pd.DataFrame:
    """The first long stream's 95th percentile. The baseline is the share of recent errors that would pass it."""
    rows = {}
    for name, history in folder.long_streams():
        stream = history[history.stream == history.stream[0]]
        level = round(stream.outcome.quantile(0.95))
        rounds = backtest(stream, "--set", f"thresholds=[{level}]").dropna(subset=["outcome", "prediction"])
        errors = (rounds.outcome - rounds.prediction).to_numpy()
        judged = rounds[WARM_UP:]
        known = zip(rounds.target.searchsorted(judged.cutoff, "right"), judged.prediction, strict=True)
        plain = np.array([np.mean(errors[end - WINDOW : end] > level - prediction) for end, prediction in known])
        passed = (judged.outcome > level).to_numpy()
        ours = judged[f"above-{level}"].to_numpy()
        rows[name] = {"Brier score ratio": np.mean((ours - passed) ** 2) / np.mean((plain - passed) ** 2)}
    return _table(rows)


def refresh(folder: Folder) -> pd.DataFrame:
    """The RMSE of refreshed predictions over that of the first ones, which stand in where there is none."""
    rows = {}
    for name, history in folder.long_streams():
        output = output_of(history, "--set", 'refresh=["1h", "3h"]').fillna({"horizon": "first"})
        by_horizon = output.pivot(index=["stream", "target"], columns="horizon", values="prediction")
        rounds = history[["stream", "target", "outcome"]].join(by_horizon, on=["stream", "target"])
        first = rounds["first"]
        if leads := by_horizon.columns.drop("first").tolist():
            rows[name] = {lead: relative_rmse(rounds, rounds[lead].fillna(first), first) for lead in leads}
    return _table(rows)


def revisions(folder: Folder, issued_days: int) -> pd.DataFrame:
    """The RMSE over that of learning only the first releases in NAME_vintages. All are scored on the last values.

    Nobody could have known the last values at the first release or at the target, so those show what there is to gain.
    """
    rows = {}
    for name, history in folder.histories("numbers"):
        for file in folder.path.glob(f"{name}_vintages.csv*"):
            releases = read(file).sort_values("as_of")
            targets = releases.groupby(["stream", "target"], as_index=False)
            first = targets.first()
            last = targets.agg({"as_of": "first", "outcome": "last"})
            issued = history.assign(cutoff=pd.to_datetime(history.cutoff) + pd.Timedelta(days=issued_days))
            rounds = issued.drop(columns="outcome").merge(last.drop(columns="as_of"), how="left")
            theirs = _predictions_after(rounds, first)
            ours = _predictions_after(rounds, releases)
            ratios = [relative_rmse(own, ours[own.index], theirs[own.index]) for _, own in rounds.groupby("stream")]
            rows[name] = {
                "with corrections": relative_rmse(rounds, ours, theirs),
                "streams that gain": float(np.mean(np.less(ratios, 1))),
                "last at first release": relative_rmse(rounds, _predictions_after(rounds, last), theirs),
                "last at target": relative_rmse(rounds, backtest(rounds).prediction, theirs),
            }
    return _table(rows)


def _predictions_after(history: pd.DataFrame, releases: pd.DataFrame) -> pd.Series:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "outcomes.csv")
        releases.to_csv(file, index=False)
        return backtest(history, "--outcomes", str(file)).prediction


def _judge_intervals(stream: pd.DataFrame) -> dict[str, float]:
    last_known = stream.target.searchsorted(stream.cutoff[WARM_UP:], "right") - 1
    errors = (stream.outcome - stream.prediction).rolling(WINDOW)
    judged = stream[WARM_UP:]
    plain = [judged.prediction + errors.quantile(level).to_numpy()[last_known] for level in (0.05, 0.95)]
    ours = [judged["lo-90"], judged["hi-90"]]

    def score(low: pd.Series, high: pd.Series) -> float:
        missed_by = (low - judged.outcome).clip(lower=0) + (judged.outcome - high).clip(lower=0)
        return float((high - low + 20 * missed_by).mean(skipna=False))

    return {"coverage": judged.outcome.between(*ours).mean(), "interval score ratio": score(*ours) / score(*plain)}


def _with_glitches(history: pd.DataFrame, what: str, random: np.random.Generator) -> pd.DataFrame:
    """They come after a stream's first quarter, in rounds with three experts or more."""
    experts = experts_of(history)
    history = history.astype(dict.fromkeys([*experts, "outcome"], float))
    for _, stream in history.groupby("stream"):
        late = stream[len(stream) // 4 :].dropna(subset="outcome")
        rows = late.index[late[experts].notna().sum(axis=1) >= 3]
        for row in random.choice(rows, min(3 if what == "forecasts" else 1, len(rows)), replace=False):
            column = random.choice(history.loc[row, experts].dropna().index) if what == "forecasts" else "outcome"
            history.loc[row, column] *= 1000
    return history


def _pinball(rounds: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Summed for each stream."""
    levels = np.array([float(column[1:]) for column in columns])
    errors = rounds[["outcome"]].to_numpy() - rounds[columns].to_numpy()
    losses = np.maximum(levels * errors, (levels - 1) * errors).sum(axis=1)
    return pd.Series(losses).groupby(rounds.stream.to_numpy()).sum(skipna=False)


def _log_loss(rounds: pd.DataFrame) -> pd.Series:
    columns = [column for column in rounds.columns if column.startswith("p_")]
    return -np.log(sum(rounds[column] * (rounds.outcome.astype(str) == column[2:]) for column in columns))


def _table(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index")
