"""The examples in the docs, and in the docstrings."""

import doctest

import pytest

import hedgerow
from hedgerow.api import combiner
from tests.pages import DOCS, blocks


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(DOCS / "python.md"), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_the_combiners_docstring_runs():
    failed, attempted = doctest.testmod(combiner)
    assert attempted and not failed


@pytest.mark.parametrize("example", [block.text for block in blocks("backtest.md", "csv")])
def test_each_example_of_a_history_file_is_scored(example, tmp_path):
    (tmp_path / "history.csv").write_text(example)
    (learner,) = hedgerow.backtest(tmp_path / "history.csv").learners
    assert learner.rounds and len(learner.experts) == 2
