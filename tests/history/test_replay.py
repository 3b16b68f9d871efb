"""`hedgerow replay` into a running worker, on real Kafka and Redis."""

import random
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import product

import pytest

from hedgerow.engine.policy import Plans
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Advice, RejectedError
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.read.reader import read_history
from hedgerow.history.replay import replay_events
from tests.deployment import Deployment, eventually, last_predictions
from tests.driver import Driver

STREAMS, HOURS, OPEN_HOURS = ("north", "south", "007"), 24 * 12, 24


def day_ahead():
    """Each noon forecasts the next day's hours. An expert takes weekends off, and the last day has no outcomes yet."""
    generator, rows = random.Random(0), ["stream,target,cutoff,outcome,gam,ar,weekday"]
    for stream, hour in ((stream, hour) for stream in STREAMS for hour in range(HOURS)):
        target, level = datetime(2024, 3, 1) + timedelta(hours=hour), generator.gauss(100, 10)
        cutoff = target.replace(hour=12) - timedelta(days=1)
        gam, ar, weekday = (generator.gauss(level + bias, 3) for bias in (1, -4, 0))
        outcome = level if hour < HOURS - OPEN_HOURS else ""
        rows.append(f"{stream},{target},{cutoff},{outcome},{gam},{ar},{weekday if target.weekday() < 5 else ''}")
    return "\n".join(rows)


@pytest.fixture
def deployment(deployment):
    deployment.create_topics(partitions=2).start_worker().wait_until_serving()
    return deployment


def replay(deployment, path, *options):
    result = deployment.hedgerow("replay", str(path), *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def drain(deployment, save, tag):
    """Wait until the worker has taken all that was replayed, by replaying a round behind it on every partition."""
    markers = {f"marker-{tag}-{i}" for i in range(8)}
    replay(deployment, save("stream,target,outcome,a\n" + "".join(f"{m},1,1,1\n" for m in markers)), "--publish")
    eventually(lambda: markers <= {prediction["stream"] for prediction in deployment.predictions()})


def published(deployment):
    predictions = [prediction for prediction in deployment.predictions() if prediction["stream"] in STREAMS]
    return sorted(
        predictions, key=lambda prediction: (prediction["stream"], prediction["target"], prediction["revision"])
    )


def values(predictions):
    return {(stream, target): last["value"] for (stream, _, target), last in last_predictions(predictions).items()}


def expected(rows):
    return {(row["stream"], row["target"]): float(row["prediction"]) for row in rows}


def test_a_replay_gives_the_backtests_predictions_and_a_second_changes_nothing(deployment, backtest, save):
    path, result = save(day_ahead()), backtest(day_ahead(), "--json")

    replay(deployment, path, "--publish")
    eventually(lambda: len(values(published(deployment))) == len(result.rows))
    first = published(deployment)
    assert values(first) == expected(result.rows)
    for learner in result.learners:
        eventually(lambda learner=learner: learner.items() <= deployment.inspect(learner["stream"]).items())

    replay(deployment, path, "--publish")
    drain(deployment, save, "again")
    assert published(deployment) == first
    assert all(learner.items() <= deployment.inspect(learner["stream"]).items() for learner in result.learners)
    assert deployment.dead_letters() == []


def test_a_replay_takes_the_backtests_options_and_late_outcomes(deployment, backtest, save):
    days = range(1, 20)
    forecasts = "stream,Date,Time,horizon,a,b,note\n" + "".join(f"north,{d} Mar 2024,6,2,{d},30,x\n" for d in days)
    releases = "".join(f"2024-03-{d:02} 06:00,2024-03-{d + late:02},{d + late}\n" for d in days for late in (3, 5))
    options = ["--outcomes", str(save(f"target,as_of,outcome\n{releases}")), "--step=1d"]
    options += ["--target-column=Date", "--target-column=Time", "--expert=a", "--expert=b"]

    replay(deployment, save(forecasts), "--publish", *options)
    eventually(lambda: len(values(published(deployment))) == len(days))
    assert values(published(deployment)) == expected(backtest(forecasts, *options).rows)
    assert deployment.dead_letters() == []


def vintages(size):
    """Each value comes a day late and too high, is revised twice, and is right four days after its target."""
    generator = random.Random(0)
    forecasts = ["stream,target,outcome,a,b"]
    releases = ["stream,target,as_of,outcome"]
    for stream, step in product(STREAMS, range(size)):
        level = generator.gauss(100, 10)
        target, *later = (datetime(2024, 3, 1) + timedelta(days=step + late) for late in (0, 1, 2, 4))
        if step != 7:
            forecasts.append(f"{stream},{target},,{generator.gauss(level, 3)},{generator.gauss(level + 9, 3)}")
        releases += [f"{stream},{target},{at},{level + off}" for at, off in zip(later, (9, 3, 0), strict=True)]
    return "\n".join(forecasts), "\n".join(releases)


def weight_of_a(learner):
    return learner and learner["experts"]["a"]["weight"]


@pytest.mark.parametrize("keep", [2, 10])
def test_revisions_are_replayed_as_they_are_backtested(kafka, redis_url, name, tmp_path, backtest, save, keep):
    """Under the smaller `keep` each last revision is too late. Under both, most targets end up no longer kept."""
    forecasts, releases = vintages(30)
    outcomes = ["--outcomes", save(releases)]
    result = backtest(forecasts, *outcomes, "--set", f"keep={keep}", "--json")
    too_late = 0 if keep == 10 else 26 * len(STREAMS)  # Not the last two, nor the two before the target with no round.

    with Deployment(kafka, redis_url, name, tmp_path, f"[[policy]]\nkeep = {keep}\n") as shop:
        shop.start_worker().wait_until_serving()
        said = shop.run("replay", save(forecasts), "--publish", *outcomes).output
        assert f"took {60 * len(STREAMS) - too_late} corrections" in said
        assert ('`keep = "2d"`' in said) == ('`keep = "2d"`' in result.stderr) == bool(too_late)
        first = published(shop)
        assert values(first) == expected(result.rows)
        # The last corrections are learned a second after they came.
        weights = [weight_of_a(learner) for learner in result.learners]
        eventually(lambda: [weight_of_a(shop.inspect(learner["stream"])) for learner in result.learners] == weights)
        learned = [shop.wait_for(learner["stream"], learner["rounds"]) for learner in result.learners]
        for ours, theirs in zip(learned, result.learners, strict=True):
            assert too_late or theirs.items() <= ours.items()

        again = shop.run("replay", save(forecasts), "--publish", *outcomes).output
        assert (
            f"learned from 0 outcomes, found {90 * len(STREAMS) - too_late} repeated, and rejected {too_late}" in again
        )
        assert published(shop) == first
        assert [shop.inspect(learner["stream"]) for learner in result.learners] == learned
        assert len(shop.dead_letters()) == 2 * too_late


def test_only_the_open_rounds_are_published_and_live_outcomes_settle_them(deployment, backtest, save):
    rows = backtest(day_ahead(), "--json").rows
    left_open = [row for row in rows if row["target"] >= "2024-03-12"]

    replay(deployment, save(day_ahead()))
    drain(deployment, save, "once")
    eventually(lambda: len(published(deployment)) >= len(STREAMS) * OPEN_HOURS)
    assert values(published(deployment)) == expected(left_open)

    deployment.send({"stream": "north", "target": "2024-03-12T00:00:00Z", "value": 100.0})
    deployment.flush()
    eventually(lambda: deployment.inspect("north").get("rounds") == HOURS - OPEN_HOURS + 1)


def test_it_reports_what_was_learned_and_fails_where_new_rounds_were_not(kafka, redis_url, name, tmp_path, save):
    def replay_rounds(targets, stream="s", outcome=1, status=0, horizon=1):
        rows = "".join(f"{stream},{target},{horizon},{outcome},2\n" for target in targets)
        return shop.run("replay", save(f"stream,target,horizon,outcome,a\n{rows}"), "--step=1", status=status).output

    with Deployment(kafka, redis_url, name, tmp_path, '[[policy]]\nrule = "mean"\nrange = [0, 9]\n') as shop:
        assert "Queued. Start a worker." in replay_rounds(range(1000, 1200))
        shop.start_worker().wait_until_serving()
        assert "learned from 200 outcomes, found 10 repeated, and rejected 0" in replay_rounds(range(800, 1010))
        shop.wait_for("s", 400)

        weekdays = [target for target in range(500) if target % 7 < 5]
        assert "learned from 358 outcomes" in replay_rounds(weekdays, "shut")
        shop.wait_for("shut", 358)
        assert "learned from 0 outcomes, found 358 repeated" in replay_rounds(weekdays, "shut")
        assert "learned from 0 outcomes, found 50 repeated" in replay_rounds(weekdays[50:100], "shut")
        weekends = [target for target in range(70, 140) if target % 7 >= 5]
        for unseen in ([5, 6], weekends, range(70, 140), range(500)):
            assert "can no longer tell apart" in replay_rounds(unseen, "shut", status=1)

        assert "took 1 correction" in replay_rounds([999], outcome=2)
        assert "never seen" in replay_rounds([2000], outcome=99, status=1)
        assert "never seen" in replay_rounds([1199], horizon=2, status=1)


def test_a_bad_forecast_is_sent_apart_from_the_good_ones(save):
    history = read_history(save("target,outcome,expert,p_H,p_A\n1,H,a,0.5,0.5\n1,H,b,0.9,0.9\n2,,a,1,0\n2,,b,0,1"))
    sent = [(list(event.forecasts), quiet) for _, event, quiet in replay_events(history) if isinstance(event, Advice)]
    assert sent == [(["a"], True), (["b"], True), (["a", "b"], False)]


def test_a_second_replay_leaves_an_open_round_with_several_cutoffs_alone(tmp_path):
    path, driver, runs = tmp_path / "history.csv", Driver({}), []
    path.write_text(
        "target,cutoff,horizon,outcome,a,b\n1,0,d,1,1,5\n9,1,d,,1,5\n9,2,d,,2,6\n3,2,d,1,1,5\n4,3,d,1,1,5\n"
    )
    for _ in range(2):
        for stamp, event, quiet in replay_events(read_history(path)):
            with suppress(RejectedError):
                driver.send(event, stamp, quiet=quiet)
        driver.finish()
        runs.append([prediction.value for prediction in driver.published()])
    assert runs == [[run_backtest(read_history(path), Plans()).values[-1, 0]], []]


@pytest.mark.parametrize("target", ["2026-01-06+01:00", "2026-01-06-05:00", "2026010618"])
def test_a_time_that_a_loose_parser_would_misread_is_refused(tmp_path, target):
    (path := tmp_path / "history.csv").write_text(f"target,outcome,a\n2026-01-05T00:00Z,1,1\n{target},1,1\n")
    with pytest.raises(HedgerowError, match="line 3"):
        read_history(path)
