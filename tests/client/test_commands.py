"""`hedgerow advise`, `watch` and `observe`."""

import json

import pytest
from click.testing import CliRunner

from hedgerow.cli.event_arguments import parse_forecasts, parse_label, parse_outcome
from hedgerow.cli.main import main
from scripts.build_schemas import EXAMPLES


def hedgerow(deployment, line):
    return CliRunner().invoke(main, [*line.split(), *deployment.options])


def test_options_and_negative_numbers_reach_the_event(client, deployment):
    assert hedgerow(deployment, "advise t 7 gam=-3 ar=nan --horizon 2 --complete").exit_code == 0
    assert hedgerow(deployment, "observe t 7 -3.5").exit_code == 0
    assert hedgerow(deployment, "observe t 7 --withdraw").exit_code == 0
    assert [json.loads(message.value()) for kind in ("advice", "outcomes") for message in deployment.read(kind)] == [
        {"stream": "t", "target": 7, "forecasts": {"gam": -3.0, "ar": None}, "horizon": 2, "complete": True},
        {"stream": "t", "target": 7, "value": -3.5},
        {"stream": "t", "target": 7, "value": None, "withdraw": True},
    ]


def test_watch_fails_when_fewer_predictions_come_than_were_asked_for(client, deployment):
    deployment.producer.produce(f"{deployment.name}.predictions", json.dumps(EXAMPLES["prediction"]))
    deployment.flush()
    short = hedgerow(deployment, "watch --count 2 --idle 0")
    assert (short.exit_code, json.loads(short.stdout)) == (1, EXAMPLES["prediction"])
    assert "only 1 of 2 predictions" in short.stderr
    assert hedgerow(deployment, "watch --new --idle 0").stdout == ""


def test_fields_are_read_as_people_type_them():
    pairs = ["a=.5", "b=null", "arima(p=1)=-1e3", 'c={"x=1": 1}']
    assert parse_forecasts(pairs) == {"a": 0.5, "b": None, "arima(p=1)": -1000.0, "c": {"x=1": 1}}
    assert [parse_outcome(text) for text in ("H", "+3", "null", '"007"', "2-1")] == ["H", 3.0, None, "007", "2-1"]
    assert [parse_label(text) for text in ("-7", "01", "2026-01-05")] == [-7, "01", "2026-01-05"]


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("advise s 1 71200", "is not EXPERT=FORECAST"),
        ("advise s 1 gam=71,2", "is not EXPERT=FORECAST"),
        ("advise s 1 gam=1 gam=2", "given twice"),
        ("advise s 1 gam=inf", "the forecast of 'gam'"),
        ("advise s tomorrow gam=1", "not an ISO 8601 time"),
        ("observe s 1 70,950", "no comma"),
        ("observe s 1 --value=3", "No such option"),
        ("observe s 1", "Give a VALUE"),
        ("observe s 1 3 --withdraw", "a withdrawal has no value"),
        ("watch caf\udce9", "cannot be written in UTF-8"),
    ],
)
def test_a_slip_is_named_and_nothing_is_sent(line, hint):
    result = CliRunner().invoke(main, [*line.split(), "--kafka", "127.0.0.1:1"])
    assert result.exit_code != 0
    assert hint in result.stderr
