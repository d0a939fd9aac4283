"""Debian's version order and dependency syntax, as Debian Policy 5.6.12 and 7.1 define them."""

import operator
import re
from functools import cache
from typing import NamedTuple

_OPERATORS = {
    "<<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">>": operator.gt,
}
# A name keeps the qualifier of another architecture, such as :i386, so that no package has it.
_RELATION = re.compile(
    r"\s*([^\s(]+?)(?::(?:any|native))?(?![^\s(])\s*(?:\(\s*(<<|<=|=|>=|>>)\s*([^\s)]+)\s*\))?"
)


class Relation(NamedTuple):
    name: str
    op: str = ""
    version: str = ""

    def admits(self, version: str | None) -> bool:
        """Return whether `version` satisfies this dependency's version bound, if it has one.

        None stands for a name provided without a version, which meets no bound.
        """
        if not self.op:
            return True
        return version is not None and _OPERATORS[self.op](compare(version, self.version), 0)

    def __str__(self) -> str:
        return f"{self.name} ({self.op} {self.version})" if self.op else self.name


@cache
def parse(field: str) -> tuple[tuple[Relation, ...], ...]:
    """Parse a Debian field like `a (>= 1) | b, c` into groups. Any one member satisfies a group."""
    groups = (
        tuple(Relation(*m.groups("")) for text in group.split("|") if (m := _RELATION.match(text)))
        for group in field.split(",")
    )
    return tuple(group for group in groups if group)


def compare(left: str, right: str) -> int:
    """Return -1, 0 or 1 if the Debian version `left` is older than, equal to or after `right`."""
    for a, b in zip(_parts(left), _parts(right), strict=True):
        x, y = _weights(a), _weights(b)
        width = max(len(x), len(y))
        x, y = x + [0] * (width - len(x)), y + [0] * (width - len(y))
        if x != y:
            return -1 if x < y else 1
    return 0


def _parts(version: str) -> tuple[str, str, str]:
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "0")
    return epoch, upstream, revision


def _weights(part: str) -> list[int]:
    weights: list[int] = []
    for text, digits in re.findall(r"(\D*)(\d*)", part):
        weights += [-1 if c == "~" else ord(c) if c.isalpha() else ord(c) + 256 for c in text]
        weights += [0, int(digits or 0)]
    return weights
