"""Small frames are read through one database, and no read may see or outlive another."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import polars as pl
import pytest

import hedgerow
from hedgerow.history.read.sources import frames
from hedgerow.history.read.sources.cells import connect


def frame_of(number, library=pd):
    targets = [f"2026-01-{1 + day:02}" for day in range(1 + number)]
    return library.DataFrame({"stream": [f"s{number}"] * len(targets), "target": targets, "a": float(number)})


def predictions_for(number):
    table = hedgerow.Combiner("mean").update(frame_of(number, (pd, pl)[number % 2]))
    return list(zip(table["stream"], table["prediction"], strict=True))


def expected_for(number):
    return [(f"s{number}", number)] * (1 + number)


def test_threads_that_read_at_once_each_get_their_own_frame():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predictions_for, range(24))) == list(map(expected_for, range(24)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_frames_after_its_parent_has():
    assert predictions_for(2) == expected_for(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(predictions_for, [4]).get(timeout=60) == expected_for(4)


def test_a_read_leaves_nothing_in_the_database_even_if_it_fails():
    predictions_for(1)
    with pytest.raises(hedgerow.HistoryError):
        hedgerow.Combiner().update(frame_of(2).assign(a="no number"))
    with connect("", is_small=True) as db:
        for kind in ("tables", "views", "types"):
            assert db.execute(f"FROM duckdb_{kind}() WHERE NOT internal").fetchall() == []
        assert db.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall() == [(0,)]


def test_a_database_that_has_failed_is_not_used_again():
    with connect("", is_small=True) as db:
        db.execute("CREATE TABLE witness (n INTEGER)")
    with pytest.raises(duckdb.FatalException), connect("", is_small=True):
        raise duckdb.FatalException
    with connect("", is_small=True) as db:
        assert db.execute("FROM duckdb_tables()").fetchall() == []


@pytest.mark.parametrize("number", [4, 5])
def test_a_large_frame_is_read_alike(monkeypatch, number):
    monkeypatch.setattr(frames, "SMALL_CELLS", 0)
    assert predictions_for(number) == expected_for(number)
