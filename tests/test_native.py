"""The engine is compiled where it can be, and an install works the same where it cannot."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import requires, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from hedgerow import native

ROOT = Path(__file__).resolve().parents[1]
CACHES = "__pycache__"  # Other test processes write there, so a file may vanish while it is copied.
PROGRAM = """
import hedgerow, hedgerow.engine.engine as engine, hedgerow.native as native
combiner = hedgerow.Combiner(intervals=[0.9])
for day in range(200):
    prediction = combiner.advise(day, {"a": day % 7 / 3, "b": day % 5 * 1.1, "c": 2.0})
    combiner.observe(day, day % 7 / 2.9)
print(engine.__file__.rpartition(".")[2], native.why_interpreted(), prediction, sep="\\n")
"""


# Compiled code asks librt for its version through a table of C functions. In this one, the second answers 0.
OLDER_LIBRT = """
import ctypes, librt.{part} as part
api, name = ctypes.pythonapi, b"librt.{part}._C_API"
api.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.c_void_p)
table = api.PyCapsule_GetPointer(ctypes.py_object(part._C_API), name)
version = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
table[1] = ctypes.cast(version, ctypes.c_void_p)
"""


def run(package_parent, prelude="", **variables):
    environment = {**os.environ, native.SWITCH: "", "PYTHONPATH": str(package_parent), **variables}
    command = [sys.executable, "-c", prelude + PROGRAM]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def test_compiled_and_interpreted_code_agree_to_the_last_bit():
    suffix, why, prediction = run(ROOT / "worker", HOME="/nonexistent")
    assert (suffix, why) == ("so", "None"), "run `make install`"
    assert run(ROOT / "worker", HEDGEROW_INTERPRETED="1") == ["py", "HEDGEROW_INTERPRETED is set", prediction]


def test_on_an_older_librt_the_source_runs_and_says_why():
    parts = {part for path in native.sources() for part in re.findall(r"^from librt\.(\w+)", path.read_text(), re.M)}
    assert parts
    expected = run(ROOT / "worker")[2]
    for part in parts:
        suffix, why, prediction = run(ROOT / "worker", OLDER_LIBRT.format(part=part))
        assert (suffix, prediction) == ("py", expected)
        assert "upgrade librt" in why


def test_every_compiler_that_a_build_may_use_is_content_with_the_oldest_librt():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())

    def bounds(name, requirements):
        [found] = (each.specifier for each in map(Requirement, requirements) if each.name == name)
        return found

    compiler = bounds("mypy", project["build-system"]["requires"])
    assert compiler == bounds("mypy", project["project"]["optional-dependencies"]["dev"])
    major, minor = map(int, version("mypy").split(".")[:2])
    assert f"{major}.{minor}" in compiler and f"{major}.{minor + 1}" not in compiler
    [oldest] = bounds("librt", project["project"]["dependencies"])
    assert oldest.version in bounds("librt", requires("mypy"))


def test_an_edited_file_never_runs_stale(tmp_path):
    shutil.copytree(ROOT / "worker" / "hedgerow", tmp_path / "hedgerow", ignore=shutil.ignore_patterns(CACHES))
    with (tmp_path / "hedgerow" / "engine" / "timers.py").open("a") as file:
        file.write('print("edited")\n')
    edited, suffix, why, _ = run(tmp_path)
    assert (edited, suffix) == ("edited", "py")
    assert "source has changed" in why


@pytest.mark.long
def test_with_no_compiler_the_wheel_is_still_built_and_says_why_it_is_slower(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "worker", source / "worker", ignore=shutil.ignore_patterns("*.so", native.STAMP, CACHES))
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
