"""Overrides and exclusions, as a combiner's user meets them."""

import math
import pickle

import pytest

from hedgerow import Combiner
from hedgerow.errors import HedgerowError
from hedgerow.operations.orders import imports
from tests.driver import Driver, rejected

BOTH = {"good": 100, "broken": 50}


def advised(**keys):
    combiner = Combiner("mean", **keys)
    combiner.advise(1, BOTH)
    return combiner


def saved(combiner, folder):
    combiner.save(path := folder / "saved.jsonl")
    return path


def test_a_new_exclude_in_the_policy_revises_open_rounds(tmp_path):
    with pytest.warns(RuntimeWarning, match="`exclude` changed"):
        combiner = Combiner.load(saved(advised(), tmp_path), exclude=["broken"])
    [prediction] = combiner.forecast()
    assert (prediction.value, prediction.revision, prediction.weights) == (100, 1, {"good": 1})


def test_include_uses_what_the_expert_sent_meanwhile():
    combiner = advised()
    assert [each.value for each in combiner.exclude("broken")] == [100]
    assert combiner.advise(1, {"broken": 90}) is None
    assert [(each.revision, each.value) for each in combiner.include("broken")] == [(2, 95)]
    assert combiner.include("broken") == []


def test_include_warns_of_a_policy_that_excludes():
    with pytest.warns(RuntimeWarning, match="the policy for '\\*' still excludes 'broken'"):
        assert advised(exclude=["broken"]).include("broken") == []


def test_an_override_holds_until_it_is_cleared():
    combiner = advised()
    first = combiner.override(1, 9172, reason="strike")
    assert (first.revision, first.value, first.override.reason, first.override.combined) == (1, 9172, "strike", 75)
    assert combiner.override(1, 9172, reason="strike") is None
    later = combiner.advise(1, {"broken": 60})
    assert (later.value, later.override.combined) == (9172, 80)
    cleared = combiner.override(1, None)
    assert (cleared.revision, cleared.value, cleared.override) == (3, 80, None)


@pytest.mark.parametrize(
    ("target", "value", "reason", "saying"),
    [
        (1, 5, "", "needs a reason"),
        (1, 5, "x" * 501, "needs a reason"),
        (1, math.nan, "typo", "must be a number"),
        (1, "high", "typo", "must be a number"),
        (2, 5, "early", "no open round"),
    ],
)
def test_a_bad_override_changes_nothing(target, value, reason, saying):
    combiner = advised()
    with rejected("invalid_value", saying):
        combiner.override(target, value, reason=reason)
    assert combiner.forecast() == advised().forecast()


@pytest.mark.parametrize("expert", ["", "x" * 257, None, "\udc80"])
def test_an_exclusion_that_could_not_be_stored_is_refused(expert):
    with rejected("invalid_value", "text of 1 to 256"):
        advised().exclude(expert)


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_steering_outlives_the_process(way, tmp_path):
    combiner = advised()
    combiner.exclude("broken")
    combiner.include("broken", streams="west/*")
    combiner.override(1, 7, reason="strike")
    heir = Combiner.load(saved(combiner, tmp_path)) if way == "file" else pickle.loads(pickle.dumps(combiner))
    assert heir.forecast() == combiner.forecast()
    assert [heir.advise(2, BOTH, stream=name).value for name in ("default", "east/a", "west/a")] == [100, 100, 75]


def test_imported_exclusions_hold_for_new_streams_and_leave_others_alone(tmp_path):
    combiner = advised()
    combiner.exclude("broken")
    worker = Driver(rule="mean").advise(1, BOTH, stream="other", complete=True)
    for _, envelope, value in imports(saved(combiner, tmp_path)):
        worker.obey(envelope.kind, value)
    worker.restart()
    for name in ("default", "new", "other"):
        worker.advise(2, BOTH, stream=name, complete=True)
    assert [each.value for each in worker.published()] == [100, 100, 75]


def test_the_checksum_covers_exclusions(tmp_path):
    combiner = Combiner()
    combiner.exclude("broken")
    path = saved(combiner, tmp_path)
    path.write_text(path.read_text().replace("broken", "good"))
    with pytest.raises(HedgerowError, match="checksum"):
        Combiner.load(path)
