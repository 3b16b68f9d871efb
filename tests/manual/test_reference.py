"""The generated reference is that of the source."""

import pytest

from hedgerow.events import limits
from scripts.build_reference import FOLDER, PARTS, build, generated_part, limit_values, rows_by_name


@pytest.mark.parametrize("name", PARTS)
def test_the_page_is_current(name):
    assert (FOLDER / name).read_text("utf-8") == build(name), "run `python scripts/build_reference.py`"


@pytest.mark.parametrize("name", ["policy.md", "limits.md"])
def test_every_policy_key_and_limit_is_explained(name):
    rows = rows_by_name(generated_part(build(name)))
    assert rows
    unexplained = [key for key, cells in rows.items() if not cells[-1]]
    assert unexplained == [], f"run `python scripts/build_reference.py`, and fill their empty cells in {FOLDER / name}"


def test_a_row_takes_its_value_from_the_source_and_keeps_its_explanation(monkeypatch):
    monkeypatch.setattr(limits, "EVENT_BYTES", 1234)
    rows = rows_by_name(limit_values("| `EVENT_BYTES` | 1 | a \\| b | Refused |\n| `GONE` | 2 | c | d |"))
    assert rows["EVENT_BYTES"] == ["`EVENT_BYTES`", "1,234", "a | b", "Refused"]
    assert rows["CURVE_TARGETS"][2:] == ["", ""]
    assert "GONE" not in rows
