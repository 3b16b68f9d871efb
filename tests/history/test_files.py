"""A file as people save it gives the clean file's events, or a message with the line and the way out."""

import gzip
import io
import random
import re
import tracemalloc
import zipfile
from datetime import datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hedgerow
from hedgerow import Advice, HistoryError, Outcome
from hedgerow.history.events import read_events
from hedgerow.history.read.sources import cells, files

CLEAN = """\
stream,target,outcome,gam,régression
007,2024-03-05T06:00:00Z,1200.5,1190.25,1300
007,2024-03-14T18:30:00Z,,1210,-3.5
007,2024-03-15T00:00:00Z,990,,1000.125
Zürich,2024-03-05T06:00:00Z,7.5,8,6.25
NA,2024-03-14T18:30:00Z,1,2,3
"""
HEADER, *ROWS = CLEAN.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


def dated(pattern):
    return re.sub(r"2024\S+?Z", lambda found: datetime.fromisoformat(found[0]).strftime(pattern), CLEAN)


def parquet(content):
    frame = pl.read_csv(content.encode(), schema_overrides={"stream": pl.String}, try_parse_dates=True)
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def arrow(write, **options):
    frame = pl.read_csv(CLEAN.encode(), schema_overrides={"stream": pl.Categorical}, try_parse_dates=True)
    write(frame, file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "dots between thousands": SEMICOLONS.replace("1200", "1.200").replace("1300", "1.300"),
    "spaces between thousands": SEMICOLONS.replace("1200", "1\u00a0200").replace("1300", "1 300"),
    "commas between thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("1300", '"1,300"'),
    "a typeset minus": CLEAN.replace("-3.5", "\u22123.5"),
    "exponents": CLEAN.replace("1300", "1.3E+03"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "a space after each comma": CLEAN.replace(",", ", "),
    "every cell quoted": lines(*(",".join(f'"{cell}"' for cell in row.split(",")) for row in CLEAN.splitlines())),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "a byte-order mark before a quote": CLEAN.replace("stream", '"stream"').encode("utf-8-sig"),
    "Arrow": arrow(pl.DataFrame.write_ipc),
    "compressed Arrow": arrow(pl.DataFrame.write_ipc, compression="zstd"),
    "an Arrow stream": arrow(pl.DataFrame.write_ipc_stream),
    "a zip of parts": zipped({"a.csv": lines(HEADER, *ROWS[:2]), "b/c.csv": lines(HEADER, *ROWS[1:])}),
    "a zip of zips": zipped({f"{i}.zip": zipped({"day.csv": lines(HEADER, row)}) for i, row in enumerate(ROWS)}),
    "a zip whose paths lead outside it": zipped({"../../a.csv": CLEAN, "/b.csv": CLEAN}),
    "headings": lines(HEADER, "Tuesday 5 March,,,,", ROWS[0], ",14.03.2024,,,", *ROWS[1:3], "Week 11", *ROWS[3:]),
    "a column of Hedgerow's own": lines(HEADER + ",hedgerow_combined", *(row + ",1" for row in ROWS)),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": parquet(CLEAN),
    "capitals in the header": CLEAN.replace("stream,target,outcome", "Stream,TARGET, Outcome "),
    "Nixtla's names": CLEAN.replace("stream,target,outcome", "unique_id,ds,y"),
    "Nixtla's intervals": lines(HEADER + ",gam-lo-95,gam-hi-97.5", *(row + ",1,2" for row in ROWS)),
    "a title": lines('Forecasts; "draft', "Exported on Monday, by hand,,,,,,", "", CLEAN),
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "pandas' index": lines("," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "pandas' index saved twice": lines(",Unnamed: 0," + HEADER, *(f"{i},{i},{row}" for i, row in enumerate(ROWS))),
    "R's write.csv": lines('"",' + HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS))),
    "R's write.table": lines(HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS))),
    "empty rows": lines(HEADER, "", *ROWS[:2], ",,,,", "  ", *ROWS[2:], ",,,,", ""),
    "a comment": lines(HEADER, "# checked", *ROWS),
    "a comment that lists the columns": lines("# name, target, outcome, gam", CLEAN),
    "a comment with commas": lines(HEADER, "# checked, by Ann, twice", *ROWS),
    "two files with byte-order marks joined": ("target,stream,outcome,gam,régression\n").encode("utf-8-sig") * 2
    + lines(*(re.sub("(.*?),(.*?),", r"\2,\1,", row, count=1) for row in ROWS)).encode(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows alone": lines(HEADER, *(row + ",,," for row in ROWS)),
    "two files joined": CLEAN + CLEAN,
    "unsorted rows": lines(HEADER, *reversed(ROWS)),
    "columns in another order": lines(*(",".join(row.split(",")[::-1]) for row in CLEAN.splitlines())),
    "another offset": CLEAN.replace("18:30:00Z", "20:30:00+02:00").replace("15T00:00:00Z", "14T19:00:00-0500"),
    "the end of a day": CLEAN.replace("15T00:00:00Z", "14 24:00"),
    "a row of units": lines(HEADER, ",,MW,[MW],MW", *ROWS),
    "an expert in two Unicode forms": lines(
        HEADER + ",re\u0301gression", *ROWS[:3], *(re.sub(",([^,]*)$", r",,\1", row) for row in ROWS[3:])
    ),
    "zip": zipped({"data/history.csv": CLEAN, "readme.txt": "Hello", "__MACOSX/._history.csv": "x"}),
    "zipped tabs that are called a workbook": zipped({"history.xls": CLEAN.replace(",", "\t")}),
    "zipped Parquet": zipped({"history.parquet": parquet(CLEAN)}),
    **{
        f"the footer {footer}": CLEAN + footer
        for footer in (
            "\nEnd",
            "Source: the grid, 2024",
            "Total,,2199,2411.25,2305.875",
            "(5 rows)\n\n\u00a9 2024 The grid",
            "Generated on 2024-04-01 10:00, by the night job, for internal use",
            "No warranty, express, implied, or otherwise, is given, for accuracy, fitness, or anything else\nEnd\n",
        )
    },
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in (
            *("NA", "NaN", "null", "-", " ", "n/e", "ND", "n.d.", "No data", "--", ":", "inf", "-Infinity"),
            *("#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#NV", "#####", "Err:502"),
        )
    },
    **{
        f"dates as {pattern}": dated(pattern)
        for pattern in (
            "%Y-%m-%d %H:%M",
            "%Y-%m-%d %H:%M:%S.000+00:00",
            "%Y-%m-%d %H:%M:%S UTC",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%d.%m.%y %H:%M:%S",
            "%m/%d/%Y %I:%M %p",
            "%d-%b-%Y %H:%M",
            '"%B %d, %Y %H:%M"',
            '"%a, %d %b %Y %H:%M:%S GMT"',
            "%Y%m%dT%H%M%SZ",
        )
    },
}


def test_the_clean_file_gives_its_events_in_order(save):
    events = [event for _, event in read_events(save(CLEAN))]
    assert events[:4] == [
        Advice("007", "2024-03-05T06:00:00Z", {"gam": 1190.25, "régression": 1300}, complete=True),
        Advice("Zürich", "2024-03-05T06:00:00Z", {"gam": 8, "régression": 6.25}, complete=True),
        Outcome("007", "2024-03-05T06:00:00Z", 1200.5),
        Outcome("Zürich", "2024-03-05T06:00:00Z", 7.5),
    ]
    assert events[-2:] == [
        Advice("007", "2024-03-15T00:00:00Z", {"régression": 1000.125}, complete=True),
        Outcome("007", "2024-03-15T00:00:00Z", 990),
    ]
    assert len(events) == 9


@pytest.mark.parametrize("form", SAME)
def test_another_form_gives_the_same_events(save, form):
    assert list(read_events(save(SAME[form]))) == list(read_events(save(CLEAN)))


names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.dictionaries(
        st.tuples(names, st.integers(-3, 3), st.sampled_from("abc")), st.floats(-1e50, 1e50), min_size=1, max_size=12
    ),
    st.randoms(),
)
def test_wide_and_long_files_in_any_order_hold_the_same_numbers(save, values, random_: random.Random):
    rows = [(stream, target, target / 2, expert, value) for (stream, target, expert), value in values.items()]
    random_.shuffle(rows)
    long = pl.DataFrame(rows, ["stream", "target", "outcome", "expert", "value"], orient="row")
    events = list(read_events(save(long.write_csv())))
    assert events == list(read_events(save(long.pivot("expert", values="value").write_csv())))
    advice = [event for _, event in events if isinstance(event, Advice)]
    assert {(one.stream, one.target, name): x for one in advice for name, x in one.forecasts.items()} == values


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("target,outcome,a\n01/02/2024,1,2\n03/02/2024,1,2", ["line 2", "'01/02/2024'", "--day-first"]),
        ("target,outcome,a\n13/02/2024,1,2\n02/14/2024,1,2", ["line 3", "'02/14/2024'", "not a time"]),
        ("target,outcome,a\n24-03-05,1,2\n24-03-06,1,2", ["line 2", "its year"]),
        ("target,outcome,a\n31/12/68,1,2\n31/01/69,1,2", ["line 2", "years in full"]),
        ("target,outcome,a\n9999-12-31 23:00-05:00,1,2", ["line 2", "9999 in UTC"]),
        ("target,outcome,a,b\n1,1,2,3\ntarget,outcome,b,a\n2,1,3,2", ["line 3", "'b'", "differs from the first"]),
        ("target,outcome,a\n1,1,2\n#N/A,,2", ["line 3", "no target"]),
        ("target,outcome,a\n2024-02-30,1,2", ["line 2", "not a time"]),
        ("target,outcome,a\n2024-02-03 10:00 IST,1,2", ["line 2", "timezone"]),
        ("target,outcome,a\n1,1,2\n2024-02-03,1,2", ["line 3", "integers or times"]),
        ("target,outcome,a\n1,1,2\n1.5,1,2", ["line 3", "'1.5'"]),
        ("target,outcome,a\n1,1,2\n99999999999999999999,1,2", ["line 3", "64-bit"]),
        ("target,outcome,a\n1,1,2\n,1,2", ["line 3", "no target"]),
        ("target;outcome;a\n1;1.234;2", ["line 2", "'1.234'", "--decimal"]),
        ('target,outcome,a\n1,"1,234",2', ["line 2", "'1,234'", "--decimal"]),
        ("target;outcome;a\n1;1,5;2.5", ["line 2", "'1,5'", "one mark"]),
        ('Title\n\nstream,target,outcome,a\n"x\ny",1,1,2\n\n,,,\nx,2,1,oops', ["line 8", "'oops'", "--ignore-column"]),
        ("target,outcome,a\n1,1,few", ["line 2", "'few'", "--missing"]),
        ("target,outcome,a\n1,1,2\n2,1,2\noops,1,2", ["line 4", "'oops'"]),
        ("target,outcome,a\n2024-02-01,1,2\n2024-02-3O,1,2", ["line 3", "not a time"]),
        ("when,outcome,a\n2026-01-05,1,2", ["--target-column"]),
        ("t,outcome,a\n5,1,2", ["--target-column"]),
        ("n,outcome,a\n2001,1,2\n2002,1,2\n2003,4,2", ["--target-column"]),
        ("outcome,expert,value\n1,a,2", ["--target-column"]),
        ("target,outcome,a\n2026-01-05 01:00,1,2\n02:00,1,2", ["line 3", "no date"]),
        ("stream,target,outcome,a\nx,1,1,2\nx;2;1;2\nx,3,1,2", ["line 3", "no target"]),
        (SEMICOLONS.encode("cp1252"), ["line 1 ", "--encoding"]),
        (CLEAN.encode("utf-16"), ["line 1 ", "--encoding"]),
        (CLEAN.encode("utf-16-le"), ["line 1 ", "--encoding"]),
        pytest.param(b"target,outcome,a\r\n" + b"1,1,2\r\n" * 99_999 + b"\xb0", ["line 100001 "], id="a late byte"),
        ("\n<!DOCTYPE html><title>Sign in</title>", ["HTML"]),
        ('<?xml version="1.0"?><Workbook/>', ["XML"]),
        (b"ARROW1 and no more", ["cannot be read"]),
        ("target,a\n1,2", ["--outcome-column", "--outcomes"]),
        ("target,outcome,expert,q0.3,q0.30000000000000004\n1,1,a,1,2", ["line 2", "another column"]),
        ("target,outcome,a\n1,1,1e51", ["line 2", "1e+50"]),
        ("target,outcome,a\n1,1,2\n2,1,2,5", ["line 3", "no header"]),
        ("Title\ntarget,outcome,a\n1,1,2\n2,1,2,5,6,7", ["line 4"]),
        ('target,outcome,a\n1,1,2\n2,1,"2\n3,1,2\n', ["line 3"]),
        ("target,outcome,a\n1,1,2\n2,1,2\n1,1,3", ["line 4", "line 2", "'a'", "remove one"]),
        ("target,outcome,expert,value\n1,1,a,2\n1,4,b,2", ["line 3", "line 2", "'outcome'"]),
        ("target,outcome,expert,value\n1,1,a,2\n1,1,b,2\n1,1,a,3", ["line 4", "line 2", "'value'"]),
        ("target,outcome,expert,value\n1,1,,2", ["line 2", "no expert"]),
        ("target,outcome,expert,p_H,p_A\n1,D,a,0.5,0.5", ["line 2", "'D'", "p_ column"]),
        ("target,outcome,expert,value,q0.5\n1,1,a,1,1", ["just one"]),
        ("target,outcome,model,q0.1,q0.9\n1,1,a,1,1", ["line 2", "'model'", "no expert"]),
        ("target,outcome,q0.1,q0.9\n1,1,1,1", ["--expert-column"]),
        ("target,outcome,a,a\n1,1,2,3", ["2 columns", "'a'"]),
        ("target,Target,outcome,a\n1,1,2,3", ["2 columns", "'target'"]),
        (f"stream,target,outcome,a\n{'s' * 257},1,1,2", ["line 2", "256"]),
        ("Report\ntime,actual,a\n1,1,2", ["'time', 'actual', 'a'", "--target-column"]),
        pytest.param(
            "target,outcome,expert,value\n" + "".join(f"1,1,e{k},1\n" for k in range(1025)),
            ["line 2", "1,024"],
            id="crowd",
        ),
        ("target,outcome\n1,1", ["no forecasts"]),
        ("target,outcome,a\n1,1,", ["no forecasts"]),
        ("target,outcome,a", ["no rows"]),
        ("", ["empty"]),
        (b"PK\x03\x04" + bytes(range(256)), ["save it as CSV"]),
        (zipped({"a.csv": CLEAN, "b.csv": "code,name\n1,x"}), ["b.csv", "--sheet"]),
        (bytes(range(256)), ["save it as CSV"]),
        (b"PAR1 and no more", ["cannot be read"]),
        (gzip.compress(CLEAN.encode())[:-20], ["cannot be read"]),
    ],
)
def test_a_fault_is_named(save, content, words):
    with pytest.raises(HistoryError) as raised:
        list(read_events(save(content)))
    assert all(word in str(raised.value) for word in words), raised.value


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped({"a.csv": content})])
@pytest.mark.parametrize(
    ("name", "encoding"), [("負荷 ✅", "utf-16"), ("北部", "shift_jis"), ("Урал", "cp1251"), ("€ü", "cp1252")]
)
def test_another_encoding_is_read_only_when_it_is_named(backtest, refusal, name, encoding, pack):
    content = pack(f"stream,target,outcome,a\n{name},0,,0.0\n".encode(encoding))
    assert backtest(content, "--encoding", encoding).rows[0]["stream"] == name
    assert "--encoding" in refusal(content)


def test_the_api_takes_an_encoding(save):
    path = save("target,outcome,Урал\n1,1,2".encode("cp1251"))
    assert list(hedgerow.backtest(path, encoding="cp1251").learners[0].experts) == ["Урал"]
    assert list(hedgerow.Combiner().update(path, encoding="cp1251")["prediction"]) == [2]


@pytest.mark.parametrize("encoding", ["klingon", "rot13", ""])
def test_an_unknown_encoding_is_refused(refusal, encoding):
    assert "is no encoding" in refusal(CLEAN, "--encoding", encoding)


def test_all_of_an_archives_files_count_towards_one_limit(save, monkeypatch):
    content = lines("target,outcome,a", *["1,1,2"] * 1000).encode()
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 2 * len(content))
    parts = {f"{i}.csv.gz": gzip.compress(content) for i in range(3)}
    with pytest.raises(HistoryError, match="split it"):
        list(read_events(save(zipped(parts))))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_at_the_limit_is_read_and_one_byte_more_is_refused(save, monkeypatch, pack):
    content = lines("target,outcome,a", *(f"{target},1,2" for target in range(200))).encode()
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", len(content))
    assert len(list(read_events(save(pack(content))))) == 400
    with pytest.raises(HistoryError, match="split it"):
        list(read_events(save(pack(content + b"\n"))))


def test_an_oversized_gzip_is_refused_without_being_held_in_memory(save, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 2**26)
    path = save(gzip.compress(b"target,outcome,a\n") + gzip.compress(b"1,2,3.5\n" * 2**17) * 2**6)
    tracemalloc.start()
    try:
        with pytest.raises(HistoryError, match="split it"):
            list(read_events(path))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_small_parquet_file_of_too_many_cells_is_refused(save, monkeypatch):
    content = parquet(lines("stream,target,outcome,a", *["s,1,2,3"] * 10_000))
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 8 * 4 * 10_000)
    assert len(content) < 10_000 and len(list(read_events(save(content)))) == 2
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 8 * 4 * 10_000 - 1)
    with pytest.raises(HistoryError, match="split it"):
        list(read_events(save(content)))


@pytest.mark.parametrize("form", ["gzip", "Parquet", "empty rows", "dots between thousands", "a row of units"])
def test_cells_that_wait_on_disk_give_the_same_events(save, monkeypatch, form):
    expected = list(read_events(save(CLEAN)))
    monkeypatch.setattr(cells, "LARGE_BYTES", 0)
    monkeypatch.setattr(cells, "QUERY_ROWS", 2)
    assert list(read_events(save(SAME[form]))) == expected


def test_a_path_is_no_pattern(tmp_path):
    (tmp_path / "a1.parquet").write_bytes(parquet(lines(HEADER, ROWS[0])))
    (tmp_path / "a[1].parquet").write_bytes(parquet(CLEAN))
    assert len(list(read_events(tmp_path / "a[1].parquet"))) == 9


def test_options_settle_what_the_file_leaves_open(backtest):
    content = "Site;When;Actual;a;notes\nx;01/02/2024;1.500;2.000;fine"
    options = ["--stream-column=site", "--target-column=when", "--outcome-column=actual", "--ignore-column=Notes"]
    european = backtest(content, *options, "--day-first", "--decimal=,")
    assert european.rows == [{"stream": "x", "target": "2024-02-01T00:00:00Z", "prediction": "2000.0"}]
    american = backtest(content, *options, "--month-first", "--decimal=.")
    assert american.rows == [{"stream": "x", "target": "2024-01-02T00:00:00Z", "prediction": "2.0"}]


@pytest.mark.parametrize("months", [("2024-01", "2024-02"), ("Jan 2024", "February 2024"), ("01/2024", "2/2024")])
def test_a_month_stands_for_its_first_day(save, months):
    events = read_events(save(lines("target,outcome,a", *(f"{month},,1" for month in months))))
    assert [event.target for _, event in events] == ["2024-01-01", "2024-02-01"]


def test_classes_take_the_spelling_of_the_outcomes(save):
    events = read_events(save("TARGET,OUTCOME,EXPERT,P_RAIN,P_DRY\n1,rain,a,0.25,0.75\n2,Dry,a,1,"))
    assert [event.forecasts if isinstance(event, Advice) else event.value for _, event in events] == [
        {"a": {"rain": 0.25, "Dry": 0.75}},
        "rain",
        {"a": {"rain": 1}},
        "Dry",
    ]


def test_true_and_false_are_outcomes(save):
    events = read_events(save("target,outcome,a\n1,True,0.5\n2,FALSE,0.5"))
    assert [event.value for _, event in events if isinstance(event, Outcome)] == [1, 0]


def test_parquet_columns_keep_their_names(save):
    frame = pl.DataFrame({"": [{"x": [1], "y": 2}], "target": 1, "outcome": None, "ets": 2, "ETS": 3})
    frame.write_parquet(file := io.BytesIO())
    ((_, advice),) = read_events(save(file.getvalue()))
    assert advice.forecasts == {"ets": 2, "ETS": 3}


@pytest.mark.parametrize("target", ["Jan 6 2026", "-1"])
def test_a_stream_that_starts_like_a_comment_keeps_its_rows(save, target):
    content = f"stream,target,outcome,expert,p_H,p_A\n#1,{target},,a,.5,.5\n#1,{target},H,,,\n# checked, by Ann"
    advice, outcome = (event for _, event in read_events(save(content)))
    assert (advice.stream, advice.forecasts, outcome.value) == ("#1", {"a": {"H": 0.5, "A": 0.5}}, "H")


def test_a_clock_may_stop_at_the_hour(save):
    hours = ["2024-01-05T18", "2024-01-05T14-05", "2024-01-05 21+01:00", "2024-01-05T21Z", "2024-01-05T22:00"]
    events = read_events(save(lines("target,outcome,a", *(f"{hour},,1" for hour in hours))))
    assert [event.target for _, event in events] == [f"2024-01-05T{hour}:00:00Z" for hour in range(18, 23)]


def test_a_column_taken_for_an_index_is_named(backtest):
    assert "not used: 'Index'" in backtest("target,outcome,a,Index\n1,1,2,4").stdout


def test_the_last_of_many_columns_can_settle_the_decimal_mark(save):
    names = [f"e{k:03}" for k in range(150)]
    row = ["1.000", *map(str, range(1, 149)), "0,5"]
    ((_, advice),) = read_events(save(lines(";".join(["target", "outcome", *names]), ";".join(["1", "", *row]))))
    assert advice.forecasts == dict(zip(names, [1000, *range(1, 149), 0.5], strict=True))
