"""A desk's month on real Kafka and Redis: a gate, late and broken models, an override, kills and an emptied Redis."""

import json
import math
from importlib.resources import files

import pandas as pd
import pytest

import hedgerow
from hedgerow.operations import orders
from tests.deployment import eventually

POLICY = '[[policy]]\ngate = "D-1 11:00"\nkeep = 48\nwait = "50ms"'


class Month:
    """Plays a table's days, each at the timestamps that it would have had. `rows` is a wide history of one stream."""

    def __init__(self, deployment, monkeypatch, rows, late, broken):
        self.deployment, self.rows, self.late, self.broken = deployment, rows, late, broken
        self.stream = rows.stream.iloc[0]
        self.experts = list(rows.columns[4:])
        self.days = [day for _, day in rows.groupby(rows.target.str[:10])]
        monkeypatch.setattr(orders, "_now_ms", lambda: self.now)  # Commands are then given on those days too.

    def play(self):
        """The third week's model is broken for five days, and is excluded on the second of them."""
        deployment = self.deployment
        deployment.config.write_text(POLICY)
        worker = deployment.create_topics().start_worker().wait_until_serving()
        for number, day in enumerate(self.days):
            if number >= 2:
                self.at(day, "06:00")
                self.send_readings(self.days[number - 2])
            self.at(day, "09:00")
            factors = {self.broken: 0.5} if 14 <= number < 19 else {}
            self.send_forecasts(day, [name for name in self.experts if name != self.late], factors)
            self.at(day, "12:00" if number % 7 == 5 else "10:00")
            if number % 7 != 5:
                self.send_forecasts(day, [self.late])
                self.at(day, "10:30")
            if number in (15, 21):
                deployment.run("exclude" if number == 15 else "include", self.broken)
            if number == 23:
                deployment.run(
                    "override", self.stream, day.target.iloc[18], day.outcome.iloc[17], "--reason", "a strike"
                )
            if number % 7 == 5:
                self.send_forecasts(day, [self.late])
            if number in (10, 24):
                self.wait_for(self.days[number - 3])
                worker.kill()
                if number == 24:
                    deployment.empty_redis()
                    self.midway = self.history("midway.parquet")  # With no worker, and nothing in Redis.
                worker = deployment.start_worker()
        for day in self.days[-2:]:
            self.now += 86_400_000
            self.send_readings(day)
        self.wait_for(self.days[-1])

    def at(self, day, clock):
        """Move to this time on the day before."""
        self.now = int((pd.Timestamp(f"{day.target.iloc[0][:10]} {clock}Z") - pd.Timedelta(days=1)).timestamp() * 1000)

    def send_forecasts(self, day, experts, factors=None):
        values = {name: day[name] * (factors or {}).get(name, 1) for name in experts}
        self.send(day, forecasts={name: listed(column) for name, column in values.items()})

    def send_readings(self, day):
        self.send(day, values=listed(day.outcome))

    def send(self, day, **fields):
        self.deployment.send({"stream": self.stream, "targets": list(day.target), **fields}, timestamp=self.now)
        self.deployment.flush()

    def wait_for(self, day):
        rounds = self.rows.outcome[self.rows.target <= day.target.iloc[-1]].count()
        eventually(lambda: self.deployment.inspect(self.stream).get("rounds", 0) >= rounds)

    def history(self, name):
        self.deployment.run("history", self.deployment.folder / name)
        return pd.read_parquet(self.deployment.folder / name)

    def bids(self):
        """Each target's last prediction that was issued by its gate, from the topic that a desk reads."""
        bids = {}
        for each in self.deployment.predictions():
            gate = pd.Timestamp(each["target"]).floor("D") - pd.Timedelta(hours=13)
            if pd.Timestamp(each["issued"]) <= gate:
                bids[each["target"]] = each
        return [bids[target] for target in self.rows.target]


def listed(column):
    return [None if math.isnan(value) else value for value in column]


def check(month):
    """Returns the report."""
    deployment, rows = month.deployment, month.rows
    bids = month.bids()
    published = pd.Series([bid["value"] for bid in bids], rows.index)
    combined = pd.Series([bid.get("override", {}).get("combined", bid["value"]) for bid in bids], rows.index)
    assert sum("override" in bid for bid in bids) == 1
    assert sum(month.broken not in bid["weights"] + bid.get("set_aside", []) for bid in map(by_name, bids)) == 6 * 24
    assert {letter["reason"] for letter in deployment.dead_letters()} == {"late_advice"}

    page = deployment.folder / "month.html"
    report = json.loads(deployment.run("report", page, "--json").stdout)
    scores = {each["name"]: each for each in report["scores"]}
    for name, values in (("published", published), ("without overrides", combined)):
        assert scores[name]["rounds"] == rows.outcome.count()
        assert scores[name]["score"] == pytest.approx(((values - rows.outcome) ** 2).mean() ** 0.5, rel=1e-12)
    assert scores[f"{month.broken} (excluded)"]["rounds"] == 6 * 24
    assert "Hedgerow report" in page.read_text("utf-8")

    history = month.history("month.parquet")
    assert list(history.target) == list(pd.to_datetime(rows.target))
    assert list(history.hedgerow_published) == list(published)
    assert list(month.midway.target) == list(history.target[: len(month.midway)])
    assert len(month.midway) >= 22 * 24
    backtest = hedgerow.backtest(history, config=deployment.config)
    assert list(backtest.predictions.prediction) == pytest.approx(list(combined), rel=0, abs=1e-9)
    return report


def by_name(prediction):
    return prediction | {"weights": list(prediction["weights"])}


def test_the_report_gives_the_rmse_of_what_was_published_at_each_gate(deployment, monkeypatch):
    rows = pd.read_csv(files("hedgerow.demo") / "data/load.csv.gz")
    month = Month(deployment, monkeypatch, rows[rows.target.str.startswith("2014-11")], "regression", "yesterday")
    month.play()
    check(month)

    week = deployment.run("report", "--from", "2014-11-03", "--to", "2014-11-09").stdout
    assert "168 published rounds of 1 stream; 168 scored." in week
    assert "no rounds" in deployment.run("report", "--streams", "other", status=1).stderr
    assert "must end in" in deployment.run("history", deployment.folder / "month.txt", status=2).stderr
