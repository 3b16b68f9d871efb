"""Whether intervals and quantiles hold as often as they say: at each hour, at each lead, and as bids.

Each function returns a table with a row for each history of long streams. Their first rounds are not judged.
"""

import numpy as np
import pandas as pd

from benchmarks.accuracy.histories import KEYS, Folder, backtest, experts_of, geometric_mean
from hedgerow import Combiner

WARM_UP = 1000  # Rounds.
LEADS = (1, 6, 24)


def hours(folder: Folder) -> pd.DataFrame:
    """The coverage of 90% intervals, at the hours of the day where it is lowest and highest."""
    rows = {}
    for name, history in folder.long_streams():
        rounds = _seasoned(backtest(history, "--set", "intervals=[0.9]"))
        coverage = rounds.outcome.between(rounds["lo-90"], rounds["hi-90"]).groupby(rounds.target.str[11:13]).mean()
        rows[name] = {"lowest": coverage.min(), "highest": coverage.max()}
    return pd.DataFrame(rows).T


def bids(folder: Folder) -> pd.DataFrame:
    """Predictions under pinball loss with tau = 0.9. The baseline bids the top of an 80% interval."""
    rows = {}
    for name, history in folder.long_streams():
        plain = backtest(history, "--set", "intervals=[0.8]")["hi-80"]
        rounds = _seasoned(backtest(history, "--loss", "pinball", "--set", "tau=0.9").assign(plain=plain))
        errors = rounds[["prediction", "plain"]].rsub(rounds.outcome, axis=0)
        losses = (0.9 * errors - errors.clip(upper=0)).groupby(rounds.stream).sum()
        ratio = geometric_mean(losses.prediction / losses.plain)
        rows[name] = {"at or below": (errors.prediction <= 0).mean(), "loss over the baseline's": ratio}
    return pd.DataFrame(rows).T


def ensembles(folder: Folder) -> pd.DataFrame:
    """How often the central 80% holds, where the experts of a first stream are read as one raw ensemble."""
    rows = {}
    for name, history in folder.long_streams():
        stream = _first_stream(history, 8000)
        if len(experts_of(stream)) > 1:
            deciles = stream[experts_of(stream)].quantile(np.arange(1, 10) / 10, axis=1).T.add_prefix("q")
            raw = stream.filter(KEYS).assign(expert="raw").join(deciles).dropna(subset="q0.5")
            rows[name] = {"as sent": _central_coverage(raw), "published": _central_coverage(backtest(raw))}
    return pd.DataFrame(rows).T


def leads(folder: Folder) -> pd.DataFrame:
    """The coverage of 90% intervals by lead, where a first stream's next 24 rounds are sent again at each outcome."""
    return pd.DataFrame({name: _roll(_first_stream(history, 3000)) for name, history in folder.long_streams()}).T


def _roll(stream: pd.DataFrame) -> dict[str, float]:
    combiner = Combiner(intervals=[0.9])
    outcomes = stream.outcome.to_numpy(float)
    forecasts = stream[experts_of(stream)]
    held: dict[int, list[bool]] = {lead: [] for lead in LEADS}
    for now in range(len(stream) - max(LEADS)):
        combiner.observe(now, outcomes[now])
        curve = forecasts[now + 1 : now + 1 + max(LEADS)] * (1 + 1e-6 * (now % 2))  # Each run revises its rounds.
        for prediction in combiner.advise_curve(curve.index, curve):
            target = int(prediction.target)
            if now >= WARM_UP and target - now in held and not np.isnan(outcomes[target]):
                low, high = (prediction.intervals or {})["0.9"]
                held[target - now].append(low <= outcomes[target] <= high)
    return {f"lead {lead}": float(np.mean(found)) for lead, found in held.items()}


def _first_stream(history: pd.DataFrame, rounds: int) -> pd.DataFrame:
    return history[history.stream == history.stream.iloc[0]].head(rounds).reset_index(drop=True)


def _seasoned(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds[rounds.groupby("stream").cumcount() >= WARM_UP].dropna(subset=["outcome", "prediction"])


def _central_coverage(rounds: pd.DataFrame) -> float:
    judged = rounds.iloc[WARM_UP:].dropna(subset="outcome")
    return float(judged.outcome.between(judged["q0.1"], judged["q0.9"]).mean())
