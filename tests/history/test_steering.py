"""The gate and the policy's `exclude`, in backtests, updates and replays."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from hedgerow import Combiner
from hedgerow.engine.policy import Policy
from hedgerow.events.types import RejectedError
from hedgerow.history.read.reader import read_history
from hedgerow.history.replay import replay_events
from tests.driver import Driver
from tests.history.test_command import table

PARIS = ZoneInfo("Europe/Paris")
GATE = ["--set=gate=D-1 11:00", "--set=timezone=Europe/Paris"]


def hours(start, cutoffs):
    """Five days from this one. A row's cutoff is 11:00 on the day before its own."""
    first = datetime.fromisoformat(start).replace(tzinfo=PARIS).timestamp()
    rows = ["target,outcome,a,b" + ",cutoff" * cutoffs]
    for hour in range(5 * 24):
        target = datetime.fromtimestamp(first + 3600 * hour, PARIS)
        cutoff = (target - timedelta(days=1)).replace(hour=11, fold=0)
        rows.append(f"{target},{hour % 7},{hour % 7 + hour % 3},{hour % 5}" + f",{cutoff}" * cutoffs)
    return "\n".join(rows)


@pytest.mark.parametrize("start", ["2026-03-27", "2026-10-23"])
@pytest.mark.parametrize("lag", [[], ["--lag=2h"]])
def test_advice_with_no_cutoff_happens_at_the_gate(backtest, start, lag):
    gated = backtest(hours(start, False), "--rule=ml_poly", *GATE, *lag)
    assert "Each forecast counts as sent at its gate." in gated.stdout and not gated.stderr
    for options in (GATE, []):  # A cutoff at the gate is in time, though an outcome arrives in the same instant.
        assert gated.column() == backtest(hours(start, True), "--rule=ml_poly", *options, *lag).column()
    assert gated.column() != backtest(hours(start, False), "--rule=ml_poly", *lag).column()


LATE = """target,cutoff,horizon,outcome,expert,value
2026-01-06 12:00,2026-01-05 11:00,day-ahead,10,a,8
2026-01-06 12:00,2026-01-05 11:01,day-ahead,10,b,10
2026-01-05 11:00,2026-01-04 09:00,day-ahead,5,a,5
"""


@pytest.mark.parametrize("lag", [[], ["--lag=2h"]])
def test_a_row_whose_cutoff_is_past_the_gate_is_late(backtest, lag):
    result = backtest(LATE, "--rule=mean", *GATE, *lag)
    assert result.column() == [5, 8] and "b" not in table(result)
    assert "rejected 1 event" in result.stderr and "60 s after the round's gate" in result.stderr


def test_a_delay_that_is_past_the_gate_is_late(backtest):
    result = backtest(hours("2026-01-05", False), "--delay=1d", *GATE)
    assert "rejected 60 events" in result.stderr  # The hours from 12:00 on, of each day.


def test_horizons_need_no_cutoff_where_each_has_a_gate(save, refusal):
    path = save("target,horizon,outcome,a\n2026-01-06 12:00,day-ahead,1,1\n2026-01-06 12:00,intraday,1,2")
    history = read_history(path, None, [Policy(gate={"day-ahead": "D-1 11:00", "intraday": "45m"})])
    times = [datetime.fromtimestamp(time / 1e6, ZoneInfo("UTC")) for time in history.advice.time]
    assert [f"{time:%d %H:%M}" for time in times] == ["05 11:00", "06 11:15"]
    assert "is a horizon with no cutoff" in refusal(path, "--set=gate.intraday=45m")


@pytest.mark.parametrize("gate", ["0s", "D 23:00"])
def test_a_gate_that_is_not_before_its_target_lets_no_outcome_leak(backtest, gate):
    history = hours("2026-01-05", False)
    gated = backtest(history, "--rule=ml_poly", f"--set=gate={gate}")
    assert gated.column() == backtest(history, "--rule=ml_poly").column()


@pytest.mark.parametrize("history", [hours("2026-10-23", False), LATE], ids=["no cutoffs", "late"])
@pytest.mark.filterwarnings("ignore:The engine rejected")
def test_an_update_and_a_replay_learn_what_the_backtest_does(backtest, save, history):
    keys = {"rule": "ml_poly", "gate": "D-1 11:00", "timezone": "Europe/Paris", "refresh": ["1h"]}
    learners = backtest(history, "--json", *(f"--set={key}={json.dumps(keys[key])}" for key in keys)).learners
    combiner, worker = Combiner(**keys), Driver(keys)
    combiner.update(save(history))
    for stamp, event, quiet in replay_events(read_history(save(history), None, worker.policies), worker.policies):
        with suppress(RejectedError):
            worker.send(event, stamp, quiet=quiet)
    expected = {each["horizon"]: (each["rounds"], each["loss"]) for each in learners}
    for reports in (combiner.reports(), worker.reports()):
        assert {each.horizon: (each.rounds, each.loss) for each in reports} == expected


TRIAL = "target,outcome,a,b,c,new\n1,10,8,13,16,10\n2,20,19,24,21,\n3,30,27,31,38,32\n4,40,,,,40"


def others_rows(result):
    """The rows of the scores and of what each expert is worth, but for those of `new`."""
    return [line for line in result.stdout.splitlines() if line.startswith("  ") and not line.startswith("  new ")]


def test_an_excluded_expert_is_scored_and_changes_no_other_figure(backtest, tmp_path):
    options = "--loss=absolute", "--worth", "--report", tmp_path / "report.html"
    excluded = backtest(TRIAL, "--set=exclude=['new']", *options)
    without = backtest(TRIAL.replace(",40,,,,40", ",40,,,,"), "--expert=a", "--expert=b", "--expert=c", *options)
    assert table(excluded)["new"][:2] == ["2", "1.0000"]
    assert excluded.rows[:3] == without.rows
    assert others_rows(excluded) == others_rows(without) and "best fixed mix" in str(others_rows(without))
    assert "mean, median or mix: 'new'." in excluded.stdout
