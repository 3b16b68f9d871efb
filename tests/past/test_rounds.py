"""Which rounds a history and a report have, and what they say of them."""

import json
import re

import pytest

from hedgerow.errors import HedgerowError
from hedgerow.events import limits
from tests.past.desk import Desk


def scores_in(report):
    return {each["name"]: (each["rounds"], each["loss"]) for each in report["scores"]}


def test_a_file_has_each_round_with_its_last_outcome_and_both_values(tmp_path):
    desk = Desk(rule="mean")
    desk.now = 1_767_222_000_000
    for hour in range(4):
        desk.advise(f"2026-01-01T0{hour}:00Z", {"a": 1, "=b": 3}, "-s", complete=True)
    desk.override("2026-01-01T01:00Z", 9.5, "-s")
    for hour, value in [(0, 5), (1, 6), (2, 7), (0, 8)]:
        desk.observe(f"2026-01-01T0{hour}:00Z", value, "-s")
    desk.observe("2026-01-01T02:00Z", None, "-s", withdraw=True)
    desk.exclude("a")
    assert desk.write(tmp_path / "history.csv").read_text().replace('"', "").splitlines() == [
        "stream,target,cutoff,outcome,'=b,a,hedgerow_published,hedgerow_combined,hedgerow_issued,hedgerow_excluded",
        "'-s,2026-01-01T00:00:00Z,2025-12-31T23:00:00.001Z,8,3,1,2,2,2025-12-31T23:00:00.001Z,",
        "'-s,2026-01-01T01:00:00Z,2025-12-31T23:00:00.002Z,6,3,1,9.5,2,2025-12-31T23:00:00.005Z,",
        "'-s,2026-01-01T02:00:00Z,2025-12-31T23:00:00.003Z,,3,1,2,2,2025-12-31T23:00:00.003Z,",
        "'-s,2026-01-01T03:00:00Z,2026-01-01T02:00:00Z,,3,1,3,3,2025-12-31T23:00:00.011Z,[a]",
    ]


def test_a_round_that_moves_to_the_topic_while_it_is_read_comes_once():
    desk = Desk(rule="mean", keep=3).play(range(60))
    desk.advise(60, {"a": 60, "b": 64}, complete=True)
    earlier = desk.state()
    desk.observe(60, 61)
    desk.play(range(61, 140))
    frame = desk.frame(earlier)
    assert list(frame.target) == list(range(128))
    assert list(frame.outcome) == list(frame.target + 1)


def test_rounds_that_an_import_or_a_delete_brings_back_come_once():
    desk = Desk(rule="mean", keep=3).play(range(70))
    desk.advise(70, {"a": 70, "b": 74}, complete=True)
    [export] = desk.state()
    desk.observe(69, 500)
    desk.observe(70, 71)
    desk.play(range(71, 80))
    desk.import_(export)  # It lacks the correction, and has round 70 open.
    desk.play(range(80, 150))
    expected = {target: 500 if target == 69 else target + 1 for target in range(150)}
    assert list(zip(desk.frame().target, desk.frame().outcome, strict=True)) == list(expected.items())

    desk.command("delete", b"s")
    desk.play(range(140, 160), offset=1000)
    expected |= {target: target + 1001 for target in range(140, 160)}
    assert list(zip(desk.frame().target, desk.frame().outcome, strict=True)) == list(expected.items())


def test_a_range_is_in_each_streams_timezone_and_a_date_has_its_whole_day():
    desk = Desk({"streams": "jp/*", "timezone": "Asia/Tokyo", "rule": "mean"}, {"rule": "mean"}).play(
        [1, 2, 3], "count"
    )
    for stream in ("jp/load", "uk/load"):
        for day, hour in [(1, 14), (1, 15), (2, 14), (2, 15), (3, 0)]:
            desk.advise(f"2026-01-0{day}T{hour:02}:00Z", {"a": 1}, stream, complete=True)
    frame = desk.frame(start="2026-01-02", end="2026-01-02")
    assert list(frame.stream + frame.target.dt.strftime(" %d %H")) == [
        *("jp/load 01 15", "jp/load 02 14"),
        *("uk/load 02 14", "uk/load 02 15"),
    ]
    assert set(desk.frame(streams="jp/*").stream) == {"jp/load"}
    assert list(desk.frame(start="2").target) == [2, 3]
    with pytest.raises(HedgerowError, match=r"integers.*times.*--streams"):
        desk.frame()
    with pytest.raises(HedgerowError, match="not an ISO 8601 time"):
        desk.frame(start="January")


@pytest.fixture(scope="module")
def steered():
    desk = Desk({"streams": "abs", "loss": "absolute", "rule": "mean"}, {"rule": "mean", "keep": 0}).play(range(10))
    desk.play(range(5), "abs").play(range(3), "t")
    desk.advise(10, {"a": 10, "b": 14}, complete=True)
    desk.override(10, 14)
    desk.observe(10, 11)
    desk.exclude("b")
    desk.play([11, 12])
    desk.advise(13, {"a": 77}, complete=True)
    return desk


def test_a_report_scores_what_was_published_and_what_it_replaced(steered):
    report = steered.report(streams="s")
    scores = scores_in(report)
    assert scores["published"] == (13, 12 + 9)
    assert scores["without overrides"] == scores["mean"] == (13, 13)
    assert (scores["a"], scores["b"], scores["b (excluded)"]) == ((13, 13), (11, 99), (2, 18))
    assert report["summary"][2].startswith("Overridden: 1 scored round. Their RMSE is 3.0000, and would have been 1.00")
    [learner] = report["learners"]
    assert (learner["rounds"], learner["loss"], learner["combined_loss"]) == (13, 21, 13)
    assert scores_in(steered.report(streams="s", start="2", end="4"))["published"] == (3, 3)


def test_the_table_is_the_same_by_learner_as_with_a_page(steered):
    by_learner, whole = steered.report(), steered.report(with_page=True)
    assert [each["loss_name"] for each in by_learner["learners"]] == ["absolute", "square", "square"]
    assert by_learner["summary"] == whole["summary"]
    assert [pytest.approx(each) for each in by_learner["scores"]] == whole["scores"]


@pytest.mark.parametrize("selection", [{}, {"end": "3"}, {"start": "13"}])
def test_a_page_draws_the_open_curve_whatever_its_range(steered, selection):
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', steered.page(**selection))[1])
    [curve] = data["curves"]
    assert (curve["stream"], curve["targets"], curve["lines"]) == ("s", [13], [["prediction", [77]]])


def test_a_page_has_a_limit_and_the_table_has_none(steered, monkeypatch):
    monkeypatch.setattr(limits, "REPORT_NUMBERS", 20)
    with pytest.raises(HedgerowError, match="up to 20 forecasts"):
        steered.page()
    assert steered.report()["learners"]
