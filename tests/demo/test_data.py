from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scripts.build_demo_data import DAY, WEEK, load_history, pm25_history

DATA = files("hedgerow.demo") / "data"
ROUND = ["stream", "target", "cutoff", "outcome"]
HOURS = pd.date_range("2020-01-01", periods=8 * WEEK + DAY, freq="h", tz="UTC")


def generated(seed):
    """Every raw column that an expert reads, with gaps in the pollution."""
    random = np.random.default_rng(seed)
    columns = ["load", "pm25", "dew_point", "temperature", "pressure"]
    raw = pd.DataFrame(random.uniform(50, 100, (len(HOURS), len(columns))), HOURS, columns)
    return raw.assign(
        pm25=raw["pm25"].mask(random.random(len(HOURS)) < 0.02),
        wind=random.choice(["NW", "NW", "NE", "SE"], len(HOURS)),  # Enough of it to fit its expert by the fifth week.
        rain_hours=random.integers(0, 2, len(HOURS)),
    )


@pytest.mark.parametrize("build", [load_history, pm25_history])
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), last_known=st.integers(5 * WEEK, 7 * WEEK))
@example(seed=0, last_known=6 * WEEK - DAY)  # the cutoffs at which the regressions are refitted
@example(seed=0, last_known=6 * WEEK - 1)
@example(seed=0, last_known=7 * WEEK)  # the least future, which an expert that looks a week back must still see
def test_what_happens_after_a_cutoff_changes_no_forecast_made_at_it(build, seed, last_known):
    raw = generated(seed)
    other_future = pd.concat([raw.iloc[: last_known + 1], generated(seed + 1).iloc[last_known + 1 :]])
    first, second = build(raw), build(other_future)
    made = first["cutoff"] <= HOURS[last_known]

    pd.testing.assert_frame_equal(first[made].drop(columns=ROUND), second[made].drop(columns=ROUND), check_exact=True)
    for expert in first.columns.drop(ROUND):
        assert first.loc[made, expert].notna().any(), f"{expert} was never awake"
        assert not first[expert].equals(second[expert]), f"{expert} ignores the data"


@pytest.mark.parametrize(
    ("file", "build", "lead"), [("load.csv.gz", load_history, "24h"), ("pm25.csv.gz", pm25_history, "1h")]
)
def test_a_bundled_file_is_an_hourly_history_of_the_scripts_experts(file, build, lead):
    table = pd.read_csv(DATA / file)
    target, cutoff = (pd.to_datetime(table[column], format="%Y-%m-%dT%H:%M:%SZ") for column in ("target", "cutoff"))
    awake = table.drop(columns=ROUND).notna()

    assert list(table.columns) == list(build(generated(0)).columns)
    assert len(table) == 5112
    assert (target.diff().dropna() == pd.Timedelta("1h")).all()
    assert (target - cutoff == pd.Timedelta(lead)).all()
    assert awake.any(axis=1).all()
    assert (awake.mean() > 0.9).sum() >= 5
    assert awake.mean().between(0.1, 0.5).any()


def test_the_gaps_in_the_pollution_readings_are_left_in():
    assert pd.read_csv(DATA / "pm25.csv.gz")["outcome"].isna().any()


def test_the_data_is_under_a_megabyte():
    assert sum(len(file.read_bytes()) for file in DATA.iterdir()) < 1_000_000
