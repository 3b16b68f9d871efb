"""The code blocks of the pages in docs/, for the tests that run them."""

import re
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parents[1] / "docs"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str
    line: int  # Of its opening fence.


def blocks(page, language=None):
    """In the page's order."""
    text = (DOCS / page).read_text("utf-8")
    found = [Block(each[1], each[2], text.count("\n", 0, each.start()) + 1) for each in FENCED.finditer(text)]
    return [block for block in found if language in (None, block.language)]
