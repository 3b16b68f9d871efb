"""The report's page and the data in it."""

import json
import re
from html.parser import HTMLParser
from importlib.resources import files

import pytest

from hedgerow.history.report import page as report
from tests.history.test_command import CLASSES, POINTS, QUANTILES


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.text, self.tags, self.attributes = text, [], set()
        self.feed(text)
        self.data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)


@pytest.fixture
def page(backtest, tmp_path):
    def make(content, *options):
        backtest(content, "--report", tmp_path / "report.html", *options)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return make


def test_the_page_needs_nothing_else(page):
    made = page(POINTS)
    assert not made.attributes & {"src", "href"}
    assert set(re.findall(r"https?://[^\"]*|url\(|@import", made.text)) == {"http://www.w3.org/2000/svg"}


def test_it_draws_what_the_engine_did(page):
    content = "target,outcome,low,high\n1,0,0,1\n2,0,0,1\n3,,0,1\n4,0,0,1"
    (learner,) = page(content, "--rule=follow_the_leader").data["learners"]
    assert (learner["targets"], learner["outcomes"]) == ([1, 2, 3, 4], [0, 0, None, 0])
    assert (learner["lines"], learner["spread"]) == ([["prediction", [0.5, 0, 0, 0]]], [[0] * 4, [1] * 4])
    assert (learner["at"], learner["weights"]) == ([1, 2, 4], [["low", [1, 1, 1]], ["high", [0, 0, 0]]])
    assert (learner["regret"], learner["bound"]) == ([0.25] * 3, [None] * 3)


def test_regret_stays_under_its_bound_on_real_data(page):
    data = page((files("hedgerow.demo") / "data" / "load.csv.gz").read_bytes(), "--rule=adahedge").data
    (learner,) = data["learners"]
    assert len(learner["at"]) > 300 and learner["at"] == sorted(learner["at"])
    assert all(regret <= bound for regret, bound in zip(learner["regret"], learner["bound"], strict=True))


def test_each_kind_of_forecast_has_its_chart(page):
    (classes,) = page(CLASSES, "--rule=mean").data["learners"]
    assert (classes["lines"], classes["outcomes"]) == ([["P(H)", [0.6, 0.35]], ["P(A)", [0.4, 0.65]]], [0.6, 0.65])
    (quantiles,) = page(QUANTILES, "--rule=mean").data["learners"]
    assert (quantiles["lines"], quantiles["bands"][0]) == ([["quantile 0.5", [5]]], ["quantiles 0.1 to 0.9", [2], [10]])
    (intervals,) = page(POINTS, "--set=intervals=[0.9]").data["learners"]
    assert [band[0] for band in intervals["bands"]] == ["90% interval"]


def test_names_stay_text(page):
    name = "</script><!--<img src=x>"
    made = page(f"stream,target,outcome,{name},{name}-lo-9\n{name},1,1,2,3")
    assert (made.tags.count("script"), made.tags.count("img")) == (2, 0)
    assert made.data["learners"][0]["stream"] == made.data["learners"][0]["weights"][0][0] == name


def test_every_stream_is_ranked_and_the_extremes_are_drawn(page, monkeypatch):
    monkeypatch.setattr(report, "LEARNERS_DRAWN", 10)
    rows = [f"s{s},{t},{0 if t == 1 else s / 1000},0,1" for s in range(1000) for t in (1, 2)]
    learners = page("\n".join(["stream,target,outcome,a,b", *rows]), "--rule=follow_the_leader").data["learners"]
    assert len(learners) == 1000 and learners[-1]["stream"] == "s0"
    assert [rank for rank, one in enumerate(learners) if "weights" in one] == [*range(5), *range(995, 1000)]


def test_a_history_with_no_outcome_has_a_page(page):
    assert page("target,outcome,a\n1,,1").data["learners"] == []
