"""Outcomes in a file of their own, hubs, workbooks, and the options that choose columns."""

import io
from datetime import date, datetime, time

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import hedgerow
from hedgerow import Advice, HistoryError, Outcome
from hedgerow.history.events import Timeline


def events(history):
    return [event for chunk in Timeline(history).chunks() for event in chunk.events]


def outcomes(history):
    return [(event.stream, event.target, event.value) for event in events(history) if isinstance(event, Outcome)]


def test_outcomes_in_their_own_file_give_the_joined_files_events(read, save):
    columns = {"stream": ["site", "gas"], "target": ["Datum von"], "outcome": ["Netzlast"]}
    forecasts = "site;gas;Datum von;a\nZürich;o3;13.01.2026 00:00;1.200,5\nBern;o3;13.01.2026 00:00;7"
    joined = "stream,target,outcome,a\nZürich/o3,2026-01-13 00:00,3,1200.5\nBern/o3,2026-01-13 00:00,,7"
    for names in ("gas,site,Datum von", "note,stream,target"):
        end = "/o3" if "stream" in names else ""
        actual = f"{names},Netzlast\no3,Zu\u0308rich{end},2026-01-13 00:00,3\no3,Chur{end},2026-01-13 00:00,4"
        history = read(forecasts, columns=columns, outcomes=save(actual))
        assert events(history) == events(read(joined))
        assert "These streams have no outcomes: 'Bern/o3'." in history.notes


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("stream,target,outcome\n7,1,1", "none of its streams, '7'"),
        ("target,outcome\n1,1", "columns for a stream"),
        ("stream,target,outcome\n07,2026-01-01,1", "both be times"),
        ("stream,target,outcome\n07,1,1\n07,1,2", "line 3.*disagrees"),
        ("stream,target,load\n07,1,1", "--outcome-column"),
    ],
)
def test_outcomes_that_do_not_fit_are_refused_by_their_files_name(read, save, content, words):
    path = save(content)
    with pytest.raises(HistoryError, match=f"{path.name}: .*{words}"):
        read("stream,target,a\n07,1,1\n08,1,1", outcomes=path)


def test_a_column_option_may_be_for_the_outcomes_alone(read, save):
    actual = save("location,parameter,value,unit,datetimeUtc\nnorth,o3,52,ppb,2026-01-13T00:00:00Z")
    forecasts = "stream,target,a\nnorth/o3,2026-01-13 00:00,50"
    history = read(forecasts, outcomes=actual, columns={"stream": ["location", "parameter"], "target": ["datetimeUtc"]})
    assert outcomes(history) == [("north/o3", "2026-01-13T00:00:00Z", 52)]
    with pytest.raises(HistoryError, match=r"'site'.*--stream-column"):
        read(forecasts, outcomes=actual, columns={"stream": ["site"], "target": ["datetimeUtc"]})


def test_an_expert_may_have_the_name_of_the_outcomes_column(read, save):
    history = read(
        "target,load\n1,5", outcomes=save("target,load\n1,6"), columns={"outcome": ["load"]}, experts=["load"]
    )
    assert events(history) == [Advice("default", 1, {"load": 5}, complete=True), Outcome("default", 1, 6)]


def test_classes_may_come_from_a_file_of_outcomes(read, save):
    history = read("target,expert,p_RAIN,p_dry\n1,a,.2,.8", outcomes=save("target,outcome\n1,rain"))
    assert outcomes(history) == [("default", 1, "rain")]


RELEASES = "target,as_of,outcome\n1,9,30\n1,3,10\n1,4,10\n1,5,20\n2,1,7\n3,,8"


def test_each_release_with_news_arrives_at_its_time_and_the_last_is_scored(read, save):
    history = read("target,a\n1,0\n2,0\n3,0\n4,0", outcomes=save(RELEASES))
    assert [(type(event), event.target) for event in events(history)] == [
        *((Advice, 1), (Advice, 2), (Outcome, 2), (Advice, 3), (Outcome, 1), (Outcome, 3), (Advice, 4)),
        *((Outcome, 1), (Outcome, 1)),
    ]
    assert history.outcomes.time.tolist() == [3, 5, 9, 2, 3]
    assert history.outcomes.value.tolist() == [10, 20, 30, 7, 8]
    assert history.rounds.outcome[:3].tolist() == [30, 7, 8]


@pytest.mark.parametrize(
    "forecasts",
    ["target,a,b\n1,1,4\n2,,5\n3,2,9", "target,expert,q0.1,q0.9\n1,a,1,4\n1,b,2,9\n2,a,0,5\n3,b,2,9"],
)
def test_scores_are_on_the_last_values(save, forecasts):
    """The mean learns nothing, so its predictions are the same whichever release it is told."""
    revised = hedgerow.backtest(save(forecasts), "mean", outcomes=save(RELEASES))
    final = hedgerow.backtest(save(forecasts), "mean", outcomes=save("target,outcome\n1,30\n2,7\n3,8"))
    for name in ("loss", "combination_loss", "rounds"):
        assert revised.scores[name] == pytest.approx(final.scores[name])
    for name in ("loss", "regret", "average_loss"):
        assert getattr(revised.learners[0], name) == pytest.approx(getattr(final.learners[0], name))


def test_no_prediction_sees_an_outcome_before_its_release():
    forecasts = pl.DataFrame({"target": range(100), "low": 0, "high": 10})
    actual = pl.DataFrame({"target": range(100), "as_of": range(3, 103), "outcome": 0})
    result = hedgerow.backtest(forecasts, "follow_the_leader", outcomes=actual)
    assert result.predictions["prediction"].to_list() == [5] * 4 + [0] * 96


def test_chosen_experts_spare_the_other_columns(read):
    history = read("target,outcome,status,Gam,status,ar,value\n1,1,V,2,V,3,4", experts=["gam", "value"])
    assert events(history)[0].forecasts == {"Gam": 2, "value": 4}
    with pytest.raises(HistoryError, match=r"no expert 'gbm'.*'ar'"):
        read("target,outcome,ar\n1,1,2", experts=["gbm"])


def test_chosen_experts_of_a_long_file_keep_the_outcomes_of_the_others(read):
    history = read("target,outcome,expert,value\n1,5,a,1\n1,,b,2", experts=["b"])
    assert history.experts == ["b"]
    assert events(history) == [Advice("default", 1, {"b": 2}, complete=True), Outcome("default", 1, 5)]


def test_a_further_word_is_missing_however_its_number_is_written(read):
    history = read("target,outcome,a,b,c\n1,-999.0,Calm (x),-999,2", missing=["-999", "calm (x)"])
    assert events(history) == [Advice("default", 1, {"c": 2}, complete=True)]


def test_a_name_in_one_unicode_form_keeps_it(read):
    assert read("stream,target,outcome,a\ne\u0301,1,1,1").streams == ["e\u0301"]


def test_levels_that_differ_by_noise_are_one(read):
    history = read("target,outcome,expert,q0.3,q0.30000000000000004,q5e-1\n1,1,a,1,,2\n1,1,b,,3,4")
    assert events(history)[0].forecasts == {"a": {"0.3": 1, "0.5": 2}, "b": {"0.3": 3, "0.5": 4}}


def test_a_policys_levels_may_have_noise_too(save):
    path = save("target,outcome,expert,q0.30000000000000004,q0.5\n1,1,a,1,2")
    assert hedgerow.backtest(path, "mean", quantiles=[0.1 + 0.2]).learners[0].rounds == 1


def test_a_frame_may_have_its_times_in_an_unnamed_index():
    frame = pd.DataFrame({"Real price": [1, 2], "LEAR": [3, 4]}, pd.date_range("2026-01-01", periods=2))
    predictions = hedgerow.backtest(frame, "mean", columns={"outcome": "Real price"}).predictions
    assert predictions.set_index("target").prediction.to_dict() == frame.LEAR.to_dict()


def test_keys_of_several_columns_come_back_joined():
    frame = pl.DataFrame({"site": "north", "gas": "o3", "day": date(2026, 1, 1), "hour": 6, "y": 1, "a": 2})
    result = hedgerow.backtest(frame, "mean", columns={"stream": ["site", "gas"], "target": ["day", "hour"]})
    assert result.predictions.rows() == [("north/o3", datetime(2026, 1, 1, 6), 2)]


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows, 1):
                for j, cell in enumerate(row, 1):
                    style = {date: "d/m/yy", time: "hh:mm"}.get(type(cell))
                    sheet.write(i, j, cell, style and book.add_format({"num_format": style}))
    return file.getvalue()


SHEET = [["Load, in MW"], ["stream", "target", "time", "outcome", "a"], [7, date(2026, 1, 2), time(1), 1.5, 0.125]]


def test_a_workbook_gives_the_sheet_that_has_the_columns(read):
    history = read(workbook(Notes=[["About"]], Load=SHEET), columns={"target": ["target", "time"]})
    assert events(history) == events(read("stream,target,outcome,a\n7,2026-01-02 01:00,1.5,0.125"))


def test_a_sheet_is_chosen_by_name_and_a_fault_by_its_row(read):
    content = workbook(Load=SHEET, Wind=[*SHEET, [7, date(2026, 1, 3), time(1), 1, "calm"]])
    with pytest.raises(HistoryError, match="'Load', 'Wind' with --sheet"):
        read(content)
    with pytest.raises(HistoryError, match="no sheet 'Sun'"):
        read(content, sheet="Sun")
    with pytest.raises(HistoryError, match="row 5, column 'a': 'calm'"):
        read(content, sheet="wind", experts=["a"])


HUB_HEADER = "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value\n"
MODEL_OUTPUT = (
    HUB_HEADER
    + """\
2026-01-10,wk inc flu,-1,2026-01-03,07,quantile,0.5,1
2026-01-10,wk inc flu,0,2026-01-10,07,quantile,0.15000000000000002,2
2026-01-10,wk inc flu,0,2026-01-10,07,quantile,0.5,3
2026-01-10,wk inc flu,1,2026-01-17,07,quantile,0.50,5
2026-01-10,wk inc flu,1,2026-01-17,07,quantile,0.15,4
2026-01-10,wk inc flu,1,2026-01-17,07,sample,s1,9
2026-01-10,wk flu rate change,1,2026-01-17,07,pmf,stable,1
2026-01-10,peak inc flu,NA,NA,07,quantile,0.5,99
"""
)
ORACLE = """\
target_end_date,target,location,output_type,output_type_id,oracle_value
2026-01-10,wk inc flu,07,quantile,NA,30
2026-01-10,wk inc covid,07,quantile,NA,77
2026-01-10,wk inc flu,07,cdf,10,0
2026-01-10,wk inc flu,US,quantile,NA,900
"""
TIME_SERIES = "as_of,date,location,observation\n2026-01-14,2026-01-10,07,25\n2026-01-21,2026-01-10,07,30"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, "utf-8")
    return path


@pytest.fixture
def hub(tmp_path):
    root = tmp_path / "hub [1]"
    write(root / "model-output/README.md", "About")
    write(root / "model-output/a-seir/2026-01-10-a-seir.csv", MODEL_OUTPUT)
    frame = pl.read_csv(MODEL_OUTPUT.encode(), infer_schema=False)
    (root / "model-output/b-trend").mkdir()
    typed = (
        frame.select(reversed(frame.columns))
        .cast({"value": float})
        .with_columns(pl.col("reference_date").str.to_date())
    )
    typed.write_parquet(root / "model-output/b-trend/2026-01-10-b-trend.parquet")
    return root


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("oracle-output.csv", ORACLE),
        ("oracle-output/target=wk%20inc%20flu/part-0.csv", "target_end_date,location,oracle_value\n2026-01-10,07,30"),
        ("time-series.csv", TIME_SERIES),
        ("admissions.csv", "date,location,location_name,value,weekly_rate\n2026-01-10,07,North,30,0.1"),
    ],
)
def test_a_hub_needs_no_options(read, hub, name, content):
    write(hub / "target-data" / name, content)
    history = read(hub)
    assert events(history) == [
        Advice("07", "2026-01-10", {model: {"0.15": 2, "0.5": 3} for model in ("a-seir", "b-trend")}, 0, True),
        Advice("07", "2026-01-17", {model: {"0.15": 4, "0.5": 5} for model in ("a-seir", "b-trend")}, 1, True),
        Outcome("07", "2026-01-10", 30),
    ]
    assert set(history.advice.time.astype("datetime64[us]").tolist()) == {datetime(2026, 1, 3)}
    assert sum("Left out" in note for note in history.notes) == 3


def test_one_file_of_a_hub_finds_its_model_and_its_outcomes(read, hub):
    write(hub / "target-data/oracle-output.csv", ORACLE)
    history = read(hub / "model-output/a-seir/2026-01-10-a-seir.csv")
    assert (history.experts, outcomes(history)) == (["a-seir"], [("07", "2026-01-10", 30)])


def test_a_fault_in_a_hub_names_the_file_and_the_line(read, hub):
    write(hub / "model-output/c/2026-01-10-c.csv", MODEL_OUTPUT.replace("0.50,5", "0.50,five"))
    with pytest.raises(HistoryError, match=r"2026-01-10-c.csv, line 5, column 'value': 'five'"):
        read(hub)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("quantile,0.50", "quantil,0.50", "line 5.*'quantil' is none of"),
        ("quantile,0.50", "quantile,50", "line 5.*no level"),
        ("quantile,0.50", "quantile,0.15", "line 6.*disagrees"),
        (",0,2026", ",now,2026", "line 3.*'now'"),
        ("quantile", "cdf", "one of the output types"),
    ],
)
def test_a_hubs_faulty_row_is_refused(read, right, wrong, words):
    with pytest.raises(HistoryError, match=words):
        read(MODEL_OUTPUT.replace(right, wrong))


def test_a_hubs_further_columns_name_a_stream_only_where_they_tell_rows_apart(read):
    content = "model_id,origin_date,target,horizon,location,name,age,output_type,output_type_id,value\n" + "".join(
        f"a,2026-01-10,wk {target},2,{place},{place}land,{age},mean,NA,1\n"
        for target in ("cases", "deaths")
        for place in "XY"
        for age in ("old", "young")
    )
    history = read(content)
    assert (history.kind, len(history.streams), history.streams[0]) == ("numbers", 8, "X/wk cases/old")
    assert {event.target for event in events(history)} == {"2026-01-24"}
