"""Read the script of a recipe's [build] or [check] table."""

import re
import shlex
from collections.abc import Sequence

from derivations.errors import InputError
from derivations.recipes.read_toml_files import error_at, locate, read_text
from derivations.recipes.recipe import Build, Check


def script_of(section: Build | Check, title: str, paths: Sequence[str]) -> str:
    """Return the script of a [build] or [check] table. Raises InputError if it is not for bash."""
    if section.script and section.file:
        raise error_at(paths, title, f"[{title}] has both a script and a file", "keep one of them")
    script = with_unix_line_ends(read_text(section.file) if section.file else section.script)
    first = script.partition("\n")[0]
    if first.startswith("#!") and not re.search(r"\b(ba|da)?sh\b", first):
        raise InputError(
            "bad-value",
            f"{section.file or locate(paths, title)}: the script starts with {first.strip()}, "
            "but bash always runs it",
            f"list the file under {'[[source]]' if title == 'build' else '[check] files'}, "
            "and start it from the script",
        )
    return script


def with_unix_line_ends(script: str) -> str:
    """Return `script` with LF line ends. A CR that is data, such as one in quotes, is kept."""
    if "\r" not in script:
        return script
    lines = script.split("\n")
    if _ends_line(lines[0]):
        return script.replace("\r\n", "\n").replace("\r", "\n")
    *whole, last = lines
    fixed = [line.replace("\r", "\n") if _ends_line(line[:-1]) else line for line in whole]
    return "\n".join([*fixed, last.replace("\r", "\n") if _ends_line(last) else last])


def _ends_line(text: str) -> bool:
    """Return whether `text` has a CR, and its first one is outside shell quotes."""
    before, found, _ = text.partition("\r")
    try:
        shlex.split(before if found else "", comments=True)
    except ValueError:
        return False
    return bool(found)
