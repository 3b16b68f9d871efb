"""The examples in the docs, and in the docstrings."""

import csv
import doctest

import pytest

import hedgerow
from hedgerow.api import combiner
from tests.pages import DOCS, blocks


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(DOCS / "reference/python.md"), module_relative=False, encoding="utf-8")
    assert attempted and not failed


def test_the_combiners_docstring_runs():
    failed, attempted = doctest.testmod(combiner)
    assert attempted and not failed


EXAMPLES = [block.text for block in blocks("reference/history-files.md", "csv")]


@pytest.mark.parametrize("example", [text for text in EXAMPLES if "as_of" in text])
def test_each_example_of_revised_outcomes_has_a_correction(example, tmp_path):
    (tmp_path / "outcomes.csv").write_text(example)
    desk = hedgerow.Combiner()
    targets = sorted({row["target"] for row in csv.DictReader(example.splitlines())})
    desk.advise_curve(targets, {"a": [1] * len(targets)})
    desk.update(tmp_path / "outcomes.csv")
    assert any(desk.explain(target).corrected for target in targets)


@pytest.mark.parametrize("example", [text for text in EXAMPLES if "as_of" not in text])
def test_each_example_of_a_history_file_is_scored(example, tmp_path):
    (tmp_path / "history.csv").write_text(example)
    (learner,) = hedgerow.backtest(tmp_path / "history.csv").learners
    assert learner.rounds and len(learner.experts) == 2
