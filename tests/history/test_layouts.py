"""Outcomes in a file of their own, hubs, workbooks, and the options that choose columns."""

import io
import json
import shutil
import zipfile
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
        ("oracle-output.csv", "as_of,date,location,oracle_value\n2026-06-01,2026-01-10,07,30"),
        ("time-series.csv", "date,target,location,observation\n2026-01-10,wk inc flu,07,30"),
        ("latest/flu.csv", "truth_date,location,value\n2026-01-10,07,30"),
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


@pytest.mark.parametrize("with_oracle", [False, True])
def test_a_hubs_vintages_arrive_when_they_were_released(read, hub, with_oracle):
    series = write(hub / "target-data/time-series.csv", TIME_SERIES)
    if with_oracle:
        write(hub / "target-data/oracle-output.csv", ORACLE)
    history = read(hub)
    assert history.outcomes.value.tolist() == [25, 30]
    assert history.outcomes.time.tolist() == read(hub, outcomes=series).outcomes.time.tolist()


def test_a_hubs_truth_may_be_spread_over_files_that_name_their_columns_differently(read, hub):
    write(hub / "target-data/a.csv", "date,location,value\n2026-01-10,07,30")
    write(hub / "target-data/b.csv", "location,target_end_date,observation\n07,2026-01-17,31")
    write(hub / "target-data/locations.csv", "location,population\n07,900")
    write(hub / "target-data/old/a.csv", "date,location,value\n2026-01-10,07,25")
    assert outcomes(read(hub)) == [("07", "2026-01-10", 30), ("07", "2026-01-17", 31)]


@pytest.mark.parametrize(
    "name",
    [
        "model-output/a-seir/round7-a-seir.snappy.parquet",
        "model-output/a-seir/2026/part-0.parquet",
        "model-output/model_id=a-seir/part-0.parquet",
        "a-seir/autumn-a-seir.parquet",
        "2026-01-10/2026-01-10-a-seir.gz.parquet",
        "2025_2026_1-a-seir.zstd.parquet",
    ],
)
def test_a_hubs_model_is_named_whatever_its_files_are_called(read, tmp_path, name):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    pl.read_csv(MODEL_OUTPUT.encode(), infer_schema=False).write_parquet(path)
    assert read(tmp_path).experts == read(path).experts == ["a-seir"]


def test_a_zipped_hub_is_read_as_its_folder_is(read, hub, tmp_path):
    write(hub / "target-data/oracle-output.csv", ORACLE)
    archive = shutil.make_archive(str(tmp_path / "download"), "zip", tmp_path, hub.name)
    assert events(read(tmp_path / archive)) == events(read(hub))


def test_a_hubs_configuration_gives_its_steps_and_its_columns(read, tmp_path):
    targets = [{"target_keys": {"target": name}, "time_unit": unit} for name, unit in [("a", "day"), ("b", "week")]]
    task = {"task_ids": {"issued": {"optional": ["2026-01-05"]}}, "target_metadata": targets}
    write(tmp_path / "hub-config/tasks.json", json.dumps({"rounds": [{"round_id": "issued", "model_tasks": [task]}]}))
    write(tmp_path / "hub-config/target-data.json", '{"date_col": "day"}')
    write(tmp_path / "hub-config/admin.json", '{"model_output_dir": "forecasts"}')
    rows = "".join(f"2026-01-05,2,X,{name},mean,NA,1\n" for name in "ab")
    write(tmp_path / "forecasts/m/1.csv", "issued,horizon,location,target,output_type,output_type_id,value\n" + rows)
    write(tmp_path / "target-data/counts.csv", "day,location,value,target\n2026-01-07,X,3,a\n2026-01-19,X,4,b")
    assert read(tmp_path).rounds.outcome.tolist() == [3, 4]
    write(tmp_path / "hub-config/tasks.json", "{")
    with pytest.raises(HistoryError, match=r"tasks\.json cannot be read"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("experts", "bounds"),
    [
        ("yhat", "yhat_lower,yhat_upper"),
        ("ETS,Net", "Net-q-10,Net-q-2.5,Net-median,Net_ql0.1,Net-lo-80,ETS_q0.90"),
        ("Net-median,ETS", "Net-lo-90,Net-hi-90"),
        ("Net-median", "Net_ql0.1"),
        ("gam_q0.1,gam_q0.5,gam_q0.9,ar", ""),
        ("gam,p50", ""),
        ("gam", "gam_lo,gam_hi,gam.lwr,gam.upr,gamLower,lower_gam,GAM_upper_95,gam_p5,gam_P50,gam_sd,gam 95.0%"),
        ("gbm_mean,ar", "gbm_q10,gbm_q50,gbm_q90"),
        ("Point Forecast", "Lo 80,Hi 80"),
        ("mean", "mean_ci_lower,mean_ci_upper,mean_se,0.1,0.5,0.9"),
        ("forecast", "lower,upper,lower_bound,p10,p90"),
        ("Forecast [MW]", "Forecast P10 [MW],Forecast P90 [MW]"),
        ("low,mid,high,mean,median", ""),
        ("lower,upper", ""),
        ("ens_mean,ens_median,ecmwf,ecmwf_high_res,flower", ""),
        ("p1,p2,p10,p50,ar,ar_p1,ar_p12", ""),
    ],
)
def test_a_models_bounds_are_no_experts_unless_they_are_chosen(read, experts, bounds):
    names = f"{experts},{bounds}".strip(",").split(",")
    content = f"target,outcome,{','.join(names)}\n1,1{',2' * len(names)}"
    assert read(content).experts == sorted(experts.split(","))
    assert read(content, experts=names).experts == sorted(names)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000", " \u200b"])
def test_names_that_differ_in_their_kind_of_space_are_one(read, save, space):
    content = f"stream,target,expert,value\nPort East,1,my gam,1\nPort{space}East,2,my{space}gam,1"
    history = read(
        content,
        outcomes=save(f"stream,target,Real{space}load\nPort{space}East,1,5"),
        columns={"outcome": ["Real load"]},
    )
    assert (history.experts, outcomes(history)) == (["my gam"], [("Port East", 1, 5)])


def test_merged_cells_hold_for_all_their_rows(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:D1", "Load")
        for at, row in enumerate(
            [["", "target", "outcome", "a"], ["", "", "MW", "MW"], ["", 1, 1, 2], ["", 2, 1, 2]], 1
        ):
            sheet.write_row(at, 0, row)
        sheet.merge_range("A2:A3", "stream")
        sheet.merge_range("A4:A5", "de")
    assert outcomes(read(file.getvalue())) == [("de", 1, 1), ("de", 2, 1)]


def test_merged_cells_hold_in_opendocument_too(read):
    def row(first, *texts):
        cells = "".join(
            f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>' for text in texts
        )
        return f"<table:table-row>{first}{cells}</table:table-row>"

    spanning = 'table:number-rows-spanned="2" office:value-type="string"'
    merged = f"<table:table-cell {spanning}><text:p>de</text:p></table:table-cell>"
    rows = (
        row("", "stream", "target", "outcome", "a") + row(merged, 1, 1, 2) + row("<table:covered-table-cell/>", 2, 1, 2)
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="Load">{rows}</table:table>'
        archive.writestr("content.xml", f"<office:document-content {spaces}>{table}</office:document-content>")
    assert outcomes(read(file.getvalue())) == [("de", 1, 1), ("de", 2, 1)]


@pytest.mark.parametrize(
    "pattern",
    [
        "{model}.csv",
        "{model}/2026-02-1{day}.csv",
        "2026021{day}/{model}.csv",
        "{model}_2026-02-1{day}.csv",
        "runs/m={model}/{day}.csv",
    ],
)
@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("mw", "{}"),
        ("value", "{}"),
        ("yhat,yhat_lower", "{},0"),
        ("q0.1,q0.9", "{},9"),
        ("quantile,value", "0.1,{}\n{day},5,0.9,9"),
    ],
)
def test_each_model_may_have_its_own_files(read, tmp_path, pattern, header, cells):
    for day in (1, 2):
        for value, model in enumerate(["ar", "gam2"]):
            path = tmp_path / "all" / pattern.format(model=model, day=day)
            before = path.read_text() if path.exists() else f"target,outcome,{header}\n"
            write(path, f"{before}{day},5,{cells.format(value, day=day)}\n")
    history = read(tmp_path / "all")
    assert (history.experts, history.advice.forecast[:, 0].tolist()) == (["ar", "gam2"], [0, 1, 0, 1])
    assert read(tmp_path / "all", experts=["ar"]).experts == ["ar"]


def test_the_outcomes_may_lie_among_the_models_files(read, tmp_path):
    write(tmp_path / "a.csv", "target,mw\n1,1")
    write(tmp_path / "b.csv", "target,mw\n1,2")
    history = read(
        tmp_path,
        outcomes=write(tmp_path / "actual.csv", "target,mw\n1,3"),
        columns={"outcome": ["mw"], "value": ["mw"]},
    )
    assert (history.experts, outcomes(history)) == (["a", "b"], [("default", 1, 3)])


def test_parts_of_one_models_history_are_not_taken_for_models(read, tmp_path):
    write(tmp_path / "january.csv", "target,outcome,mw\n1,1,1\n2,1,1\n3,1,1")
    write(tmp_path / "copy.csv", "target,outcome,mw\n1,1,1\n2,1,1\n3,1,1")
    write(tmp_path / "february.csv", "target,outcome,mw\n3,1,1\n4,1,1\n5,1,1")
    assert read(tmp_path).experts == ["mw"]
    write(tmp_path / "february.csv", "target,outcome,mw\n3,1,2\n4,1,1\n5,1,1")
    with pytest.raises(HistoryError, match="disagrees"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("quantile", "0.1", "0.9"),
        ("quantile_level", ".1", "0.90"),
        ("Percentile", "10", "90"),
        ("level", "P10", "P90"),
        ("tau", "10%", "90%"),
    ],
)
def test_each_quantile_may_have_a_row(read, name, low, high):
    expected = events(read("target,outcome,expert,q0.1,q0.9\n1,5,a,1,2\n1,5,b,3,4"))
    long = f"1,,a,{low},1\n1,,a,{high},2\n1,5,a,mean,7\n1,,b,{high},4\n1,,b,{low},3"
    assert events(read(f"target,outcome,expert,{name},value\n{long}")) == expected
    assert events(read(f"target,outcome,{name},a,b\n1,5,{low},1,3\n1,5,{high},2,4")) == expected


def test_a_column_of_fractions_that_tells_no_rows_apart_holds_no_levels(read):
    assert read("target,outcome,expert,level,value\n1,5,a,0.1,1\n2,5,a,0.9,1").kind == "numbers"


def test_levels_that_most_experts_lack_are_used_only_on_request(save):
    path = save("target,outcome,expert,q0.1,q0.25,q0.9\n1,5,a,1,,9\n1,5,b,2,3,8")
    result = hedgerow.backtest(path, "mean")
    assert (sorted(result.learners[0].experts), list(result.predictions)[2:]) == (["a", "b"], ["q0.1", "q0.9"])
    with pytest.warns(UserWarning, match="lacks"):
        assert list(hedgerow.backtest(path, "mean", quantiles=[0.25]).learners[0].experts) == ["b"]


@pytest.mark.parametrize(
    ("header", "sound", "absurd"),
    [
        ("a,b", "1,5,1,\n2,5,1,2", "1,5,,-1e51"),
        ("a,b", "1,5,1,\n2,5,1,2", "3,1e60,,"),
        ("expert,q0.1,q0.9", "1,5,a,1,2", "1,5,b,1,1e300"),
        ("expert,quantile,value", "1,5,a,0.1,1\n1,5,a,0.9,2", "1,5,b,0.9,1e60\n1,5,b,0.1,1"),
    ],
)
def test_an_absurd_number_costs_only_its_own_forecast(read, header, sound, absurd):
    history = read(f"target,outcome,{header}\n{absurd}\n{sound}")
    assert events(history) == events(read(f"target,outcome,{header}\n{sound}"))
    assert any("1e+50" in note and "line 2" in note for note in history.notes)


@pytest.mark.parametrize("content", ["outcome,a\n5,1\n,7\n6,2", '"","outcome","a"\n"1",5,1\n"2",NA,7\n"4",6,2'])
def test_with_no_time_column_rows_are_rounds(read, content):
    assert events(read(content)) == events(read("target,outcome,a\n1,5,1\n2,,7\n3,6,2"))


def test_a_frame_with_no_time_column_counts_each_streams_rows():
    frame = pd.DataFrame({"stream": list("xyxy"), "y": [1, 2, 4, 3], "a": [5, 6, 8, 7]})
    predictions = hedgerow.backtest(frame, "mean").predictions
    assert predictions.to_numpy().tolist() == [["x", 1, 5], ["x", 2, 8], ["y", 1, 6], ["y", 2, 7]]


@pytest.mark.parametrize("actual", ["outcome\n5", "target,outcome\n1,5\n2,6"])
def test_rows_are_paired_in_order_only_where_both_files_are_alike(read, save, actual):
    with pytest.raises(HistoryError, match="no column 'target'"):
        read("a,b\n1,2\n3,4", outcomes=save(actual))


@pytest.mark.parametrize(
    ("right", "typed"),
    [("wk inc flu,1", "wk\u00a0inc flu,1"), ("target_end_date", "Target End Date"), ("2026-01-03", "46025")],
)
def test_a_hubs_file_that_went_through_a_spreadsheet_gives_the_same_events(read, save, right, typed):
    content = MODEL_OUTPUT.replace("\n2026", "\nm,2026").replace("reference_date", "model_id,reference_date")
    actual = save(ORACLE.replace("wk inc flu,07,q", "wk inc\u00a0flu,07,q"))
    history = read(content.replace(right, typed), outcomes=actual)
    assert events(history) == events(read(content, outcomes=save(ORACLE)))


def test_a_models_files_may_have_further_columns(read, tmp_path):
    write(tmp_path / "a.csv", "target,outcome,mw,wind\n1,3,1,9")
    write(tmp_path / "b.csv", "target,outcome,mw,wind\n1,3,2,9")
    assert events(read(tmp_path, experts=["mw"]))[0].forecasts == {"a": 1, "b": 2}


def test_some_of_a_hubs_files_may_name_their_model(read, hub):
    named = MODEL_OUTPUT.replace("\n2026", "\nown,2026").replace("reference_date", "model_id,reference_date")
    write(hub / "model-output/c/2026-01-10-c.csv", named)
    assert read(hub).experts == ["a-seir", "b-trend", "own"]
