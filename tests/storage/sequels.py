"""Compares what became of a sample's sequel with what the release that wrote the sample made of it.

All is the same to the last digits, but for `auto` on numbers and quantiles, which has changed with each format.
"""

import pytest

from hedgerow.engine.records import FORMAT
from hedgerow.rules.base.ledger import RECENT
from tests.rules.cases import loss_of
from tests.storage.sample import assert_close

CHANGED = {"auto": "square", "auto-absolute": "absolute", "auto-intervals": "square", "auto-quantiles": "quantiles"}
ALSO_CHANGED = ("ahead", "brief", "clone", "clone-across-rules")  # Their own losses are not worked out again here.
YOUNG = ("deleted", "early", "reset", "timed")  # Under `auto` too. They have so few rounds that only weights differ.
PREDICTED = ("value", "weights", "bias", "intervals", "exceedance")
# The sample's forecasts lie between 0.1 and 0.9, and a learner that began afresh would have weights off by 0.6.
NEAR_IF_STORED = 0.02
NEAR_IF_RELEARNED = 0.07
NEAR_IF_WIDENED = 0.25  # The sample's quantiles are far too narrow. No earlier release widened them.


def assert_sequel(found, sample, version, is_stored=True):
    """`is_stored` is false where the streams were learned anew from their history."""
    expected = sample.expected
    changed = CHANGED if version < FORMAT else {}
    near = NEAR_IF_STORED if is_stored else NEAR_IF_RELEARNED
    predictions = list(zip(found["predictions"], expected["predictions"], strict=True))
    for ours, theirs in predictions:
        is_changed = changed and theirs["stream"] in (*CHANGED, *ALSO_CHANGED)
        _assert_alike(ours, theirs, PREDICTED if is_changed else (), _nearness(theirs["stream"], near))
    for ours, theirs in zip(found["reports"], expected["reports"], strict=True):
        if theirs["stream"] in changed:
            gaps = list(_gaps_in_loss(predictions, sample.sequel, theirs["stream"]))
            _assert_report(ours, _with_gaps(theirs, gaps), is_stored, _nearness(theirs["stream"], near))
        elif changed and theirs["stream"] in ALSO_CHANGED:
            for name, expert in theirs["experts"].items():
                scores = {key: expert[key] for key in ("rounds", "loss", "weight")}
                _assert_alike(ours["experts"][name], scores, ["weight"], NEAR_IF_RELEARNED)
        else:
            assert_close(ours, _without_weights(theirs) if changed and theirs["stream"] in YOUNG else theirs)


def _nearness(stream, near):
    return NEAR_IF_WIDENED if stream == "auto-quantiles" else near


def _without_weights(report):
    experts = report["experts"].items()
    return report | {"experts": {name: {key: x[key] for key in x if key != "weight"} for name, x in experts}}


def _gaps_in_loss(predictions, sequel, stream):
    """For each of the sequel's predictions: who was awake, and how much more ours lost."""
    outcomes = {event["target"]: event["value"] for event in sequel if event["stream"] == stream and "value" in event}
    for ours, theirs in predictions:
        if theirs["stream"] == stream:
            losses = [loss_of(CHANGED[stream], each["value"], outcomes[each["target"]]) for each in (ours, theirs)]
            yield set(theirs["weights"]), losses[0] - losses[1]


def _with_gaps(report, gaps):
    """The report of the same stored ledger and the same published open rounds, followed by our predictions."""
    report = report | {"experts": {name: dict(expert) for name, expert in report["experts"].items()}}
    ledgers = [(report, "loss", [gap for _, gap in gaps])]
    for name, expert in report["experts"].items():
        ledgers.append((expert, "regret", [gap for awake, gap in gaps if name in awake]))
    for owner, total, its_gaps in ledgers:
        owner[total] += sum(its_gaps)
        owner[f"recent_{total}"] += sum(gap * RECENT**age for age, gap in enumerate(reversed(its_gaps)))
    report["regret"] = max(expert["regret"] for expert in report["experts"].values())
    return report


def _assert_report(ours, theirs, is_stored, near):
    assert ours["regret"] <= ours["regret_bound"]
    experts = theirs.pop("experts")
    loose = ["last_prediction", "coverage", "regret_bound", "weight"]
    if not is_stored:
        del theirs["regret_bound"]
        loose += ["loss", "recent_loss", "regret", "recent_regret"]
        near *= max(theirs["loss"], 1)
    _assert_alike(ours, theirs, loose, near)
    for name, expert in experts.items():
        _assert_alike(ours["experts"][name], expert, [key for key in loose if key != "loss"], near)


def _assert_alike(ours, theirs, loose, near):
    for key, expected in theirs.items():
        if key not in loose:
            assert_close(ours[key], expected)
        elif key == "intervals":
            assert ours[key] == {level: pytest.approx(ends, abs=NEAR_IF_RELEARNED) for level, ends in expected.items()}
        elif key in ("exceedance", "coverage"):
            assert ours[key] == pytest.approx(expected, abs=NEAR_IF_RELEARNED), key
        elif key == "regret_bound":  # It follows the rule's own predictions, which a correction has it make anew.
            assert ours[key] == pytest.approx(expected, rel=0.05, abs=near)
        else:
            assert ours[key] == pytest.approx(expected, abs=near), key
