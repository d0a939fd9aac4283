"""The manual's pages, as a Markdown renderer reads them."""

import re

from markdown_it import MarkdownIt

from tests.support.driver import REPOSITORY

PAGES = [
    "README.md",
    *sorted(str(page.relative_to(REPOSITORY)) for page in REPOSITORY.glob("docs/**/*.md")),
]


def tokens(page):
    """Each block, and after it the pieces of its text."""
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    blocks = MarkdownIt().enable("table").parse(text)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def code_blocks(page):
    """The language and text of each."""
    return [(t.info, t.content) for t in tokens(page) if t.type in ("fence", "code_block")]


def marked_blocks(page):
    """The language, text and mark of each code block. A mark is an HTML comment just above it."""
    blocks, mark = [], ""
    for token in tokens(page):
        if token.type == "fence":
            blocks.append((token.info, token.content, mark))
        comment = token.type == "html_block" and re.fullmatch(r"<!-- (.*) -->\n", token.content)
        mark = comment[1] if comment else ""
    return blocks


def exchanges(text):
    """Each command of a `console` block, with the output that is shown for it."""
    parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", text, flags=re.MULTILINE)
    assert not parts[0], f"output before the first command: {parts[0]}"
    return list(zip(parts[1::2], parts[2::2], strict=True))
