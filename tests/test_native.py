"""The engine is compiled where it can be, and an install works the same where it cannot."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from hedgerow import native

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = """
import hedgerow, hedgerow.engine.engine as engine, hedgerow.native as native
combiner = hedgerow.Combiner(intervals=[0.9])
for day in range(200):
    prediction = combiner.advise(day, {"a": day % 7 / 3, "b": day % 5 * 1.1, "c": 2.0})
    combiner.observe(day, day % 7 / 2.9)
print(engine.__file__.rpartition(".")[2], native.why_interpreted(), prediction, sep="\\n")
"""


def run(package_parent, **variables):
    environment = {**os.environ, native.SWITCH: "", "PYTHONPATH": str(package_parent), **variables}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def test_compiled_and_interpreted_code_agree_to_the_last_bit():
    suffix, why, prediction = run(ROOT / "worker", HOME="/nonexistent")
    assert (suffix, why) == ("so", "None"), "run `make install`"
    assert run(ROOT / "worker", HEDGEROW_INTERPRETED="1") == ["py", "HEDGEROW_INTERPRETED is set", prediction]


def test_an_edited_file_never_runs_stale(tmp_path):
    shutil.copytree(ROOT / "worker" / "hedgerow", tmp_path / "hedgerow")
    with (tmp_path / "hedgerow" / "engine" / "timers.py").open("a") as file:
        file.write('print("edited")\n')
    edited, suffix, why, _ = run(tmp_path)
    assert (edited, suffix) == ("edited", "py")
    assert "source has changed" in why


def test_with_no_compiler_the_wheel_is_still_built_and_says_why_it_is_slower(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "worker", source / "worker", ignore=shutil.ignore_patterns("*.so", native.STAMP))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    environment = {**os.environ, native.SWITCH: "", "CC": "/nonexistent/cc", "PYTHONPATH": ""}
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-qw", tmp_path, source], env=environment, check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")

    suffix, why, prediction = run(tmp_path / "installed")
    assert (suffix, prediction) == ("py", run(ROOT / "worker")[2])
    assert "C compiler" in why and "/nonexistent/cc" in why
    assert list((tmp_path / "installed").glob("hedgerow/demo/data/*.csv.gz"))
