"""Find and fill in the scripts that lie in a subpackage's `templates` directory."""

import os
import re
from functools import cache


def template_path(package: str, name: str) -> str:
    store = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return f"{store}/{package}/templates/{name}"


def render(package: str, name: str, /, **values: str) -> bytes:
    """Return the template `name` of `package`, with each `@key@` replaced by its value as it is."""
    return os.fsencode(re.sub(r"@([a-z_]+)@", lambda found: values[found[1]], _read(package, name)))


@cache
def _read(package: str, name: str) -> str:
    with open(template_path(package, name), encoding="utf-8") as file:
        return file.read()
