"""Turn package names into a checked graph of planned builds (steps), each with its id."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from derivations.catalogue import Catalogue, is_built_in
from derivations.derivation import EdgeKind, Step, closure
from derivations.errors import InputError
from derivations.graph_walk import dependencies_first
from derivations.plan.apply_project_to_recipes import check_versions_used
from derivations.plan.compile_cache_isolation import owner_of
from derivations.plan.compute_derivation import derive
from derivations.plan.gpu_target_checks import check_targets
from derivations.plan.gpu_variant_checks import check_variants
from derivations.plan.library_replacements import Replacer
from derivations.plan.recipes_in_place_of_pins import StandIns, stand_ins_among
from derivations.plan.resolve_recipe_graph import Choice, Graph, Key, key_of, key_of_choice
from derivations.plan.runtime_closure_search import RunClosures
from derivations.plan.sdist_recipes import importer_of, source_pins_of
from derivations.plan.version_conflict_checks import check_mixes
from derivations.recipes.library_replacement_table import replaced_recipes
from derivations.recipes.project_pin_tables import LOCAL_PINS


class _Node(NamedTuple):
    """A recipe to plan. `takers` are the recipes in its closure that have a package replaced."""

    choice: Choice
    takers: frozenset[Key]

    @property
    def key(self) -> tuple[Key, frozenset[Key]]:
        return key_of_choice(self.choice), self.takers


def plan(
    catalogue: Catalogue,
    names: Sequence[str],
    platform: str = "",
    overrides: Sequence[str] = (),
    stand_ins: Sequence[str] = (),
) -> list[Step]:
    """Return the planned build of each `NAME[@VERSION]`. `overrides` are `PKG.OPTION=VALUE`.

    `stand_ins` name recipes that replace the imported packages which they provide. So does any
    recipe that `names` need at run time, if it provides a registry's libraries.
    """
    graph = Graph(catalogue, [importer_of(n, catalogue) for n in names], platform, overrides)
    goals = steps_of(graph, names, stand_ins)
    steps = closure(goals)
    for step in steps:
        if step.is_stored:
            _check_stored(graph, step, stand_ins)
    check_mixes(steps)
    check_variants(steps)
    check_targets(steps)
    project = catalogue.project
    successors = {text.partition("@")[0] for text in replaced_recipes(project.replace).values()}
    for unused in sorted(graph.overrides.keys() - {step.name for step in steps} - successors):
        catalogue.recipe(unused)
        raise InputError(
            "unused-option",
            f"--set names {unused}, which {' '.join(names)} does not depend on",
            "remove that --set",
        )
    versions = {key_of(step.recipe) for step in steps} if overrides else set()
    for name, own in graph.overrides.items():
        if "version" in own and (name, own["version"]) not in versions:
            raise InputError(
                "unused-option",
                f"--set {name}.version={own['version']} has no effect, "
                f"as {name} is only asked for as {name}@VERSION",
                f"remove that --set, or the @VERSION; `store why NAME {name}` shows who asks",
            )
    is_project = tuple(name for name in names if name != LOCAL_PINS) == project.packages
    if project.set and is_project:
        check_versions_used(project, steps, graph.overrides)
    if project.replace:
        replacer = replacer_for(graph, stand_ins)
        goals = replacer.apply(goals)
        if is_project and platform in ("", project.platform):
            replacer.require_all_used()
    return goals


def replacer_for(graph: Graph, stand_ins: Sequence[str] = ()) -> Replacer:
    """Return what applies the project's `[replace]` to the builds that `steps_of` plans."""

    def plan_one(text: str) -> Step:
        (step,) = steps_of(graph, [text], stand_ins)
        check_mixes(closure([step]))
        return step

    return Replacer(graph.catalogue, graph.platform.name, plan_one)


def steps_of(graph: Graph, names: Sequence[str], stand_ins: Sequence[str] = ()) -> list[Step]:
    """Return the planned build of each name, as `plan` does, without checking the whole graph."""
    owners = [importer_of(name, graph.catalogue) for name in names]
    settled = list(zip(owners, graph.settled(owners), strict=True))
    graphs = dict.fromkeys(graph for _, graph in settled)
    found = [*graph.catalogue.project.stand_ins, *stand_ins]
    for one in graphs:
        own = [one.choose(name) for name, its in settled if its is one]
        found += stand_ins_among(one.ordered(own, "run", "run-only"))
    by_id: dict[str, Step] = {}
    closures = RunClosures()
    planners = {one: _Planner(one, found, by_id, closures) for one in graphs}
    steps = [planners[one].step(name) for name, one in settled]
    return [
        step if name == owner else _part_of(step, name)
        for name, owner, step in zip(names, owners, steps, strict=True)
    ]


def _part_of(step: Step, name: str) -> Step:
    """Return the dependency of `step` that builds `name`, an sdist of its lock file."""
    parts = [
        part for part in step.needs("run") if name in (part.name, "@".join(key_of(part.recipe)))
    ]
    if not parts:
        raise InputError(
            "unknown-recipe",
            f"there is no recipe named {name}, and {step.name} builds no such pin from source",
            f"`store graph {step.name}` shows its parts",
        )
    return parts[0]


class _Planner:
    """Turns the recipes of a graph into planned builds, and computes each id only once."""

    def __init__(
        self, graph: Graph, stand_ins: Sequence[str], by_id: dict[str, Step], closures: RunClosures
    ) -> None:
        self._graph = graph
        self._stand_ins = StandIns(graph, stand_ins)
        self._by_id = by_id
        self._closures = closures
        self._steps: dict[tuple[Key, frozenset[Key]], Step] = {}
        self._sdists: dict[Key, list[tuple[EdgeKind, Choice]]] = {}

    def step(self, text: str) -> Step:
        choice = self._graph.choose(text)
        top = _Node(choice, self._stand_ins.takers(choice))
        edges = {}

        def needs(node: _Node) -> list[_Node]:
            if node.key in self._steps:
                return []
            edges[node.key] = self._edges(node)
            return [below for _, below in edges[node.key]]

        for node in dependencies_first([top], needs, lambda node: node.key, _cycle_error):
            if node.key not in self._steps:
                needed = [(kind, self._steps[below.key]) for kind, below in edges[node.key]]
                step = _step_of(self._graph, node.choice, needed, self._closures)
                step = self._steps[node.key] = self._by_id.setdefault(step.id, step)
                self._closures.add(step)
        return self._steps[top.key]

    def _edges(self, node: _Node) -> list[tuple[EdgeKind, _Node]]:
        choice, key = node.choice, key_of_choice(node.choice)
        gained = self._stand_ins.of(choice) if key in node.takers else ()
        if key not in self._sdists:
            self._sdists[key] = [("run", sdist) for sdist in source_pins_of(self._graph, choice)]
        return [
            (kind, _Node(other, self._stand_ins.takers(other, node.takers)))
            for kind, other in (*self._graph.edges(*choice), *gained, *self._sdists[key])
        ]


def _step_of(
    graph: Graph, choice: Choice, needed: Sequence[tuple[EdgeKind, Step]], closures: RunClosures
) -> Step:
    file, recipe = choice
    if file.stored:
        dependencies = tuple(("run", step) for _, step in needed)
        made = msgspec.structs.replace(file.stored, recipe=recipe, dependencies=dependencies)
    else:
        own = graph.options_of(recipe)
        made = derive(file, recipe, graph.platform, needed, own, graph.catalogue.project, closures)
    driver = max([recipe.gpu.driver, *(step.driver for step in made.needs("run"))])
    return msgspec.structs.replace(made, driver=driver, owner=owner_of(graph.catalogue, file, made))


def _check_stored(graph: Graph, step: Step, stand_ins: Sequence[str]) -> None:
    """Raise InputError if an option or a recipe would change `step`, which came from a cache."""
    catalogue, name = graph.catalogue, step.name
    if graph.overrides.get(name, {}).keys() - {"version"} or name in catalogue.project.develop:
        problem = f"{name} cannot be changed, as it is taken from {step.recipe_path}"
        raise InputError("unused-option", problem, "build what requires it from recipes too")
    if catalogue.has_file(name) and not is_built_in(path := catalogue.recipe(name).path):
        (own,) = steps_of(Graph(catalogue, [name], graph.platform.name), [name], stand_ins)
        if own.id != step.id:
            raise InputError(
                "version-mix",
                f"a package with no recipe holds {step.path}, and {path} gives another {name}",
                "remove that recipe, or build what requires it from recipes too",
            )


def _cycle_error(cycle: list[_Node]) -> InputError:
    names = [node.choice[1].name for node in cycle]
    file, _ = cycle[-2].choice
    return InputError(
        "cycle",
        f"{file.path}: the dependencies form a cycle: {' -> '.join(names)}",
        "remove one of them; recipes in a platform's base need bare = true",
    )
