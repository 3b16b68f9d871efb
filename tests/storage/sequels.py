"""Compares what became of a sample's sequel with what the release that wrote the sample made of it.

All is the same to the last digits, but for `auto` on numbers and quantiles, which has changed since format 1.
"""

import pytest

from hedgerow.rules.base.ledger import RECENT
from tests.rules.cases import loss_of
from tests.storage.sample import assert_close

CHANGED = {"auto": "square", "auto-absolute": "absolute", "auto-intervals": "square", "auto-quantiles": "quantiles"}
YOUNG = ("deleted", "early", "reset", "timed")  # Under `auto` too. They have so few rounds that only weights differ.
PREDICTED = ("value", "weights", "bias", "intervals")
# The sample's forecasts lie between 0.1 and 0.9, and a learner that began afresh would have weights off by 0.6.
NEAR_IF_STORED = 0.02
NEAR_IF_RELEARNED = 0.07


def assert_sequel(found, sample, version, is_stored=True):
    """`is_stored` is false where the streams were learned anew from their history."""
    expected = sample.expected
    changed = CHANGED if version == 1 else {}
    near = NEAR_IF_STORED if is_stored else NEAR_IF_RELEARNED
    predictions = list(zip(found["predictions"], expected["predictions"], strict=True))
    for ours, theirs in predictions:
        _assert_alike(ours, theirs, PREDICTED if theirs["stream"] in changed else (), near)
    for ours, theirs in zip(found["reports"], expected["reports"], strict=True):
        if theirs["stream"] in changed:
            gaps = list(_gaps_in_loss(predictions, sample.sequel, theirs["stream"]))
            _assert_report(ours, _with_gaps(theirs, gaps), is_stored, near)
        else:
            assert_close(ours, _without_weights(theirs) if changed and theirs["stream"] in YOUNG else theirs)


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
            assert ours[key] == {level: pytest.approx(ends, abs=near) for level, ends in expected.items()}
        else:
            assert ours[key] == pytest.approx(expected, abs=near), key
