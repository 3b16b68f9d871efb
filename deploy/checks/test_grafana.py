"""The dashboards against Grafana's own TypeScript types, at the version that Compose runs."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.stack.programs import install_once, program, run_step

DEPLOY = Path(__file__).resolve().parents[1]
GRAFANA = yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"]["grafana"]["image"].rpartition(":")[2]
DASHBOARDS = [json.loads(path.read_text()) for path in sorted((DEPLOY / "grafana" / "dashboards").glob("*.json"))]
TYPESCRIPT = "5.8.3"


@pytest.fixture(scope="module")
def node():
    """The folder that holds `node` and `npm`."""
    return Path(program("npm", "nodejs")).parent


@pytest.fixture(scope="module")
def packages(node):
    def install(folder):
        wanted = [f"@grafana/schema@{GRAFANA}", f"typescript@{TYPESCRIPT}"]
        npm = [str(node / "npm"), "install", "--prefix=.", "--no-package-lock", "--ignore-scripts", "--no-audit"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(node), prepend=os.pathsep)
            run_step("Fetching Grafana's types", [*npm, *wanted], folder)

    return install_once(f"grafana-types-{GRAFANA}-{TYPESCRIPT}", install) / "node_modules"


@pytest.fixture
def complaints(node, packages, tmp_path):
    """What the compiler says of these dashboards. Each panel is checked alone, against the type of its kind."""

    def complaints_(dashboards):
        lines = ['import type * as checked from "./grafana";']
        for dashboard in dashboards:
            parts = [("dashboard", dashboard | {"panels": []}), *((each["type"], each) for each in dashboard["panels"])]
            for kind, part in parts:
                lines.append(f"({json.dumps(part)}) satisfies checked.{kind};")
        (tmp_path / "dashboards.ts").write_text("\n".join(lines))
        shutil.copy(Path(__file__).with_name("grafana.ts"), tmp_path)
        (tmp_path / "node_modules").symlink_to(packages)
        options = ["--strict", "--noEmit", "--skipLibCheck", "--lib", "es2022", "--moduleResolution", "node"]
        command = [shutil.which("node", path=node), packages / "typescript/bin/tsc", *options, "dashboards.ts"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert bool(done.returncode) == bool(done.stdout), done.stderr
        return done.stdout

    return complaints_


def test_the_dashboards_have_grafanas_types(complaints):
    assert DASHBOARDS and complaints(DASHBOARDS) == ""


def test_a_property_or_a_value_that_grafana_lacks_is_found(complaints):
    text = json.dumps(DASHBOARDS[0])
    text = text.replace('"keepTime"', '"placement": "top", "keepTime"').replace(
        '"colorMode": "none"', '"colorMode": "no"'
    )
    found = complaints([json.loads(text)])
    assert "placement" in found and '"no"' in found


def test_the_schema_version_is_grafanas(packages):
    defaults = (packages / "@grafana/schema/dist/esm/raw/dashboard/x/dashboard_types.gen.mjs").read_text()
    assert {each["schemaVersion"] for each in DASHBOARDS} == {int(re.search(r"schemaVersion: (\d+)", defaults)[1])}
