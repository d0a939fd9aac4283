"""Read what setup.py and setup.cfg tell setuptools, without running any code."""

import ast
import contextlib
from typing import Any

from derivations.sources.python_metadata_in_other_files import parse_python, parse_setup_cfg


def setup_arguments(setup_py: str, setup_cfg: str) -> dict[str, Any]:
    """Return the keys in the text of setup.cfg, and the arguments that setup.py gives `setup`.

    An argument counts if it is a literal, or a variable that was first set to one.
    """
    found: dict[str, Any] = {}
    parser = parse_setup_cfg(setup_cfg)
    for section in filter(parser.has_section, ("metadata", "options")):
        own = parser.items(section)
        found |= {key: text for key, text in own if not text.startswith(("attr:", "file:"))}
    if parser.has_section(extras := "options.extras_require"):
        literal = (pair for pair in parser.items(extras) if not pair[1].startswith("file:"))
        found["extras_require"] = {key: _as_lines(text) for key, text in literal}
    for key in found.keys() & {"install_requires", "setup_requires"}:
        found[key] = _as_lines(found[key])
    with contextlib.suppress(ValueError, RecursionError):
        nodes = list(ast.walk(parse_python(setup_py)))
        assignments = (node for node in reversed(nodes) if isinstance(node, ast.Assign))
        variables = {ast.unparse(node.targets[0]): node.value for node in assignments}
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
                for argument in node.keywords:
                    value = variables.get(ast.unparse(argument.value), argument.value)
                    with contextlib.suppress(ValueError, TypeError):
                        given = ast.literal_eval(value)
                        found |= {argument.arg: given} if argument.arg else dict(given)
    return found


def requirement_lines(value: object) -> list[str]:
    """Return the requirements of a key such as `setup_requires`, which is a list or lines."""
    lines = value.splitlines() if isinstance(value, str) else value
    items = map(str, lines) if isinstance(lines, list | tuple | set) else ()
    return [text for item in items if (text := item.partition(" #")[0].strip()) and text[0] != "#"]


def _as_lines(text: str) -> str:
    """Return a list of requirements in setup.cfg as lines. On one line, semicolons part them."""
    return text if "\n" in text else text.replace(";", "\n")
