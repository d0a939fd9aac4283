"""Look up the advisories that apply to a piece of software."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from store.base.units import count_text, first_few
from store.explain.names_in_security_advisories import (
    GIT,
    AdvisoryName,
    Software,
    registries_with_advisories,
    repository_key,
)
from store.registries.version_order import upstream_order
from store.scan.affected_versions import judge
from store.scan.osv_files import Advisory, Affected


class Match(NamedTuple):
    """An advisory that applies. `ids` has its own id, and then all others of the same fault."""

    ids: tuple[str, ...]
    summary: str
    fixed: str


class AdvisoryIndex:
    def __init__(self, advisories: Iterable[Advisory]) -> None:
        self._registries = registries_with_advisories()
        # By ecosystem, and then by the name of a package or a repository.
        self._entries: dict[str, dict[str, list[tuple[Advisory, Affected]]]] = defaultdict(dict)
        for advisory in (advisory for advisory in advisories if not advisory.withdrawn):
            for affected in advisory.affected or ():
                for ecosystem, name in self._filed_under(affected):
                    self._entries[ecosystem].setdefault(name, []).append((advisory, affected))

    def look_up(self, software: Software) -> tuple[list[Match], str]:
        """Return the advisories that apply, and why there may be more, or "" if there are not."""
        matches: list[Match] = []
        open_ids: set[str] = set()
        covered = [(name, ecosystem) for name in software.names if (ecosystem := self._cover(name))]
        for name, ecosystem in covered:
            registry = self._registries.get(ecosystem.partition(":")[0])
            order = registry.version_order if registry else upstream_order(name.name)
            # An advisory for `Debian` is one for each release.
            for filed in dict.fromkeys((ecosystem, ecosystem.partition(":")[0])):
                for advisory, affected in self._entries[filed].get(name.name, ()):
                    verdict = judge(affected, name.version, order)
                    if verdict.applies == "yes":
                        _add(matches, advisory, verdict.fixed)
                    elif verdict.applies == "unknown":
                        open_ids.add(advisory.id)
        open_ids -= {id for match in matches for id in match.ids}
        doubt = software.doubt
        if software.names and not covered:
            first = software.names[0]
            place = first.name if first.ecosystems == (GIT,) else " or ".join(first.ecosystems)
            doubt = f"the advisories given have none for {place}"
        elif open_ids:
            doubt = f"{count_text(len(open_ids), 'record')} cannot be held against its version: "
            doubt += first_few(sorted(open_ids), 3)
        return matches, doubt

    def _cover(self, name: AdvisoryName) -> str:
        """Return the ecosystem whose advisories speak for `name`, or "" if none were given.

        An ecosystem's database is taken to be whole. No database has all repositories.
        """
        if name.ecosystems == (GIT,):
            return GIT if name.name in self._entries[GIT] else ""
        return next((ecosystem for ecosystem in name.ecosystems if self._entries[ecosystem]), "")

    def _filed_under(self, affected: Affected) -> set[tuple[str, str]]:
        found = {(GIT, repository_key(span.repo)) for span in affected.ranges if span.repo}
        if (package := affected.package) and package.ecosystem == GIT:
            found.add((GIT, repository_key(package.name)))
        elif package and (registry := self._registries.get(package.ecosystem.partition(":")[0])):
            found.add((package.ecosystem, registry.rules.normal_name(package.name)))
        return found


def _add(matches: list[Match], advisory: Advisory, fixed: str) -> None:
    """Add `advisory` to `matches`, or only its ids if another database has the same fault."""
    upstream = advisory.upstream or ()
    # One that fixes several faults is not the same as any of them.
    ids = (advisory.id, *(advisory.aliases or ()), *(upstream if len(upstream) == 1 else ()))
    for number, match in enumerate(matches):
        if not set(ids).isdisjoint(match.ids):
            joined = tuple(dict.fromkeys((*match.ids, *ids)))
            matches[number] = Match(joined, match.summary, match.fixed or fixed)
            return
    summary = " ".join((advisory.summary or advisory.details or "").split())
    matches.append(Match(ids, summary, fixed))
