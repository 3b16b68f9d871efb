"""When a row's advice happens, and that no prediction sees an outcome too soon."""

import random

import pytest

from hedgerow import Advice
from hedgerow.history.events import read_events
from tests.driver import Driver

LEADER = "--rule=follow_the_leader"
# The prediction is 5 until an outcome is known, and then 0.
STEPS = "target,outcome,low,high\n" + "".join(f"{t},0,0,10\n" for t in range(1, 5))
HOURS = "target,outcome,low,high\n" + "".join(f"2024-01-01 0{t}:00,0,0,10\n" for t in range(1, 5))


@pytest.mark.parametrize(
    ("content", "options", "blind_rounds", "said"),
    [
        (STEPS, [], 1, "just before its target"),
        (STEPS, ["--delay=1"], 1, "1 before its target"),
        (STEPS, ["--delay=3"], 3, "3 before its target"),
        (HOURS, [], 1, "just before its target"),
        (HOURS, ["--delay=2h"], 2, "2h before its target"),
        (HOURS, ["--delay=121m"], 3, "121m before its target"),
        (HOURS, ["--delay=1h", "--lag=1h"], 2, "arrive 1h after their target"),
        (STEPS.replace("\n", ",2\n").replace("high,2", "high,horizon"), ["--step=1"], 2, "its horizon times 1"),
        ("target,cutoff,outcome,low,high\n1,0,0,0,10\n2,0,0,0,10\n3,1,0,0,10\n4,1,0,0,10", [], 2, "after its cutoff"),
    ],
)
def test_advice_knows_the_outcomes_up_to_its_time(backtest, content, options, blind_rounds, said):
    result = backtest(content, LEADER, *options)
    assert result.column() == [5] * blind_rounds + [0] * (4 - blind_rounds)
    assert said in result.stdout


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("target,cutoff,outcome,a\n2,1,0,0\n3,3,0,0", [], ["line 3", "not before"]),
        ("target,horizon,outcome,a\n2,1,0,0", [], ["line 2", "--delay"]),
        ("target,cutoff,horizon,outcome,a\n2,1,1,0,0\n3,,1,0,0", [], ["line 3", "--delay"]),
        ("target,cutoff,outcome,a\n3,3,0,0", [], ["line 2", "--lag"]),
        ("target,horizon,outcome,a\n2,0,0,0", ["--step=1"], ["line 2", "--lag"]),
        ("target,horizon,outcome,a\n2,soon,0,0", ["--step=1"], ["line 2", "--delay"]),
        ("target,horizon,outcome,a\n2,1,0,0\n3,3,0,0", ["--delay=2"], ["line 3", "--step"]),
        ("target,horizon,outcome,a\n2024-01-01,48h,0,0", ["--delay=1d"], ["line 2", "longer than --delay"]),
        (STEPS, ["--lag=-1"], ["zero or more"]),
        (STEPS, ["--delay=0"], ["above zero"]),
        (STEPS, ["--delay=1h"], ["whole number"]),
        (HOURS, ["--delay=3"], ["not a duration"]),
        (HOURS, ["--delay=-1h"], ["above zero"]),
    ],
)
def test_what_could_leak_is_refused(refusal, content, options, words):
    message = refusal(content, *options)
    assert all(word in message for word in words), message


def test_a_target_under_several_cutoffs_takes_its_steps_as_its_horizon(backtest):
    rows = [f"{s},{cutoff + h},{cutoff},1,{cutoff}" for s in "ab" for cutoff in (10, 12) for h in (2, 4, 6)]
    result = backtest("\n".join(["unique_id,ds,cutoff,y,model", *rows]), "--rule=mean")
    assert {
        (row["stream"], int(row["target"]), int(row["horizon"]), float(row["prediction"])) for row in result.rows
    } == {(s, cutoff + 2 * steps, steps, cutoff) for s in "ab" for cutoff in (10, 12) for steps in (1, 2, 3)}


def test_targets_under_one_cutoff_each_have_no_horizon(backtest):
    assert "horizon" not in backtest("ds,cutoff,y,model\n2,1,1,1\n3,1,1,1\n4,3,1,1").rows[0]


def test_a_later_cutoff_revises_a_round(backtest):
    content = "target,cutoff,horizon,outcome,expert,value\n5,1,d,9,a,2\n5,1,d,9,b,4\n5,2,d,9,a,10"
    result = backtest(content, "--rule=median")
    assert result.rows == [{"stream": "default", "target": "5", "horizon": "d", "prediction": "7.0"}]
    assert ["mean", "1", "2.0000", "2.0000", "0.0%"] in [line.split() for line in result.stdout.splitlines()]


def test_local_times_are_in_the_timezone_of_their_streams_policy(backtest, refusal, save):
    config = save('[[policy]]\nstreams = "paris"\ntimezone = "Europe/Paris"', ".toml")
    content = (
        "stream,target,outcome,a\nparis,2024-07-01 12:00,1,1\nparis,2024-07-01 12:00Z,1,1\nutc,2024-07-01 12:00,1,1"
    )
    targets = [row["target"] for row in backtest(content, "--config", config).rows]
    assert targets == ["2024-07-01T10:00:00Z", "2024-07-01T12:00:00Z", "2024-07-01T12:00:00Z"]
    message = refusal("target,outcome,a\n2024-03-31 01:00,1,1\n2024-03-31 02:00,1,1", "--set=timezone=Europe/Paris")
    assert "line 3" in message and "never happens" in message


def test_daily_rows_pass_a_midnight_that_the_clocks_skip(backtest):
    content = "target,outcome,a\n2024-09-07,1,1\n2024-09-08,1,1\n2024-09-09,1,1"
    targets = [row["target"] for row in backtest(content, "--set=timezone=America/Santiago").rows]
    assert targets == ["2024-09-07T04:00:00Z", "2024-09-08T04:00:00Z", "2024-09-09T03:00:00Z"]


def test_an_early_deadline_refuses_a_late_revision(backtest):
    rows = "2024-01-02 00:00,2024-01-01 00:00,1,5,1\n2024-01-02 00:00,2024-01-01 23:00,1,5,2"
    result = backtest(f"target,cutoff,horizon,outcome,a\n{rows}", "--set=deadline=-12h")
    assert result.column() == [1]
    assert "after the round's deadline" in result.stderr


@pytest.mark.parametrize("spell", [str, "2024-01-01T00:00:00.{:06}Z".format, "2024-01-01T00:{:02}:00Z".format])
def test_a_backlog_merged_by_stamp_gives_the_backtests_predictions(backtest, save, spell):
    generator, rows = random.Random(1), ["stream,target,cutoff,horizon,outcome,a,b,c"]
    for stream, target in ((stream, target) for stream in "xy" for target in range(10, 50)):
        outcome = generator.gauss(0, 1) if generator.random() < 0.9 else ""
        for horizon in (1, 5):
            forecasts = ",".join(
                str(generator.gauss(k, 1)) if not k or generator.random() < 0.7 else "" for k in range(3)
            )
            rows.append(f"{stream},{spell(target)},{spell(target - horizon)},{horizon},{outcome},{forecasts}")
    content, driver = "\n".join(rows), Driver({})

    for stamp, event in sorted(read_events(save(content)), key=lambda pair: (pair[0], not isinstance(pair[1], Advice))):
        if isinstance(event, Advice):
            for expert, forecast in event.forecasts.items():
                driver.send(Advice(event.stream, event.target, {expert: forecast}, event.horizon), stamp, origin=0)
        else:
            driver.send(event, stamp, origin=0)
    driver.finish()

    last = {(one.stream, str(one.horizon), str(one.target)): one.value for one in driver.published()}
    rows = backtest(content, "--json").rows
    assert {(row["stream"], row["horizon"], row["target"]): float(row["prediction"]) for row in rows} == last
