"""Access to the documentation pages and their fenced code blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def get_page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def read_text(page):
    return page.read_text(encoding="utf-8")


def find_code_blocks(page):
    """Return the language, first line number and text of each fenced code block."""
    text = read_text(page)
    return [
        (match[1], text.count("\n", 0, match.start(2)) + 1, match[2])
        for match in _CODE_BLOCK.finditer(text)
    ]


def read_prose(page):
    return _CODE_BLOCK.sub("", read_text(page))
