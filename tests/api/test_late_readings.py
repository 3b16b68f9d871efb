"""A daily job whose readings become final later, or are corrected by hand."""

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import Combiner, ConfigError, RejectedError

pytestmark = pytest.mark.filterwarnings("error")


def table(days, freq="1h"):
    targets = pd.date_range("2026-01-01", pd.Timestamp("2026-01-01") + pd.Timedelta(days=days), freq=freq)[:-1]
    outcome = 100 + np.sin(np.arange(len(targets)))
    return pd.DataFrame({"target": targets, "outcome": outcome, "right": outcome + 0.1, "low": outcome - 5})


def test_quarter_hours_that_become_final_after_three_days_are_learned_by_default():
    final = table(6, "15min")
    combiner = Combiner("follow_the_leader")
    for day in range(1, 7):
        so_far = final[: 96 * day].copy()
        so_far.loc[96 * (day - 4) + 96 :, "outcome"] -= 5
        combiner.update(so_far)
    combiner.update(final)
    assert combiner.report().experts["right"].weight == 1
    assert combiner.report().experts["right"].loss == pytest.approx(0.01 * len(final))


@pytest.mark.parametrize("days", [(0, 14), (1, 14), (1, 2)], ids=["whole", "window", "only that day"])
def test_a_day_that_changes_too_late_warns_with_its_keep_and_an_unchanged_one_does_not(days):
    frame = table(14)
    combiner = Combiner("mean")
    combiner.update(frame)
    rows = slice(24 * days[0], 24 * days[1])
    combiner.update(frame[rows])
    frame.loc[24:47, "outcome"] += 1
    with pytest.warns(RuntimeWarning, match='too late.*`keep = "13d"` would have covered'):
        combiner.update(frame[rows])
    with pytest.warns(RuntimeWarning, match='too late.*`keep = "13d"`'):
        combiner.observe(frame.target[30], 0.0)


def test_a_rejected_correction_names_its_keep_and_leaves_no_warning_behind():
    frame = table(3)
    combiner = Combiner("mean", keep="1d")
    combiner.update(frame)
    with pytest.raises(RejectedError, match='`keep = "3d"`'):
        combiner.observe(frame.target[0], 0.0)
    combiner.observe(frame.target[71], 0.0)


@pytest.mark.parametrize("keep", [None, "2d", 48])
def test_a_backtest_names_a_duration_that_learns_every_revision(keep):
    frame = table(14)
    releases = frame[["target", "outcome"]].assign(as_of=frame.target)
    releases = pd.concat([releases, releases[24:30].assign(as_of=frame.target.max(), outcome=0.0)])
    forecasts = frame.drop(columns="outcome")
    with pytest.warns(UserWarning, match='6 revisions.*`keep = "13d"`'):
        hedgerow.backtest(forecasts, "mean", outcomes=releases, **({} if keep is None else {"keep": keep}))
    assert hedgerow.backtest(forecasts, "mean", outcomes=releases, keep="13d").combiner.explain("2026-01-02T00:00")


@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize("by_hand", [[7.0], [None], [7.0, 8.0], [None, 7.0]])
def test_yesterdays_frame_does_not_undo_what_was_done_by_hand(by_hand, is_dated, tmp_path):
    frame = table(1)
    readings = frame[["target", "outcome"]].assign(**({"as_of": frame.target} if is_dated else {}))
    target = frame.target[5]
    combiner = Combiner()
    combiner.update(frame.drop(columns="outcome"), outcomes=readings)
    for value in by_hand:
        combiner.observe(target, value, withdraw=value is None)
    combiner.save(tmp_path / "state")

    combiner = Combiner.load(tmp_path / "state")
    combiner.update(frame.drop(columns="outcome"), outcomes=readings)
    assert combiner.explain(target).outcome == by_hand[-1]
    news = readings[5:6].assign(outcome=9.0, **({"as_of": frame.target.max()} if is_dated else {}))
    combiner.update(outcomes=news)
    assert combiner.explain(target).outcome == 9


def test_a_dated_repeat_renews_its_timestamp():
    combiner = Combiner()
    combiner.update(pd.DataFrame({"target": [1], "a": [1.0]}))
    for as_of, value in ((1, 10.0), (3, 10.0), (2, 20.0)):
        combiner.update(outcomes=pd.DataFrame({"target": [1], "as_of": [as_of], "outcome": [value]}))
    assert combiner.explain(1).outcome == 10


@pytest.mark.parametrize("keep", ["45d", 1000])
def test_a_config_that_lacks_keep_must_be_accepted(keep, tmp_path):
    combiner = Combiner("mean", keep=keep)
    combiner.update(table(12))
    combiner.save(path := tmp_path / "state")
    (config := tmp_path / "hedgerow.toml").write_text('[[policy]]\nrule = "mean"\n')
    with pytest.raises(ConfigError, match=r"`keep` is unset.*accept_policy_change"):
        Combiner.load(path, config=config)
    with pytest.warns(RuntimeWarning, match="`keep` was lowered"):
        assert len(Combiner.load(path, config=config, accept_policy_change=True).forecast(start="2026-01-01")) == 241
