"""A reader who types a page's blocks in, and compares what appears with what the page shows."""

import doctest
import os
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from tests.deployment import PATIENCE_S
from tests.pages import blocks

# A worker answers a moment after it is sent something. These only read, so they can be asked until it has.
LOOK_UPS = (
    "hedgerow forecast",
    "hedgerow explain",
    "hedgerow inspect",
    "hedgerow report",
    "hedgerow dead-letters",
    "curl",
)
LAYOUT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


class Reader(ExitStack):
    """Works in the current folder. Use it in a `with`, which ends what the page left running."""

    def __init__(self, page, stand_ins):
        """`stand_ins` has the text to type in place of each of the page's names and addresses."""
        super().__init__()
        self.page = page
        self.stand_ins = stand_ins
        self.variables = {}
        self.environment = dict(os.environ)  # The shell's.

    def follow_page(self):
        """Follows each block in turn, except those with no prompt and no file name, which a page only shows."""
        for block in blocks(self.page):
            if block.language not in ("sh", "python", "text", ""):
                self.follow(block)

    def follow(self, block):
        text = re.sub("|".join(map(re.escape, self.stand_ins)), lambda found: self.stand_ins[found[0]], block.text)
        ways = {"pycon": self._type_python, "console": self._type_commands, "toml": self._save, "csv": self._save}
        ways[block.language](block._replace(text=text))

    def _type_python(self, block):
        session = doctest.DocTestParser().get_doctest(block.text, self.variables, self.page, self.page, block.line)
        failed, attempted = doctest.DocTestRunner(optionflags=LAYOUT).run(session, clear_globs=False)
        assert attempted and not failed, f"{self.page}:{block.line}: see the captured output"
        self.variables = session.globs

    def _type_commands(self, block):
        before, *entries = re.split(r"^\$ ", block.text, flags=re.MULTILINE)
        assert not before, f"{self.page}:{block.line} does not begin with a command"
        for entry in entries:
            command, _, shown = entry.partition("\n")
            if exported := re.fullmatch(r"export (\w+)=(\S+)", command):
                self.environment[exported[1]] = exported[2]
            elif command.endswith("&"):
                self._start(command.removesuffix("&"))
            else:
                self._run(command, shown)

    def _save(self, block):
        """The first line is a comment that names the file."""
        Path(re.match(r"# (\S+)\n", block.text)[1]).write_text(block.text)

    def _start(self, command):
        process = self.enter_context(subprocess.Popen(f"exec {command}", shell=True, env=self.environment))
        self.callback(process.kill)

    def _run(self, command, shown):
        deadline = time.monotonic() + (PATIENCE_S if command.startswith(LOOK_UPS) else 0)
        while complaint := self._complaint(command, shown):
            assert time.monotonic() < deadline, complaint
            time.sleep(0.5)

    def _complaint(self, command, shown):
        """Runs the command. None if it succeeds, and prints what is shown."""
        done = subprocess.run(
            f"exec {command} 2>&1", shell=True, env=self.environment, capture_output=True, text=True, timeout=PATIENCE_S
        )
        if done.returncode == 0 and doctest.OutputChecker().check_output(shown, done.stdout, LAYOUT):
            return None
        return f"`{command}` exited {done.returncode}, and printed\n{done.stdout}\nThe page shows\n{shown}"
