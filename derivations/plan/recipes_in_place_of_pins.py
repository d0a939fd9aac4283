"""Apply stand-ins: recipes that replace a conda, Debian or PyPI package in other recipes.

A recipe whose lock file has such a package requires the stand-in instead. That is so only among
run-time dependencies. A build tool keeps its own libraries, so it can build the stand-in, unless
the package that it builds requires the same importing recipe.
"""

from collections import defaultdict
from collections.abc import Sequence

from derivations.derivation import EdgeKind
from derivations.graph_walk import nearest_first
from derivations.plan.already_installed_packages import provided_by
from derivations.plan.resolve_recipe_graph import Choice, Graph, Key, key_of_choice
from derivations.recipes.registries import rules_of


def stand_ins_among(members: Sequence[Choice]) -> list[str]:
    """Return those recipes of `members` that replace a registry's libraries, as `NAME@VERSION`."""
    return [
        f"{recipe.name}@{recipe.version}"
        for file, recipe in members
        if not file.stored
        and any(rules_of(registry).ships_libraries for registry in recipe.provides)
    ]


class StandIns:
    """Decides where the recipes `names` (the stand-ins) replace imported registry packages."""

    def __init__(self, graph: Graph, names: Sequence[str]) -> None:
        self._graph = graph
        chosen = {choice[1].name: choice for choice in map(graph.choose, names)}
        self._choices = list(chosen.values())
        self._edges: dict[Key, list[tuple[EdgeKind, Choice]]] = {}
        self._takers: dict[Key, frozenset[Key]] = {}

    def of(self, choice: Choice) -> list[tuple[EdgeKind, Choice]]:
        """Return a dependency on each recipe that replaces a package which `choice` imports.

        Recipes that `choice` already requires are left out.
        """
        file, recipe = choice
        # A project's pins were matched with its stand-ins when their recipes were generated.
        if file.lock or not (recipe.imports and self._choices):
            return []
        if (key := key_of_choice(choice)) not in self._edges:
            lock = file.read_lock(recipe, self._graph.platform)
            names = [pin.name for pin in lock.packages] + [used.name for used in lock.held]
            wanted = {(lock.request.registry, name) for name in names}
            present = {r.name for _, r in self._graph.ordered([choice], "run")}
            self._edges[key] = [
                ("run", other)
                for other in self._choices
                if other[1].name not in present
                and any((registry, h.name) in wanted for registry, h in provided_by(other[1]))
            ]
        return self._edges[key]

    def takers(self, choice: Choice, among: frozenset[Key] | None = None) -> frozenset[Key]:
        """Return the recipes, in the run-time closure of `choice`, that have a package replaced.

        If `among` is given, only those in it are returned.
        """
        if not self._choices or among == frozenset():
            return frozenset()
        if (key := key_of_choice(choice)) not in self._takers:
            self._find_takers(choice)
        return self._takers[key] if among is None else self._takers[key] & among

    def _find_takers(self, top: Choice) -> None:
        """Compute and remember `takers` for the recipe `top` and all its run-time dependencies."""
        users: dict[Key, list[Key]] = defaultdict(list)
        # For each taker, the members that are known to hold it.
        holders: dict[Key, list[Key]] = defaultdict(list)

        def needs(member: Choice) -> list[Choice]:
            if (key := key_of_choice(member)) in self._takers:
                for taker in self._takers[key]:
                    holders[taker].append(key)
                return []
            if gained := [other for _, other in self.of(member)]:
                holders[key].append(key)
            needed = [*self._graph.needs(member, "run", "run-only"), *gained]
            for other in needed:
                users[key_of_choice(other)].append(key)
            return needed

        for member in nearest_first([top], needs, key_of_choice):
            self._takers.setdefault(key_of_choice(member), frozenset())
        # Upwards from each taker, since gained edges may form cycles.
        for taker, keys in holders.items():
            for key in nearest_first(keys, users.__getitem__):
                self._takers[key] |= {taker}
