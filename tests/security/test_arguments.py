"""A URL in the wrong place on a command line is not repeated with its password."""

import pytest
from click.testing import CliRunner

from hedgerow.cli.main import main

URLS = [
    "redis://user:S3CRET@127.0.0.1:1/0",
    "rediss://:S3@/ 'CRET@127.0.0.1:1",
    "redis://:S3=CRET@127.0.0.1:1",
    "redis://USER:S3CRET@127.0.0.1:1",
    "redis://127.0.0.1:1?password=S3CRET",
    "redis://:S3CRET",
    "user:S3CRET@127.0.0.1:1",
]
SLIPS = [
    ["URL"],
    ["--redis=URL", "status"],
    ["--redis URL"],
    ["status", "URL"],
    ["status", "URL", "URL"],
    ["status", "--reddis=URL"],
    ["status", "--redis URL"],
    ["status", "--json=URL"],
    ["status", "--config", "URL"],
    ["run", "--listen", "URL"],
    ["import", "URL"],
    ["backtest", "URL"],
    ["dead-letters", "--resend", "URL"],
]


def error_of(*arguments, **variables):
    result = CliRunner().invoke(main, arguments, env=variables)
    assert isinstance(result.exception, SystemExit)
    assert "Error: " in result.stderr
    return result


@pytest.mark.parametrize("url", URLS)
@pytest.mark.parametrize("slip", SLIPS, ids=" ".join)
def test_a_misplaced_url_does_not_show_its_password(slip, url):
    shown = error_of(*(word.replace("URL", url) for word in slip)).output

    assert "S3" not in shown
    assert "CRET" not in shown


def test_nor_does_a_url_in_the_wrong_variable():
    assert "CRET" not in error_of("run", HEDGEROW_LISTEN=URLS[0]).output


def test_the_error_keeps_its_cause_its_usage_and_its_status():
    result = error_of("status", URLS[0])

    assert result.exit_code == 2
    assert "Usage:" in result.stderr
    assert "unexpected extra argument (redis:***@127.0.0.1:1/0)" in result.stderr


@pytest.mark.parametrize("text", ["redis://127.0.0.1:1/0", "redis://[::1]:1", "a@b", "https://USER:PASSWORD@HOST:8081"])
def test_text_with_no_secret_is_repeated_whole(text):
    assert f"({text})" in error_of("status", text).stderr


def test_the_advice_on_writing_a_url_is_shown_whole():
    assert "redis://[USER:PASSWORD@]HOST:PORT/DB" in error_of("inspect", "s", "--redis", "nonsense").stderr
