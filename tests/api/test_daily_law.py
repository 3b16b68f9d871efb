"""Load, update and save each day gives the backtest's predictions exactly."""

import random
import warnings
from dataclasses import dataclass

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow import Combiner

START = pd.Timestamp("2026-03-01")
DAY = 3  # Steps.
DAYS = 5
KEYS = ["stream", "target", "horizon"]


@dataclass
class Desk:
    """What a desk has by some time. Times count steps, and a forecast follows the outcomes of its own step."""

    forecasts: pd.DataFrame
    outcomes: pd.DataFrame
    timed: bool

    def between(self, start, end):
        forecasts = self.forecasts[self.forecasts.cutoff.between(start, end, "left")]
        outcomes = self.outcomes[self.outcomes.as_of.between(start, end, "left")]
        return self._spelled(forecasts, ["target", "cutoff"]), self._spelled(outcomes, ["target", "as_of"])

    def _spelled(self, frame, columns):
        if not self.timed:
            return frame
        return frame.assign(**{name: START + pd.to_timedelta(frame[name], "h") for name in columns})


def desk_of(seed, timed, has_horizons):
    """Experts sleep and join. Outcomes come late, twice or never. Without horizons, a round is advised three times."""
    rng = random.Random(seed)
    forecasts = []
    outcomes = []
    for stream, first in (("north", 0), ("south", rng.randrange(2 * DAY))):
        for now in range(first, DAY * DAYS):
            for lead in (3, 1, 2):
                experts = {"a": rng.gauss(10, 1), "b": rng.choice([8.0, 12.0]), "late": rng.gauss(9, 2)}
                awake = {name: x for name, x in experts.items() if rng.random() < (0.8 if name != "late" else now / 20)}
                horizon = lead if has_horizons else "any"
                forecasts.append({"stream": stream, "target": now + lead, "horizon": horizon, "cutoff": now, **awake})
            as_of = now + rng.choice([0, 0, 0, 1, 4])
            for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
                outcomes.append((stream, now, as_of, rng.choice([9.0, 11.0, rng.gauss(10, 1)])))
                as_of += rng.randint(1, 3)
    return Desk(
        pd.DataFrame(forecasts), pd.DataFrame(outcomes, columns=["stream", "target", "as_of", "outcome"]), timed
    )


def tidy(predictions):
    return predictions.drop_duplicates(KEYS, keep="last").sort_values(KEYS).reset_index(drop=True)


@settings(max_examples=8, deadline=None)
@given(
    seed=st.integers(0, 2**16),
    timed=st.booleans(),
    has_horizons=st.booleans(),
    rule=st.sampled_from(["auto", "ml_poly", "ridge", "boa"]),
    extras=st.sets(st.sampled_from(["intervals", "thresholds", "refresh", "lag"])),
    overlap=st.sampled_from([0, 1, DAYS]),
    trained_days=st.integers(0, 2),
)
@example(1, True, True, "auto", {"intervals", "thresholds", "refresh"}, 0, 2)
@example(2, False, False, "auto", {"intervals", "refresh"}, DAYS, 0)
def test_a_daily_job_gives_the_backtests_predictions(
    tmp_path_factory, seed, timed, has_horizons, rule, extras, overlap, trained_days
):
    """Each day's frames also repeat `overlap` earlier days, and the job may start from a backtest."""
    path = tmp_path_factory.mktemp("job") / "state.jsonl"
    desk = desk_of(seed, timed, has_horizons)
    keys = {"intervals": [0.8], "thresholds": [10], "refresh": ["1h", "2h"] if timed else [1, 2]}
    policy = {key: value for key, value in keys.items() if key in extras}
    reading = {"lag": "1h" if timed else 1} if "lag" in extras else {}
    if reading:
        desk.outcomes.as_of += 1  # The desk gets them a step after the time that they bear.

    def frames(first_day, end_day):
        forecasts, outcomes = desk.between(DAY * first_day, DAY * end_day)
        step = pd.Timedelta("1h") if timed else 1
        return forecasts, outcomes.assign(as_of=outcomes.as_of - step) if reading else outcomes

    def backtest(days):
        forecasts, outcomes = frames(0, days)
        return hedgerow.backtest(forecasts, rule, outcomes=outcomes, **policy, **reading)

    whole = backtest(DAYS)
    if trained_days and len(frames(0, trained_days)[1]):
        first = backtest(trained_days)
        first.combiner.save(path)
        published = [first.predictions]
    else:
        trained_days = 0
        Combiner(rule, **policy).save(path)
        published = []
    for day in range(trained_days, DAYS):
        forecasts, outcomes = frames(day - overlap, day + 1)
        combiner = Combiner.load(path)
        with warnings.catch_warnings(action="error"):
            published.append(combiner.update(forecasts, outcomes=outcomes, **({} if trained_days else reading)))
        combiner.save(path)

    expected = tidy(whole.predictions)
    pd.testing.assert_frame_equal(tidy(pd.concat(published)), expected, check_exact=True, check_dtype=False)
    for report in whole.learners:
        ours = combiner.report(report.stream, report.horizon)
        assert (ours.rounds, ours.loss) == (report.rounds, pytest.approx(report.loss, rel=1e-12))

    forecasts, outcomes = frames(0, DAYS)
    combiner.save(path)
    saved = path.read_bytes()
    combiner.update(forecasts, outcomes=outcomes)
    combiner.save(path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("dropped", "reading"),
    [([], {}), (["horizon"], {}), (["cutoff"], {"step": "1h"})],
    ids=["given", "inferred horizons", "inferred cutoffs"],
)
def test_so_does_one_table_that_grows_and_has_its_outcomes_filled_in(dropped, reading):
    forecasts, outcomes = desk_of(3, timed=True, has_horizons=True).between(0, DAY * DAYS)
    table = forecasts.merge(outcomes.drop(columns="as_of").drop_duplicates(["stream", "target"]), how="left")
    policy = {"intervals": [0.8], "refresh": ["1h"]}
    combiner = Combiner(**policy)
    published = []
    for day in range(1, DAYS + 1):
        now = START + pd.Timedelta(hours=DAY * day)
        so_far = table.assign(outcome=table.outcome.where(table.target < now))[table.cutoff < now]
        published.append(combiner.update(so_far.drop(columns=dropped), **reading))
    expected = hedgerow.backtest(so_far.drop(columns=dropped), **policy, **reading)
    pd.testing.assert_frame_equal(tidy(pd.concat(published)), tidy(expected.predictions), check_exact=True)
