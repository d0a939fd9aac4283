"""Find and fill in the scripts that lie in a subpackage's `templates` directory."""

import os
import re
from functools import cache


def template_path(package: str, name: str) -> str:
    store = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return f"{store}/{package}/templates/{name}"


def render(package: str, name: str, /, **values: str) -> bytes:
    """Return the template `name` of `package`, with each `@key@` replaced by its value as it is."""
    return _filled(_parts(package, name, compact=False), values)


def render_compact(package: str, name: str, /, **values: str) -> bytes:
    """Like `render`, but leave out an sh template's comment lines, empty lines and indentation.

    The template must have no quoted text of several lines. The values are not changed.
    """
    return _filled(_parts(package, name, compact=True), values)


def _filled(template: tuple[str, ...], values: dict[str, str]) -> bytes:
    parts = list(template)
    parts[1::2] = [values[key] for key in parts[1::2]]
    return os.fsencode("".join(parts))


@cache
def _parts(package: str, name: str, *, compact: bool) -> tuple[str, ...]:
    """Return the template's fixed texts, with a key between each two."""
    with open(template_path(package, name), encoding="utf-8") as file:
        text = file.read()
    if compact:
        text = re.sub(r"(?m)^ *((#.*)?\n)?", "", text)
    return tuple(re.split(r"@([a-z_]+)@", text))
