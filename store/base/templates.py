"""Find and fill in the scripts that lie in a subpackage's `templates` directory."""

import os
import re
from functools import cache


def template_path(package: str, name: str) -> str:
    store = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return f"{store}/{package}/templates/{name}"


def render(package: str, name: str, /, **values: str) -> bytes:
    """Return the template `name` of `package`, with each `@key@` replaced by its value as it is."""
    parts = list(_parts(package, name))
    parts[1::2] = [values[key] for key in parts[1::2]]
    return os.fsencode("".join(parts))


@cache
def _parts(package: str, name: str) -> tuple[str, ...]:
    """Return the template's fixed texts, with a key between each two."""
    with open(template_path(package, name), encoding="utf-8") as file:
        return tuple(re.split(r"@([a-z_]+)@", file.read()))
