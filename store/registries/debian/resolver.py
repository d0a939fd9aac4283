"""Choose a consistent set of Debian packages, using resolvelib.

apt itself cannot do this job: it never takes a later suite's version because a dependency needs
it, many hosts lack it, and importing it would need a Debian lock file first. So choices are made
in apt's order, and agree with apt's.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import resolvelib
from resolvelib.resolvers import Resolution

from derivations.graph_walk import nearest_first
from store.registries.debian.package_index import Package, PackageIndex
from store.registries.debian.versions_and_dependency_syntax import Relation, parse

_MAX_ROUNDS = 20_000
_MAX_REASONS = 6


class Wish(msgspec.Struct, frozen=True):
    """A request for Debian packages. `packages` and `prefer` are `NAME` or `NAME/SUITE`.

    `held` are already installed by the recipe's dependencies, and cannot change. `earlier` are the
    SHA-256s in the last lock file, which are kept where possible.
    """

    packages: Sequence[str]
    held: Sequence[Package] = ()
    omit: Collection[str] = ()
    prefer: Collection[str] = ()
    earlier: Collection[str] = ()


class NoSolutionError(Exception):
    """No set of Debian packages fits. `held` names already installed ones that are in the way."""

    def __init__(self, reasons: Sequence[str], held: Sequence[str] = ()) -> None:
        super().__init__("\n".join(reasons))
        self.held = held


class _Need(NamedTuple):
    """A constraint for resolvelib: one of `packages` must be chosen or, if `bans`, none of them."""

    # A package's name or, for a choice among several names, those names.
    subject: str
    packages: tuple[Package, ...]
    text: str
    chain: tuple[str, ...] = ()
    # Its place in a depth-first walk, which is the order in which apt chooses.
    place: tuple[int, ...] = ()
    bans: bool = False
    held: tuple[str, ...] = ()


class _Choice(NamedTuple):
    subject: str
    package: Package | None


def choose_packages(index: PackageIndex, wish: Wish) -> list[Package]:
    """Return the Debian packages that the request `wish` needs, from as few suites as possible.

    Those that the recipe's dependencies already install are included. Raises NoSolutionError.
    """
    failure = NoSolutionError(["there are too many combinations to try"])
    for insists in (True, False) if wish.prefer else (False,):
        for count in range(1, len(index.suites) + 1):
            rules = _Rules(index, wish, index.suites[:count], insists)
            try:
                # Resolver would go on to draw a graph, and never ends on some cycles.
                result = Resolution(rules, rules).resolve(rules.wanted(), _MAX_ROUNDS)
            except resolvelib.ResolutionImpossible as error:
                failure = _explained([cause.requirement for cause in error.causes])
            except resolvelib.ResolutionTooDeep:
                continue
            else:
                if rules.is_consistent(needed := rules.needed(result.mapping)):
                    return needed
    raise failure


class _Rules(
    resolvelib.AbstractProvider[_Need, _Choice, str], resolvelib.BaseReporter[_Need, _Choice, str]
):
    """Tells resolvelib about Debian's dependencies and conflicts, within `suites`.

    With `insists`, a package that the recipe prefers as `NAME/SUITE` may come only from that suite.
    """

    def __init__(
        self, index: PackageIndex, wish: Wish, suites: Sequence[str], insists: bool
    ) -> None:
        self._index, self._wish, self._suites = index, wish, suites
        self._held = {package.name: package for package in wish.held}
        self._held_by_name = PackageIndex([_as_listed(p) for p in wish.held], [""])
        self._from = dict(t.split("/", 1) for t in (*wish.prefer, *wish.packages) if "/" in t)
        self._insisted = self._from if insists else {}
        self._broken_by_held: dict[str, list[tuple[Relation, Package]]] = defaultdict(list)
        for package in wish.held:
            for relation, *_ in parse(package.breaks):
                self._broken_by_held[relation.name].append((relation, package))
        self._first_need: dict[str, _Need] = {}
        self._chosen: Mapping[str, _Choice] = {}
        self._options = cache(self._find_options)

    def wanted(self) -> Iterator[_Need]:
        for number, text in enumerate(self._wish.packages):
            name, _, suite = text.partition("/")
            found = self._index.meeting(Relation(name))
            if held := self._held.get(name):
                listed = (p.version for p in found if p.suite == suite and p.name == name)
                # A pin that no suite lists any more may well have come from this one.
                if suite and held.suite and held.version not in listed:
                    yield _Need(text, (), f"needs {text}", held=(name,))
            elif suite or not self._held_meeting((Relation(name),)):
                own = [p for p in found if p.name == name] or found
                usable = [p for p in own if (p.suite == suite if suite else self._is_usable(p))]
                missing = (
                    "" if usable else f", which {suite + ' lacks' if suite else 'no suite has'}"
                )
                yield self._need(self._ranked(usable), f"needs {text}{missing}", (), (-1, number))

    def identify(self, requirement_or_candidate: _Need | _Choice) -> str:
        return requirement_or_candidate.subject

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> tuple[bool, tuple[int, ...]]:
        first = self._first_need[identifier]
        return first.bans, first.place

    def ending_round(self, index: int, state: Any) -> None:
        self._chosen = state.mapping

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[_Need]],
        incompatibilities: Mapping[str, Iterator[_Choice]],
    ) -> list[_Choice]:
        needs, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        if needs:
            self._first_need[identifier] = min(needs, key=lambda need: (need.bans, need.place))
        offered = next((need.packages for need in needs if not need.bans), (None,))
        choices = (_Choice(identifier, package) for package in offered)
        fitting = (c for c in choices if all(self.is_satisfied_by(need, c) for need in needs))
        return _TakenFirst([c for c in fitting if c not in refused], self)

    def is_satisfied_by(self, requirement: _Need, candidate: _Choice) -> bool:
        return (candidate.package in requirement.packages) != requirement.bans

    def is_taken(self, package: Package | None) -> bool:
        return package is not None and self._chosen.get(package.name) == (package.name, package)

    def get_dependencies(self, candidate: _Choice) -> Iterator[_Need]:
        if (package := candidate.package) is None:
            return
        first = self._first_need[candidate.subject]
        if candidate.subject != package.name:
            yield first._replace(subject=package.name, packages=(package,))
            return
        chain = (*first.chain, str(package))
        # All that the recipe names is chosen before anything that it needs.
        place = first.place[1:] if first.place[:1] == (-1,) else first.place
        for number, group in enumerate(self._groups(package)):
            if not self._held_meeting(group):
                options, text = self._options(group), f"needs {' | '.join(map(str, group))}"
                held = tuple(relation.name for relation in group if relation.name in self._held)
                text += "" if options or held else ", which no suite has"
                yield self._need(options, text, chain, (*place, number))._replace(held=held)
        yield from self._conflicts(package, chain)

    def needed(self, choices: Mapping[str, _Choice]) -> list[Package]:
        """Return the chosen or already installed packages that the requested ones depend on."""
        chosen = {c.package for c in choices.values() if c.package and c.subject == c.package.name}

        def chosen_meeting(group: tuple[Relation, ...]) -> list[Package]:
            return [p for relation in group for p in self._index.meeting(relation) if p in chosen]

        def needs(package: Package) -> Iterator[Package]:
            for group in self._groups(package):
                # apt, too, keeps every alternative that is there.
                yield from self._held_meeting(group)[:1] or chosen_meeting(group)

        wanted: list[Package] = []
        for text in self._wish.packages:
            name = text.partition("/")[0]
            met = self._held_meeting(group := (Relation(name),)) + chosen_meeting(group)
            wanted += ([package for package in met if package.name == name] or met)[:1]
        return nearest_first(wanted, needs)

    def is_consistent(self, packages: Sequence[Package]) -> bool:
        """Return whether `packages` have all their dependencies, and no conflicts.

        resolvelib drops the dependencies of a choice that it means to change, and may then keep it.
        """
        found = PackageIndex(map(_as_listed, (*packages, *self._wish.held)), [""]).meeting
        new = [package for package in packages if package.name not in self._held]
        return all(
            all(any(map(found, group)) for group in self._groups(p))
            and all(q.name == p.name for relation, *_ in parse(p.breaks) for q in found(relation))
            for p in new
        )

    def _groups(self, package: Package) -> Iterator[tuple[Relation, ...]]:
        """Yield the package's dependencies as groups of alternatives, less the recipe's `omit`.

        A group that only omitted packages satisfy is dropped.
        """
        omit = self._wish.omit
        for group in parse(package.depends):
            rest = tuple(relation for relation in group if relation.name not in omit)
            names = {p.name for relation in rest for p in self._index.meeting(relation)}
            omits = len(rest) < len(group) or any(name in omit for name in names)
            if not omits or any(name not in omit for name in names):
                yield rest

    def _conflicts(self, package: Package, chain: tuple[str, ...]) -> Iterator[_Need]:
        for relation, *_ in parse(package.breaks):
            text = f"conflicts with {relation}"
            for held in self._held_meeting((relation,)):
                yield _Need(f"not {held.name}", (), text, chain, held=(held.name,))
            banned = [p for p in self._index.meeting(relation) if self._is_usable(p)]
            for name in dict.fromkeys(p.name for p in banned if p.name != package.name):
                yield _Need(
                    name, tuple(p for p in banned if p.name == name), text, chain, bans=True
                )
        for name in (package.name, *(given.name for given, *_ in parse(package.provides))):
            for relation, held in self._broken_by_held.get(name, ()):
                if package.meets(relation):
                    text = f"cannot be used with {held.name}"
                    yield _Need(f"not {held.name}", (), text, chain, held=(held.name,))

    def _held_meeting(self, group: Sequence[Relation]) -> list[Package]:
        return [self._held[p.name] for r in group for p in self._held_by_name.meeting(r)]

    def _find_options(self, group: tuple[Relation, ...]) -> tuple[Package, ...]:
        found = dict.fromkeys(p for relation in group for p in self._index.meeting(relation))
        return self._ranked(
            [p for p in found if self._is_usable(p) and p.name not in self._wish.omit]
        )

    def _is_usable(self, package: Package) -> bool:
        if package.name in self._held:
            return False
        if package.name in self._insisted:
            return package.suite == self._insisted[package.name]
        named = self._from.get(package.name) == package.suite
        return named or package.suite in self._suites or package.sha256 in self._wish.earlier

    def _ranked(self, packages: Sequence[Package]) -> tuple[Package, ...]:
        """Sort candidates: those of the last lock file first, then by suite, then as given.

        The recipe's `prefer` only ranks the versions of one name.
        """

        def rank(package: Package) -> tuple[int, bool]:
            suite = self._from.get(package.name)
            is_other = suite is not None and suite != package.suite
            if package.sha256 in self._wish.earlier and not is_other:
                return -1, False
            return 0 if suite == package.suite else self._index.suites.index(
                package.suite
            ), is_other

        return tuple(sorted(packages, key=rank))

    @staticmethod
    def _need(
        options: tuple[Package, ...], text: str, chain: tuple[str, ...], place: tuple[int, ...]
    ) -> _Need:
        names = dict.fromkeys(package.name for package in options)
        subject = next(iter(names)) if len(names) == 1 else text
        return _Need(subject, options, text, chain, place)


class _TakenFirst(list[_Choice]):
    """A list of alternative packages that yields first those already chosen by the solver."""

    def __init__(self, choices: list[_Choice], rules: _Rules) -> None:
        super().__init__(choices)
        self._rules = rules

    def __iter__(self) -> Iterator[_Choice]:
        return iter(sorted(super().__iter__(), key=lambda c: not self._rules.is_taken(c.package)))


def _as_listed(package: Package) -> Package:
    return msgspec.structs.replace(package, suite="")


def _explained(needs: Sequence[_Need]) -> NoSolutionError:
    # The narrowest needs are the ones that clash.
    needs = sorted(needs, key=lambda need: (not need.bans, len(need.packages)))
    reasons = dict.fromkeys(f"{' -> '.join(n.chain) or 'the recipe'} {n.text}" for n in needs)
    held = dict.fromkeys(name for need in needs for name in need.held)
    return NoSolutionError(list(reasons)[:_MAX_REASONS], list(held))
