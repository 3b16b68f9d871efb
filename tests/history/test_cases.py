"""Small files of the kinds that grid operators, agencies and hubs publish, through the command."""

import tomllib
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "cases"
CASES = tomllib.loads((FOLDER / "cases.toml").read_text("utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_a_published_kind_of_file_is_read(backtest, refusal, monkeypatch, name):
    monkeypatch.chdir(FOLDER)
    content = Path(name)
    options = CASES[name].get("options", [])
    expected = {key: value for key, value in CASES[name].items() if key not in ("options", "says")}
    if not expected:
        assert CASES[name]["says"] in refusal(content, *options)
        return
    result = backtest(content, *options, "--json")
    found = {f"{key}s": sorted({row.get(key, "") for row in result.rows}) for key in ("target", "stream", "horizon")}
    found["rounds"] = len(result.rows)
    found["scored"] = sum(learner["rounds"] for learner in result.learners)
    found["experts"] = sorted({expert for learner in result.learners for expert in learner["experts"]})
    assert {key: found[key] for key in expected} == expected
