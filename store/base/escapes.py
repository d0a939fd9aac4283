"""Show text that a package chose, such as a file's name, without its taking effect."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """With escapes for what a terminal would obey. Line ends, tabs and stray bytes stay."""
    return _CONTROLS.sub(lambda found: _escaped(ord(found[0])), text)


def printable(text: str) -> str:
    """With escapes for what a terminal would obey or XML would refuse, and for stray bytes."""
    return "".join(char if char.isprintable() else _escaped(ord(char)) for char in text)


def _escaped(code: int) -> str:
    code -= 0xDC00 * (0xDC80 <= code <= 0xDCFF)
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs()) for line in text.split("\n")] if text else []
