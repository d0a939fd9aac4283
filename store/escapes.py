"""Show text that a package chose, such as a file's name, without its taking effect."""


def printable(text: str) -> str:
    """With escapes for what a terminal would obey or XML would refuse, and for stray bytes."""
    return "".join(char if char.isprintable() else _escaped(ord(char)) for char in text)


def _escaped(code: int) -> str:
    code -= 0xDC00 * (0xDC80 <= code <= 0xDCFF)
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs()) for line in text.split("\n")] if text else []
