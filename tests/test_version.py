"""The version is written once, and every file that has to repeat it follows."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from hedgerow.cli.main import main
from hedgerow.version import VERSION

ROOT = Path(__file__).parents[1]


def test_the_package_and_the_command_take_it_from_the_source():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["tool"]["setuptools"]["dynamic"]["version"] == {"attr": "hedgerow.version.VERSION"}
    assert CliRunner().invoke(main, ["--version"]).output.split()[-1] == VERSION


@pytest.mark.parametrize("key", ["version", "appVersion"])
def test_the_chart_follows(key):
    assert f"{key}: {VERSION}" in (ROOT / "deploy/helm/hedgerow/Chart.yaml").read_text().splitlines()


@pytest.mark.parametrize("name", ["asyncapi.json", "openapi.json"])
def test_the_schemas_follow(name):
    assert json.loads((ROOT / "schemas" / name).read_text())["info"]["version"] == VERSION


def test_the_changelog_opens_with_it():
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == VERSION
