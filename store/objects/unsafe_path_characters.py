"""Refuse a location that a text file would not read as a path, such as one with `$` in a script."""

import re
from collections.abc import Mapping

from derivations.file_tree import Entry
from store.errors import StoreError

_SHELL_LINE = re.compile(rb"#![^\n]*\b(ba|da|z|k)?sh\b")
_TOKEN = re.compile(rb"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|(["'#])""")
_UNQUOTED = " \t\"'\\`$&;|<>()"


def unsafe_characters(name: str, entry: Entry, text: bytes) -> str:
    """Return the characters that a new prefix must not have, to be written into the file `name`.

    It goes by the quotes on each line of `text` where `entry` says that a prefix is.
    """
    is_shell = name.endswith(".sh") or bool(_SHELL_LINE.match(text))
    expands = (
        is_shell or name.endswith((".cmake", ".pl", ".pm")) or b"perl" in text.partition(b"\n")[0]
    )
    unsafe = ""
    for site in entry.sites:
        before = text[text.rfind(b"\n", 0, site.offset) + 1 : site.offset]
        opened = next((found[1] for found in _TOKEN.finditer(before) if found[1]), b"")
        if opened == b'"':
            unsafe += '"\\' + "$`" * expands
        elif opened == b"'":
            unsafe += "'" if is_shell else "'\\"
        elif is_shell and not opened:
            unsafe += _UNQUOTED
    return "".join(sorted(set(unsafe)))


def check_quoting(label: str, entry: Entry, text: bytes, values: Mapping[str, str]) -> None:
    """Raise StoreError if the text file `label` would misread one of the new prefixes `values`."""
    for value in sorted({values[site.package] for site in entry.sites}):
        for character in sorted(set(value) & set(unsafe_characters(label, entry, text))):
            raise StoreError(
                "unsafe-location",
                f"{label} holds its own location, and would misread the {character!r} in {value}",
                "choose a directory whose whole path has no spaces, quotes or other special signs",
            )
