"""Escape untrusted text, such as file names, for terminals and XML."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """Escape control characters, except line ends and tabs."""
    return _CONTROLS.sub(lambda found: _escaped(ord(found[0])), text)


def printable(text: str) -> str:
    """Escape every character that is not printable, and bytes that are not UTF-8."""
    return "".join(char if char.isprintable() else _escaped(ord(char)) for char in text)


def _escaped(code: int) -> str:
    if 0xDC80 <= code <= 0xDCFF:
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs()) for line in text.split("\n")] if text else []
