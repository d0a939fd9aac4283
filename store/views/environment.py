"""The variables that packages ask for."""

import re
import shlex
from collections.abc import Iterable, Mapping

from derivations.recipe import Environment

_PREFIX = re.compile(r"\$(?:prefix\b|\{prefix\})")


def apply(variables: dict[str, str], wanted: Environment, prefix: str) -> None:
    update(variables, expand(wanted, prefix))


def update(variables: dict[str, str], wanted: Environment) -> None:
    """Set texts, and put lists in front of what `variables` already has."""
    for name, value in wanted.items():
        if isinstance(value, str):
            variables[name] = value
        else:
            prepend(variables, name, value)


def expand(wanted: Environment, prefix: str) -> Environment:
    """`wanted` with `prefix` in the place of each `$prefix`."""

    def text(value: str) -> str:
        return prefix.join(_PREFIX.split(value))

    return {n: text(v) if isinstance(v, str) else tuple(map(text, v)) for n, v in wanted.items()}


def prepend(variables: dict[str, str], name: str, folders: Iterable[str]) -> None:
    # An empty item would mean the working directory.
    items = [*folders, *variables.get(name, "").split(":")]
    if joined := ":".join(dict.fromkeys(filter(None, items))):
        variables[name] = joined


def shell_lines(wanted: Mapping[str, str | tuple[str, ...]], prefix: str) -> list[str]:
    """`apply` as sh. `prefix` is a quoted sh word, and all else stays text."""

    def word(text: str) -> str:
        return prefix.join(part and shlex.quote(part) for part in _PREFIX.split(text)) or "''"

    lines = []
    for name, value in wanted.items():
        if isinstance(value, str):
            lines.append(f"export {name}={word(value)}")
        else:
            lines += [
                f'case ":${{{name}-}}:" in *:{word(item)}:*) ;; '
                f'*) export {name}={word(item)}"${{{name}:+:${name}}}" ;; esac'
                for item in reversed(value)
            ]
    return lines
