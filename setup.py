"""Compiles the engine with mypyc. Where that fails, the same source is installed to be interpreted."""

import os
import runpy
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

native = runpy.run_path("worker/hedgerow/native.py")

C_FLAGS = [
    "-ffp-contract=off",  # Round as the interpreter does.
    "-fno-math-errno",  # mypyc checks the arguments itself.
    "-finline-limit=400",  # Its error handling makes the smallest method look large.
    "-fno-plt",  # It calls the interpreter's library all the time, and this saves a jump at each call.
]


class OptionalBuild(build_ext):
    """Leaves a stamp that says which source was compiled, or why none was."""

    def run(self):
        try:
            super().run()
            stamp = native["fingerprint"]()
        except (BaseError, CCompilerError) as error:
            self.extensions = []
            stamp = f"{native['FAILED']}{error}"
        in_place = self.inplace or self.editable_mode
        package = Path("worker" if in_place else self.build_lib, "hedgerow")
        package.mkdir(parents=True, exist_ok=True)
        (package / native["STAMP"]).write_text(stamp, "utf-8")


def extensions():
    if os.environ.get(native["SWITCH"]):
        return []
    from mypyc.build import mypycify

    paths = [os.path.relpath(path) for path in native["sources"]()]
    # The build's environment lacks the runtime's libraries. `make lint` checks the types.
    options = ["--config-file=", "--ignore-missing-imports", "--no-site-packages", "--follow-imports=silent"]
    modules = mypycify([*options, *paths], opt_level="3", debug_level="0", group_name="hedgerow.engine")
    for module in modules if os.name == "posix" else ():
        module.extra_compile_args += C_FLAGS
    return modules


setup(ext_modules=extensions(), cmdclass={"build_ext": OptionalBuild})
