"""`hedgerow advise`, `watch` and `observe`."""

import io
import json

import pytest
from click.testing import CliRunner

from hedgerow.cli.curve_files import CurveFile, read_advice, read_outcomes
from hedgerow.cli.event_arguments import parse_forecasts, parse_label, parse_outcome
from hedgerow.cli.main import main
from scripts.build_schemas import EXAMPLES
from tests.services import NOWHERE


def hedgerow(deployment, line, text=None):
    return CliRunner().invoke(main, [*line.split(), *deployment.options], input=text)


def test_options_and_negative_numbers_reach_the_event(client, deployment):
    assert hedgerow(deployment, "advise t 7 gam=-3 ar=nan --horizon 2 --complete").exit_code == 0
    assert hedgerow(deployment, "observe t 7 -3.5").exit_code == 0
    assert hedgerow(deployment, "observe t 7 --withdraw").exit_code == 0
    assert [json.loads(message.value()) for kind in ("advice", "outcomes") for message in deployment.read(kind)] == [
        {"stream": "t", "target": 7, "forecasts": {"gam": -3.0, "ar": None}, "horizon": 2, "complete": True},
        {"stream": "t", "target": 7, "value": -3.5},
        {"stream": "t", "target": 7, "value": None, "withdraw": True},
    ]


def test_a_file_is_sent_as_one_curve(client, deployment):
    run = '\ufefftarget, horizon,gam,q\r\n7,1,-3,"{""0.1"": 1}"\r\n\r\n8,,NA,\r\n'
    assert hedgerow(deployment, "advise t --curve - --complete", run).exit_code == 0
    assert hedgerow(deployment, "observe t --curve -", "outcome,target\n-3.5,7\n,8\n").exit_code == 0
    assert hedgerow(deployment, "observe t --curve - --withdraw", "target\n7\n").exit_code == 0
    forecasts = {"gam": [-3.0, None], "q": [{"0.1": 1.0}, None]}
    assert [json.loads(message.value()) for kind in ("advice", "outcomes") for message in deployment.read(kind)] == [
        {"stream": "t", "targets": [7, 8], "forecasts": forecasts, "horizons": [1, None], "complete": True},
        {"stream": "t", "targets": [7, 8], "values": [-3.5, None]},
        {"stream": "t", "targets": [7], "values": [None], "withdraw": True},
    ]


def file_of(content, encoding="utf-8"):
    return CurveFile(io.BytesIO(content.encode(encoding)), encoding)


@pytest.mark.parametrize(
    "content",
    [
        "target,horizon,café\n2026-01-16 23:00,1,1200.5\n2026-01-17 00:00,2,",
        "Target;Horizon;café\r\n16.01.2026 23:00;1;1.200,5\r\n;;\r\n17.01.2026 00:00;2;#N/A\r\n",
        "Run 7\n\nTARGET\thorizon\tcafé\n1/16/2026 11:00 PM\t1\t1,200.5\n1/17/2026\t2\t-",
        ",target,horizon,café,\n0,2026-01-16T23:00:00,1.0,1200.5,\n1,2026-01-17T00:00:00,2.0,NaN,",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_curve_is_read_as_people_save_it(content, encoding):
    targets = ["2026-01-16T23:00:00", "2026-01-17T00:00:00"]
    assert read_advice(file_of(content, encoding)) == (targets, {"café": [1200.5, None]}, [1, 2])


@pytest.mark.parametrize(
    ("cells", "targets"),
    [
        (["2026-01-16", "2026-01-17"], ["2026-01-16", "2026-01-17"]),
        (["2026-01-16T23:00Z", "2026-01-17 00:00"], ["2026-01-16T23:00:00Z", "2026-01-17T00:00:00"]),
        (["2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"], ["2026-10-25T00:00:00Z", "2026-10-25T01:00:00Z"]),
        (["2026-11-01 01:00 ET", "2026-11-01 01:00 ET"], ["2026-11-01T05:00:00Z", "2026-11-01T06:00:00Z"]),
        (["20260116", "-7"], [20260116, -7]),
    ],
)
def test_a_curves_targets_have_a_zone_only_where_the_file_gives_one(cells, targets):
    assert read_outcomes(file_of("\n".join(["target", *cells])), withdraw=True) == (targets, None)


def test_a_curves_bounds_are_not_sent():
    assert read_advice(file_of("target,yhat,yhat_lower\n1,2,1")).forecasts == {"yhat": [2]}


def test_a_curve_may_hold_classes():
    content = 'Target,Value\n1,H\n2,none\n3,N/A\n4,"""007"""\n5,2-1'
    assert read_outcomes(file_of(content), withdraw=False) == ([1, 2, 3, 4, 5], ["H", "none", None, "007", "2-1"])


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
        ("observe s 1", "a VALUE or --withdraw"),
        ("observe s 1 2 --curve -", "Give either"),
        ("advise s 1", "Give either"),
        ("advise s 1 gam=1 --curve -", "Give either"),
        ("observe s 1 3 --withdraw", "a withdrawal has no value"),
        ("watch caf\udce9", "cannot be written in UTF-8"),
    ],
)
def test_a_slip_is_named_and_nothing_is_sent(line, hint):
    result = CliRunner().invoke(main, [*line.split(), "--kafka", NOWHERE])
    assert result.exit_code != 0
    assert hint in result.stderr


@pytest.mark.parametrize(
    ("command", "text", "hint"),
    [
        ("advise", "", "is empty"),
        ("advise", "1,2\n2,3", "needs a header"),
        ("advise", "target;gam\n1;61.200", "line 2, column 'gam': '61.200' could have a decimal mark or a thousands"),
        ("advise", "target,gam\n02/03/2026,2", 'day-first or month-first: write it like "2026-01-05 18:00"'),
        ("advise", "target,gam\n2026-01-05 18:00 CST,2", "ambiguous zone: write its UTC offset"),
        ("advise", "target,Unique_ID,gam\n1,2,3", "'Unique_ID' would be sent as an expert"),
        ("advise", "target,gam\n1,high", "target 1, column 'gam'"),
        ("observe", "target,value\n1,2\n2,3 (est.)", "line 3, column 'value': '3 (est.)' is not a number: correct it"),
        ("advise", "target\n1", "no column of forecasts"),
        ("advise", "target,gam,gam\n1,2,3", "one name"),
        ("advise", "target,gam\n1,2\n2,3,5", "line 3, column 3: '5' has no header"),
        ("advise", "target,gam\n1,2\n2,high", "line 3, column 'gam'"),
        ("advise", "target,gam\n1,2\n,3", "line 3, column 'target'"),
        ("advise", "target,gam,outcome\n1,2,3", "'outcome' would be sent as an expert"),
        ("advise", 'target,gam\n1,"2', "line 2 has a quote that is not closed"),
        ("advise", b"target,\0\n1,2", "UTF-8"),
        ("advise", b"target,caf\xe9\n1,2", "--encoding"),
        ("observe --encoding ascii", "target,value\n1,é", "line 2 is not ASCII text"),
        ("advise", "target,gam\n1,1e60", "1e+50"),
        ("advise --horizon 1", "target,horizon,gam\n1,2,3", "not both"),
        pytest.param("observe", "target,value" + "\n1,2" * 10_001, "at most 10,000 targets", id="too long"),
        ("observe", "target,stream,value\n1,a,2", "must have one column"),
        ("observe", 'target,value\n1,"70,950"', "no comma"),
        ("observe --withdraw", "target,value\n1,2", "a withdrawal has no value"),
    ],
)
def test_a_slip_in_a_file_is_named_and_nothing_is_sent(command, text, hint):
    result = CliRunner().invoke(main, [*command.split(), "s", "--curve", "-", "--kafka", NOWHERE], input=text)
    assert result.exit_code != 0
    assert hint in result.stderr
