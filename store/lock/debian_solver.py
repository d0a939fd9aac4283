"""Choose a consistent set of Debian packages from several suites."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cmp_to_key

import msgspec

from store.lock.debian_relations import Relation, compare, parse
from store.lock.indexes import UnsolvableError


class Package(msgspec.Struct, frozen=True):
    name: str
    version: str
    suite: str
    file: str
    sha256: str
    size: int
    depends: str = ""
    breaks: str = ""
    provides: str = ""

    def meets(self, relation: Relation) -> bool:
        if self.name == relation.name:
            return relation.admits(self.version)
        return any(
            given.name == relation.name and relation.admits(given.version or None)
            for (given,) in parse(self.provides)
        )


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
            )


class Solver:
    """Takes the best candidate for each need; on a clash, rules one side out and starts over.

    Best is what `prefer` lists as `NAME/SUITE`, then earlier suites, then newer versions. Each
    round rules out one more candidate, so it ends, but it never takes a ruling back.
    """

    def __init__(
        self, packages: Iterable[Package], suites: Sequence[str], prefer: Sequence[str] = ()
    ) -> None:
        self._prefer = set(prefer)
        self._suites = list(suites)
        self._named: dict[str, list[Package]] = defaultdict(list)
        self._providing: dict[str, list[Package]] = defaultdict(list)
        for package in packages:
            self._named[package.name].append(package)
            for (given,) in parse(package.provides):
                self._providing[given.name].append(package)

    def solve(
        self, wanted: Sequence[str], held: Sequence[Package] = (), omit: Sequence[str] = ()
    ) -> list[Package]:
        """`wanted` holds `NAME` or `NAME/SUITE`; `held` packages stay as they are."""
        ruled_out: dict[Package, str] = {}
        while True:
            chosen = {package.name: package for package in held}
            fixed, roots = set(held), []
            for text in wanted:
                name, _, suite = text.partition("/")
                found = [p for p in self._candidates(Relation(name)) if suite in ("", p.suite)]
                usable = [p for p in found if p not in ruled_out]
                if not usable:
                    why = ruled_out[found[0]] if found else "no suite has it"
                    raise UnsolvableError(f"cannot install {text}: {why}")
                roots.append(chosen.setdefault(usable[0].name, usable[0]))
            clash = self._extend(chosen, fixed, ruled_out, omit) or self._broken(chosen, fixed)
            if clash is None:
                return self._needed(chosen, roots, omit)
            ruled_out[clash[0]] = clash[1]

    def _candidates(self, relation: Relation) -> list[Package]:
        def order(a: Package, b: Package) -> int:
            return self._rank(a) - self._rank(b) or compare(b.version, a.version)

        return [
            package
            for table in (self._named, self._providing)
            for package in sorted(table.get(relation.name, ()), key=cmp_to_key(order))
            if package.meets(relation)
        ]

    def _rank(self, package: Package) -> int:
        preferred = f"{package.name}/{package.suite}" in self._prefer
        return -1 if preferred else self._suites.index(package.suite)

    def _needed(
        self, chosen: dict[str, Package], wanted: list[Package], omit: Sequence[str]
    ) -> list[Package]:
        """`wanted` and what they need: of the held packages, only those that are used."""
        needed = list(wanted)
        for package in needed:
            for group in parse(package.depends):
                if not any(relation.name in omit for relation in group):
                    given = (p for r in group for p in chosen.values() if p.meets(r))
                    if (found := next(given, None)) and found not in needed:
                        needed.append(found)
        return sorted(set(needed), key=lambda package: package.name)

    def _extend(
        self,
        chosen: dict[str, Package],
        fixed: set[Package],
        ruled_out: dict[Package, str],
        omit: Sequence[str],
    ) -> tuple[Package, str] | None:
        queue = deque(package for package in chosen.values() if package not in fixed)
        while queue:
            package = queue.popleft()
            for group in parse(package.depends):
                if any(relation.name in omit for relation in group):
                    continue
                found = [p for relation in group for p in self._candidates(relation)]
                present = (chosen[p.name] for p in found if p.name in chosen)
                if any(p.meets(relation) for p in present for relation in group):
                    continue
                need = f"{package.name} {package.version} needs {' | '.join(map(str, group))}"
                usable = [
                    p for p in found if p not in ruled_out and chosen.get(p.name) not in fixed
                ]
                if not usable:
                    deeper = next((ruled_out[p] for p in found if p in ruled_out), "none fits")
                    return package, f"{need}; {deeper}"
                best = usable[0]
                if rival := chosen.get(best.name):
                    older = compare(rival.version, best.version) < 0
                    return (rival if older else package), need
                chosen[best.name] = best
                queue.append(best)
        return None

    @staticmethod
    def _broken(chosen: dict[str, Package], fixed: set[Package]) -> tuple[Package, str] | None:
        for package in chosen.values():
            for relation, *_ in parse(package.breaks):
                other = chosen.get(relation.name)
                if other and other is not package and relation.admits(other.version):
                    loser = package if other in fixed else other
                    if loser not in fixed:
                        return loser, f"{package.name} {package.version} breaks {relation}"
        return None
