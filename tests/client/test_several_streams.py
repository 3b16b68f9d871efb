"""`advise --curve` and `observe --curve`, with a file of several streams."""

import io

import pytest
from click.testing import CliRunner

from hedgerow.cli.curve_files import CurveFile, advice_by_stream, outcomes_by_stream
from hedgerow.cli.main import main
from tests.client.test_commands import NOWHERE
from tests.deployment import becomes

NIXTLA = """\
,unique_id,ds,ETS,ETS-lo-90,ETS-hi-90,NHITS
0,007,2026-01-16 00:00:00,1.5,1,2,2.5
1,west,2026-01-16 00:00:00,3,2,4,
2,007,2026-01-16 01:00:00,4,3,5,
"""
HOURS = ["2026-01-16T00:00:00", "2026-01-16T01:00:00"]


def file_of(text):
    return CurveFile(io.BytesIO(text.encode()), "utf-8")


def test_each_stream_gets_its_own_rows_and_experts():
    assert advice_by_stream(file_of(NIXTLA), None) == {
        "007": (HOURS, {"ETS": [1.5, 4], "NHITS": [2.5, None]}, None),
        "west": (HOURS[:1], {"ETS": [3]}, None),
    }


def test_each_stream_has_its_own_repeated_hour_and_its_own_limit():
    text = "stream,target,value\n" + "a,2026-11-01 01:00 ET,1\nb,2026-11-01 01:00 ET,1\n" * 2
    curve = ["2026-11-01T05:00:00Z", "2026-11-01T06:00:00Z"], [1, 1]
    assert outcomes_by_stream(file_of(text), None, withdraw=False) == {"a": curve, "b": curve}
    text = "unique_id,ds,y\n" + "".join(f"{stream},{target},1\n" for stream in "ab" for target in range(6000))
    assert [len(values) for _, values in outcomes_by_stream(file_of(text), None, False).values()] == [6000, 6000]


@pytest.mark.parametrize(
    ("command", "text", "hint"),
    [
        ("advise", "target,gam\n1,2", "no column `stream` or `unique_id`"),
        ("advise", "unique_id,ds,gam\na,1,2\n,2,3", "line 3, column 'unique_id'"),
        ("advise", "unique_id,ds,y,gam\na,1,2,3", "'y' would be sent as an expert"),
        ("advise", "unique_id,ds,gam\na,1,2\nb,1,1e60", "stream 'b'"),
        ("observe", "unique_id,ds,y\na,1,2\nb,1,1e60", "stream 'b'"),
        ("observe", "unique_id,ds,y\n", "no rows"),
    ],
)
def test_a_slip_in_any_stream_is_named_and_nothing_is_sent(command, text, hint):
    result = CliRunner().invoke(main, [command, "--curve", "-", "--kafka", NOWHERE], input=text)
    assert result.exit_code != 0
    assert hint in result.stderr


def test_a_worker_learns_from_files_of_several_streams(deployment):
    deployment.create_topics().start_thread().wait_until_serving()
    deployment.run("advise", "--curve", "-", "--complete", input=NIXTLA)
    becomes(lambda: len(deployment.run("forecast", "*", "--csv", status=None).stdout.splitlines()), 4)
    deployment.run("observe", "--curve", "-", input="unique_id,ds,y\nwest,2026-01-16 00:00,5\n007,2026-01-16 01:00,3")
    assert [deployment.wait_for(name, 1)["published"]["lifetime"]["bias"] for name in ("west", "007")] == [-2, 1]
