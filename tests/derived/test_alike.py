"""A backtest, a combiner and workers make the same totals and periods of the same history."""

import json
import pickle
import random

import msgspec
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import hedgerow
from hedgerow import Combiner
from hedgerow.cli.main import main
from hedgerow.config import load_config
from hedgerow.events.envelope import home_of
from tests.deployment import becomes, eventually, last_predictions
from tests.derived.grid import CONFIG, REGIONS, events_of, figures_of_backtest, figures_of_predictions, history
from tests.driver import Driver


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "hedgerow.toml").write_text(CONFIG)
    return path


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for key, figures in expected.items():
        assert found[key] == pytest.approx(figures, rel=1e-9), key


def test_a_backtest_scores_derived_streams_and_leaves_the_parts_alone(config):
    frame = history(10)
    result = hedgerow.backtest(frame, config=config)
    rounds = {each.stream: each.rounds for each in result.learners}
    assert rounds == {name + period: 10 if period else 40 for name in [*REGIONS, "grid"] for period in ("", "/daily")}
    values = result.predictions.pivot(index="target", columns="stream", values="prediction")
    alone = hedgerow.backtest(frame).predictions.pivot(index="target", columns="stream", values="prediction")
    assert values[REGIONS].equals(alone[REGIONS])
    assert values["grid/daily"].dropna().tolist() == pytest.approx(values.grid.resample("D").mean().tolist())
    grid = result.predictions.query("stream == 'grid'")
    assert grid.filter(like="part-").sum(axis=1).tolist() == pytest.approx(grid.prediction.tolist())
    assert "parts" in result.scores["name"].tolist()
    assert result.weights.query("stream == 'grid/daily'").parts.eq(1).all()
    as_polars = hedgerow.backtest(pl.DataFrame(frame.to_dict("list")), config=config).predictions
    assert as_polars["stream"].to_list() == result.predictions.stream.tolist()


def test_a_backtest_of_a_combiners_history_repeats_it(config):
    frame = history(8)
    frame.loc[frame.stream != "grid", "cutoff"] = frame.target - pd.Timedelta(hours=1)  # So a day is predicted late.
    result = hedgerow.backtest(frame, config=config)
    again = hedgerow.backtest(result.combiner.history(), config=config)
    assert_alike(figures_of_backtest(again.predictions), figures_of_backtest(result.predictions))


def test_a_backtest_says_why_a_total_is_empty(config):
    with pytest.warns(UserWarning, match="'grid' was never predicted.* 'west'"):
        hedgerow.backtest(history(2, REGIONS[:2]), config=config)


def test_the_command_writes_them_in_every_output(config, tmp_path):
    history(6, REGIONS).to_csv(source := tmp_path / "history.csv", index=False)
    outputs = {name: tmp_path / name for name in ("output", "weights", "report")}
    options = [f"--{name}={path}" for name, path in outputs.items()]
    command = ["backtest", str(source), f"--config={config}", "--rule=auto,mean", "--worth", *options]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert all("grid/daily" in path.read_text() for path in outputs.values())
    assert pd.read_csv(outputs["output"]).query("stream == 'grid'")["part-west"].count() == 2 * 24


@pytest.mark.parametrize("streams", [REGIONS, [*REGIONS, "grid"]], ids=["sum", "experts"])
def test_a_daily_job_agrees_with_the_backtest(config, tmp_path, streams):
    frame, combiner, tables = history(8, streams), Combiner(config=config), []
    for _, day in frame.groupby("cutoff"):
        tables.append(combiner.update(day))
        combiner.save(tmp_path / "state")
        combiner = pickle.loads(pickle.dumps(Combiner.load(tmp_path / "state")))
    expected = figures_of_backtest(hedgerow.backtest(frame, config=config).predictions)
    assert_alike(figures_of_backtest(pd.concat(tables).reindex(columns=tables[-1].columns)), expected)


def test_a_combiner_of_single_events_agrees_with_the_backtest(config):
    frame, combiner = history(8), Combiner(config=config)
    for _, event in events_of(frame):
        if "forecasts" in event:
            assert (
                combiner.advise(event["target"], event["forecasts"], stream=event["stream"]).stream == event["stream"]
            )
        else:
            assert combiner.observe(event["target"], event["value"], stream=event["stream"]) is None
    streams = [each.stream for each in combiner.reports()]
    found = [each for name in streams for each in combiner.forecast(name, start="2026-01-01")]
    expected = figures_of_backtest(hedgerow.backtest(frame, config=config).predictions)
    assert_alike(figures_of_predictions(msgspec.to_builtins(found)), expected)


@pytest.mark.parametrize("seed", range(8))
def test_partitions_agree_with_the_backtest_however_far_one_runs_ahead_and_whenever_it_restarts(config, seed):
    frame, rng, loaded = history(6), random.Random(seed), load_config(config)
    expected = figures_of_backtest(hedgerow.backtest(frame, config=config).predictions)
    homes = [["north", "grid/daily"], ["south", "west", "north/daily"], ["grid", "south/daily", "west/daily"]]
    derived = msgspec.to_builtins(loaded.derivations)
    drivers = [Driver(*loaded.policies, derived=derived).set_clock(1).own_only(*own) for own in homes]
    inputs = [[each for each in events_of(frame) if each[1]["stream"] in own] for own in homes]
    inboxes = [[] for _ in homes]
    while any(inputs) or any(inboxes) or any(each.has_timers_due(10_000) for each in drivers):
        number = rng.randrange(3)
        driver, events, inbox = drivers[number], inputs[number], inboxes[number]
        for _ in range(rng.choice([1, 5, 80])):
            if events and (not inbox or events[0][0] <= inbox[0].timestamp):
                stamp, event = events.pop(0)
                driver.send(event, stamp, origin=number)
            elif inbox:
                driver.receive_news([inbox.pop(0)])
        if not any(inputs):
            driver.engine.tick(10_000)
        for news in driver.take_news():
            next(box for box, own in zip(inboxes, homes, strict=True) if news.stream in own).append(news)
        driver.assert_all_is_stored()
        if rng.random() < 0.3:
            driver.restart().own_only(*homes[number])
    found = msgspec.to_builtins([each for driver in drivers for each in driver.predictions])
    found = figures_of_predictions(found)
    assert not any(driver.tally.troubles for driver in drivers)
    assert_alike(found, expected)


def test_two_workers_of_which_one_is_killed_agree_with_the_backtest(deployment, config):
    frame = history(30)
    expected = figures_of_backtest(hedgerow.backtest(frame, config=config).predictions)
    deployment.config.write_text(CONFIG)
    deployment.create_topics(4)
    assert len({home_of(name, 4) for name in [*REGIONS, "grid"]}) > 2
    workers = [deployment.start_worker(), deployment.start_worker()]
    for worker in workers:
        eventually(lambda worker=worker: len(partitions_of(worker)) == 2)

    events = events_of(frame)
    for third in range(3):
        for stamp, event in events[third * len(events) // 3 : (third + 1) * len(events) // 3]:
            deployment.send(event, timestamp=stamp)
            deployment.flush()
        if third == 0:  # The total's own events then run ahead of some of its parts.
            next(each for each in workers if home_of("grid", 4) not in partitions_of(each)).kill()
        if third == 1:
            deployment.empty_redis()

    for stream in {stream for stream, _ in expected}:
        deployment.wait_for(stream, 30 if stream.endswith("daily") else 120)
    predictions = last_predictions(deployment.predictions()).values()
    assert all(sum(each["parts"].values()) == pytest.approx(each["value"]) for each in predictions if "parts" in each)
    assert_alike(figures_of_predictions(predictions), expected)
    assert deployment.dead_letters() == []
    assert "west" in deployment.run("explain", "grid", frame.target.max().isoformat()).stdout
    assert "grid/daily" in deployment.run("report", "--json").stdout

    deployment.send({"stream": "north", "target": "2026-03-01T00:00:00Z", "forecasts": {"a": 1}, "complete": True})
    deployment.flush()
    becomes(
        lambda: json.loads(deployment.run("streams", "grid", "--json").stdout)["streams"][0]["missing"], REGIONS[1:]
    )


def partitions_of(worker):
    entries = [json.loads(line) for line in worker.output().splitlines() if '"serving"' in line]
    return entries[-1]["partitions"] if entries else []
