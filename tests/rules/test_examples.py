"""The example in each rule's file runs, and gives what it says."""

import ast
import doctest
from pathlib import Path

import pytest

import hedgerow.rules
from tests.rules.cases import RULES

AUTO = ["auto/dissent", "auto/numbers", "auto/probabilities", "auto/quantiles"]


@pytest.mark.parametrize("name", [*AUTO, *(f"classic/{rule}" for rule in RULES if rule != "auto")])
def test_the_example_runs(name):
    path = Path(hedgerow.rules.__file__).parent / f"{name}.py"
    text = ast.get_docstring(ast.parse(path.read_text("utf-8")))  # A compiled module has lost its docstring.
    example = doctest.DocTestParser().get_doctest(text, {}, name, str(path), 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed
