"""The packages of Debian's suites, by the names that they have or provide."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cmp_to_key

import msgspec

from store.registries.debian.relations import Relation, compare, parse

_PRIORITIES = {"required": 0, "important": 1, "standard": 2, "optional": 3}


class Package(msgspec.Struct, frozen=True, cache_hash=True):
    """`suite` is empty for a held package that no suite lists."""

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
            )


class PackageIndex:
    """`suites` are in order, the most wanted first."""

    def __init__(self, packages: Iterable[Package], suites: Sequence[str]) -> None:
        self.suites = list(suites)
        self._named: dict[str, list[Package]] = defaultdict(list)
        self._providing: dict[str, list[Package]] = defaultdict(list)
        for package in packages:
            self._named[package.name].append(package)
            for given, *_ in parse(package.provides):
                self._providing[given.name].append(package)

    def versions(self, name: str) -> list[Package]:
        """Earlier suites first, and in a suite the newest."""

        def order(a: Package, b: Package) -> int:
            by_suite = self.suites.index(a.suite) - self.suites.index(b.suite)
            return by_suite or compare(b.version, a.version)

        return sorted(self._named.get(name, ()), key=cmp_to_key(order))

    def meeting(self, relation: Relation) -> list[Package]:
        """As apt ranks them: the package of that name, then its providers by priority."""
        providers = sorted(
            self._providing.get(relation.name, ()), key=lambda p: _PRIORITIES.get(p.priority, 4)
        )
        names = dict.fromkeys([relation.name, *(package.name for package in providers)])
        return [p for name in names for p in self.versions(name) if p.meets(relation)]
