"""Look up the packages of Debian's suites by their names, or by the names that they provide."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cmp_to_key

import msgspec

from store.registries.debian.versions_and_dependency_syntax import Relation, compare, parse

_PRIORITIES = {"required": 0, "important": 1, "standard": 2, "optional": 3}
_PROVIDED = re.compile(r"(?:^|,)\s*([^\s(,:|]+)")


class Package(msgspec.Struct, frozen=True, cache_hash=True, array_like=True, gc=False):
    """A Debian package's index entry. `suite` is empty if only a recipe's dependency has it."""

    name: str
    version: str
    suite: str = ""
    file: str = ""
    sha256: str = ""
    size: int = 0
    depends: str = ""
    breaks: str = ""
    provides: str = ""
    priority: str = ""
    # `NAME` or `NAME (VERSION)` of its source package. What is left out is as the package's own.
    source: str = ""

    @property
    def built_from(self) -> tuple[str, str]:
        """The name and version of its source package."""
        name, _, version = self.source.partition(" ")
        return name or self.name, version.strip("()") or self.version

    def meets(self, relation: Relation) -> bool:
        if self.name == relation.name and relation.admits(self.version):
            return True
        return any(
            given.name == relation.name and relation.admits(given.version or None)
            for given, *_ in parse(self.provides)
        )

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def read_index(text: str, suite: str) -> Iterator[Package]:
    for stanza in text.split("\n\n"):
        fields = dict(
            line.split(": ", 1) for line in stanza.split("\n") if ": " in line and line[0] != " "
        )
        if {"Package", "Version", "Filename", "SHA256", "Size"} <= fields.keys():
            yield Package(
                name=fields["Package"],
                version=fields["Version"],
                suite=suite,
                file=fields["Filename"],
                sha256=fields["SHA256"],
                size=int(fields["Size"]),
                depends=f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}",
                breaks=f"{fields.get('Breaks', '')},{fields.get('Conflicts', '')}",
                provides=fields.get("Provides", ""),
                priority=fields.get("Priority", ""),
                source=fields.get("Source", ""),
            )


class PackageIndex:
    """Finds Debian packages by name. `suites` are in order, the most preferred first."""

    def __init__(self, packages: Iterable[Package], suites: Sequence[str]) -> None:
        self.suites = list(suites)
        self._named: dict[str, list[Package]] = defaultdict(list)
        self._providing: dict[str, list[Package]] = defaultdict(list)
        for package in packages:
            self._named[package.name].append(package)
            # Only the names, as parsing every package's versions would take seconds.
            for name in _PROVIDED.findall(package.provides):
                self._providing[name].append(package)

    def versions(self, name: str) -> list[Package]:
        """Return the packages called `name`: preferred suites first, and in each newest first."""

        def order(a: Package, b: Package) -> int:
            by_suite = self.suites.index(a.suite) - self.suites.index(b.suite)
            return by_suite or compare(b.version, a.version)

        return sorted(self._named.get(name, ()), key=cmp_to_key(order))

    def meeting(self, relation: Relation) -> list[Package]:
        """Return the packages that satisfy the dependency `relation`, in apt's order.

        The package of that name comes first, and then those that provide it, by priority.
        """
        providers = sorted(
            self._providing.get(relation.name.partition(":")[0], ()),
            key=lambda p: _PRIORITIES.get(p.priority, 4),
        )
        names = dict.fromkeys([relation.name, *(package.name for package in providers)])
        return [p for name in names for p in self.versions(name) if p.meets(relation)]
