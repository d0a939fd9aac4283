"""Choose the registry packages of recipes, dependencies first, and write nothing."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from derivations.catalogue import BUILT_IN
from derivations.derivation import EdgeKind
from derivations.errors import InputError, suggest
from derivations.graph_walk import chain_to, first_users
from derivations.plan.already_installed_packages import (
    Holdings,
    holdings_of,
    not_held,
    own_pins,
    python_projects_of,
)
from derivations.plan.match_extensions_to_variants import Extension
from derivations.plan.resolve_recipe_graph import Choice, Graph, Key, key_of
from derivations.recipes.library_replacement_table import replaced_recipes
from derivations.recipes.lockfile import FORMAT, Lock, Pin, answers, read_any_lock, render_lock
from derivations.recipes.pin_requests_for_platform import NO_CHOICES, PinChoices
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import ALL_PINS, PIN_REGISTRY, names_pins
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.python_versions import is_for_other_python
from derivations.recipes.read_toml_files import locate
from derivations.recipes.recipe import Recipe
from derivations.url_parsing import redacted
from store.base.safe_user_file_edits import content_of
from store.context import Context
from store.errors import StoreError
from store.lock.choose_catalogue_extensions import (
    offered_extensions,
    solve_with_extensions,
    warn_of_missing_backends,
)
from store.lock.describe_pin_changes import changes, unmoved
from store.lock.exclude_incompatible_wheels import Importer, without_foreign_wheels
from store.lock.lock_replacement_pins import lock_replaced_pins, warn_of_unused_pins
from store.lock.packages_missing_in_variants import backend_gaps, warn_of_gaps, without_gaps
from store.realise.resolve_names import Request
from store.registries.interface import registry_named
from store.registries.solver_result_cache import solve
from store.registries.solver_types import Imported, Problem, Solution, UnsolvableError


class Solved(NamedTuple):
    name: str
    file: str
    lock: Lock
    changes: list[str]
    # What `file` held when solving began.
    before: bytes | None

    def replace(self, present: bytes | None) -> bytes:
        new = self.lock
        data = render_lock(
            new.request,
            new.packages,
            new.held,
            new.choices,
            new.local,
            new.python,
            new.compared_with,
        )
        if present not in (self.before, data):
            problem = f"{self.file} was changed while {self.name} was being solved"
            raise StoreError("changed", problem, "run the command again, to start from that file")
        return data


def solve_locks(
    context: Context,
    request: Request,
    update: Collection[str] = (),
    update_all: bool = False,
    refresh: bool = False,
    kept: Sequence[Pin] = (),
    only_stale: bool = False,
) -> list[Solved]:
    """Return the lock files that `lock` would write. The pins of `kept` stay if they can.

    With `only_stale`, a lock file that still holds is left alone, even if its recipe is named.
    """
    graph = Graph(context.catalogue, request.names, request.platform, request.overrides)
    named = () if only_stale else request.names
    locker = _Locker(context, request, named, set(map(project_name, update)), update_all, refresh)
    if context.catalogue.project.pin_tables:
        locker.lock_pins(graph, kept)
    for name, settled in zip(request.names, graph.settled(request.names), strict=True):
        locker.lock(settled, name)
    if context.catalogue.project.replace:
        locker.lock_replacements(graph)
    for name in update:
        if project_name(name) not in locker.updatable:
            raise InputError(
                "unknown-package",
                f"--update names {name}, which no lock file of {' '.join(request.names)} pins",
                suggest(name, locker.updatable, "name the recipe that imports it"),
            )
    return list(locker.solved.values())


class _Locker:
    """Solves recipes in dependency order, and keeps the new locks in memory for later ones."""

    def __init__(
        self,
        context: Context,
        request: Request,
        named: Sequence[str],
        update: set[str],
        update_all: bool,
        refresh: bool,
    ) -> None:
        self._context, self._request, self._named = context, request, named
        self._update, self._update_all, self._refresh = update, update_all, refresh
        self._own: dict[str, Sequence[Pin]] = {}
        self._project_pins: Imported = ()
        self.solved: dict[str, Solved] = {}
        self.updatable: set[str] = set()

    def lock_pins(self, graph: Graph, kept: Sequence[Pin]) -> None:
        """Lock the project's pins if the request needs them, after the imports that they use."""
        plain, names = graph.without_pins(), self._request.names
        stack = plain.ordered(list(map(plain.choose, names)))
        if not any(map(names_pins, (*names, *(t for _, r in stack for t in r.all_requires)))):
            return
        choice = plain.choose(ALL_PINS)
        self._lock(plain, choice, self._held_under_pins(plain), [], kept)
        assert choice[1].imports
        self._project_pins = [(choice[1].imports, self._own[_path(plain, choice)])]

    def _held_under_pins(self, graph: Graph, extensions: Iterable[Extension] = ()) -> Holdings:
        """Lock the imports that the project's pins use, and return all that those pins get."""
        below, above = graph.under_pins(extensions)
        imports = [f"{recipe.name}@{recipe.version}" for _, recipe in below if recipe.imports]
        for name, settled in zip(imports, graph.settled(imports), strict=True):
            self.lock(settled, name, "run")
        return graph.held_under_pins(below, above)

    def lock_replacements(self, graph: Graph) -> None:
        """Lock what the project's `[replace]` asks for, once all else has been locked."""
        stack: dict[Key, tuple[Recipe, Sequence[Pin]]] = {}
        successors = replaced_recipes(graph.catalogue.project.replace).values()
        for names in (self._request.names, *([text] for text in successors)):
            for name, settled in zip(names, graph.settled(names), strict=True):
                self.lock(settled, name)
                for choice in settled.ordered([settled.choose(name)], "run", "run-only"):
                    file, recipe = choice
                    own = self._own.get(_path(settled, choice), ()) if recipe.imports else ()
                    stack[key_of(recipe)] = recipe, file.lock.packages if file.lock else own
        if graph.catalogue.project.is_named_by(self._request.names):
            warn_of_unused_pins(self._context, list(stack.values()))
        just_solved = {solved.lock.request.registry for solved in self.solved.values()}
        for path, new, lines in lock_replaced_pins(
            self._context, graph.platform, list(stack.values()), self._project_pins, just_solved
        ):
            self.solved[path] = Solved("[replace]", path, new, lines, content_of(path))

    def lock(self, graph: Graph, root: str, *kinds: EdgeKind) -> None:
        stack = graph.ordered([graph.choose(root)], *kinds)
        for choice in stack:
            if choice[0].lock:
                self._own[_path(graph, choice)] = choice[0].lock.packages
            elif choice[1].imports and _path(graph, choice) not in self._own:
                self._lock(graph, choice, self._held(graph, choice), stack)

    def _lock(
        self,
        graph: Graph,
        choice: Choice,
        held: Holdings,
        stack: Sequence[Choice],
        kept: Sequence[Pin] = (),
    ) -> None:
        recipe, path = choice[1], _path(graph, choice)
        assert recipe.imports
        is_named = recipe in [graph.choose(name)[1] for name in self._named]
        stored, earlier = content_of(path), self._read(graph, choice)
        choices = choice[0].choices(graph.platform)
        is_project = graph.catalogue.is_pin(recipe.name)
        extensions = graph.extensions(
            not_held(earlier.held, held) if earlier and is_project else ()
        )
        held_before = self._held_under_pins(graph, extensions.values()) if extensions else held
        own = _own_if_valid(earlier, choice, held_before, graph.platform, choices)
        may_move = is_named or not path.startswith(f"{BUILT_IN}/")
        if own is None or is_named or (may_move and self._is_in_doubt(own)):
            file = graph.catalogue.lock_to_write(*choice, graph.platform.name)
            present = stored if file == path else content_of(file)
            preferred = {pin.name: pin for pin in kept}
            preferred = {**self._preferred(graph, choice, earlier, stack), **preferred}
            preferred = _from_same_place(preferred, earlier, choices)
            problem = Problem(
                recipe.name, recipe.imports, graph.platform, held, preferred, self._refresh, choices
            )
            problem, solution = self._solve(graph, choice, problem, earlier, kept)
            new = Lock(
                FORMAT,
                recipe.imports,
                tuple(solution.pins),
                tuple(solution.held),
                choices,
                solution.local,
                graph.platform.chosen_python,
                solution.compared_with,
            )
            own = own_pins(new, problem.held, path, "")
            lines = changes(earlier, solution, problem)
            for line in unmoved(earlier, solution, self._update):
                self._context.reporter.event(recipe.name, line)
            self.solved[path] = Solved(recipe.name, file, new, lines, present)
            graph.unsaved_locks[path] = new
        self._own[path] = own
        before = earlier.packages if earlier and may_move else ()
        mine = [pin for pin in before if (recipe.imports.registry, pin.name) not in held]
        self.updatable.update(project_name(pin.name) for pin in (*mine, *own) if may_move)

    def _is_in_doubt(self, pins: Sequence[Pin]) -> bool:
        return self._refresh or any(map(self._moves, pins))

    def _moves(self, pin: Pin) -> bool:
        return self._update_all or project_name(pin.name) in self._update

    def _held(self, graph: Graph, choice: Choice) -> Holdings:
        """Return the registry packages that the recipe `choice` gets without importing them.

        They are those of its run-time dependencies, and the Python projects of stand-ins (recipes
        that the user has chosen to replace imported packages).
        """
        members = graph.ordered([choice], "run")[:-1]
        pins = (self._own.get(_path(graph, c), ()) if c[1].imports else () for c in members)
        held = dict(holdings_of(zip((recipe for _, recipe in members), pins, strict=True)))
        for other in map(
            graph.choose, (*graph.catalogue.project.stand_ins, *self._request.stand_ins)
        ):
            if choice not in graph.ordered([other], "run"):
                held |= python_projects_of(other[1])
        return held

    def _preferred(
        self, graph: Graph, choice: Choice, earlier: Lock | None, stack: Sequence[Choice]
    ) -> Mapping[str, Pin]:
        """Return the locked packages that the solver should keep for the recipe `choice`.

        Those of its `earlier` lock file win over those of the other recipes in `stack`.
        """
        assert choice[1].imports
        registry = choice[1].imports.registry
        pins: dict[str, Pin] = {}
        for other in stack:
            path = _path(graph, other)
            if other[1].imports and not path.startswith(f"{BUILT_IN}/"):
                lock = self.solved[path].lock if path in self.solved else self._read(graph, other)
                if lock and lock.request.registry == registry:
                    pins |= {pin.name: pin for pin in lock.packages}
        if earlier and earlier.request.registry == registry:
            pins |= {pin.name: pin for pin in earlier.packages}
        kept = {name: pin for name, pin in pins.items() if not self._moves(pin)}
        return self._runtime_pins(graph, choice) | kept

    def _runtime_pins(self, graph: Graph, choice: Choice) -> dict[str, Pin]:
        """Return the pins of the runtime that whatever is compiled over `choice` will also hold.

        An import that does not require that runtime collides with it, unless it has the same files.
        """
        base = list(map(graph.choose, graph.platform.base))
        runtime = [other for other in graph.ordered(base, "run") if other not in base]
        # A runtime with a C library of its own is newer than an import would ask for.
        if graph.platform.loader or choice in runtime or not (table := choice[1].imports):
            return {}
        locks = (self._read(graph, other) for other in runtime if other[1].imports)
        same = (lock for lock in locks if lock and lock.request.registry == table.registry)
        return {pin.name: pin for lock in same for pin in lock.packages}

    def _read(self, graph: Graph, choice: Choice) -> Lock | None:
        try:
            return read_any_lock(_path(graph, choice), choice[1], graph.platform.name)
        except InputError as error:
            if error.reason == "newer-format":
                raise
            if error.reason != "no-lock":
                self._context.reporter.warn(f"{error}; its pins are not kept")
            return None

    def _solve(
        self,
        graph: Graph,
        choice: Choice,
        problem: Problem,
        earlier: Lock | None,
        kept: Sequence[Pin],
    ) -> tuple[Problem, Solution]:
        """Return the solution, and `problem` with what the extensions that it takes hold."""
        file, table = choice[0], problem.request
        registry = registry_named(table.registry)
        registry.require_sources(self._context.settings, table, locate(file.paths, "import"))
        context, solver = self._context, partial(solve, self._context, registry)
        is_pin = graph.catalogue.is_pin(problem.name)
        try:
            if is_pin:
                problem, solution, variants = self._solve_pins(graph, problem, earlier, kept)
            else:
                solution = solver(problem)
                closure = (recipe for _, recipe in graph.ordered([choice], "run")[:-1])
                # Stand-ins are among the holders, and not in the closure.
                holders = (holding.recipe for holding in problem.held.values())
                variants = list({key_of(r): r for r in (*closure, *holders) if r.backend}.values())
            if table.registry == PIN_REGISTRY:
                importer = Importer(file.path, variants, None if is_pin else choice[1])
                pins = earlier.packages if earlier else ()
                solution = without_foreign_wheels(
                    context, importer, problem, solution, pins, solver
                )
        except UnsolvableError as error:
            lines = [*redacted(str(error)).splitlines(), *_holders(graph, choice, error)]
            otherwise = "loosen [import] packages"
            if is_pin:
                otherwise = (
                    "loosen [pypi], or correct what a pin asks for with its key dependencies"
                )
            if error.held:
                otherwise += ", or use another version of a recipe that is named above"
            raise StoreError(
                "unsolvable",
                f"{file.path}: cannot solve its packages for {graph.platform.name}:"
                + "".join(f"\n  {line}" for line in lines),
                error.hint or otherwise,
            ) from None
        for warning in solution.warnings:
            context.reporter.warn(warning)
        return problem, solution

    def _solve_pins(
        self, graph: Graph, problem: Problem, earlier: Lock | None, kept: Sequence[Pin]
    ) -> tuple[Problem, Solution, list[Recipe]]:
        """Solve the project's pins with the extensions that they need. Return the variants too."""
        context, first = self._context, problem

        def held_with(extensions: Sequence[Extension]) -> Holdings:
            whole = msgspec.structs.replace(first, held=self._held_under_pins(graph, extensions))
            return without_gaps(context, graph, whole, graph.under_pins(extensions)[0])

        offered = offered_extensions(context, graph, problem)
        for pin in kept:
            offered.pop(pin.name, None)
        used = [entry.name for entry in earlier.held] if earlier else []
        solver = partial(solve, context, registry_named(PIN_REGISTRY))
        problem, solution, taken = solve_with_extensions(
            context, problem, offered, used, held_with, solver
        )
        below, above = graph.under_pins(taken.values())
        variants = [recipe for _, recipe in (*below, *above) if recipe.backend]
        warn_of_missing_backends(context, taken, variants)
        warn_of_gaps(context, backend_gaps(context, graph, problem, below), solution)
        return problem, solution, variants


def _path(graph: Graph, choice: Choice) -> str:
    return choice[0].lock_to_read(choice[1], graph.platform)


def _from_same_place(
    pins: Mapping[str, Pin], earlier: Lock | None, new: PinChoices
) -> dict[str, Pin]:
    """Return those of `pins` that the project has not given another index or source."""
    old = earlier.choices if earlier else NO_CHOICES
    return {
        name: pin
        for name, pin in pins.items()
        if (old.of(name).index, old.of(name).source) == (new.of(name).index, new.of(name).source)
    }


def _own_if_valid(
    lock: Lock | None, choice: Choice, held: Holdings, platform: Platform, choices: PinChoices
) -> Sequence[Pin] | None:
    if not (lock and choice[1].imports and answers(lock, choice[1].imports)):
        return None
    if lock.choices != choices or is_for_other_python(lock, platform):
        return None
    try:
        return own_pins(lock, held, "", "")
    except InputError:
        return None


def _holders(graph: Graph, choice: Choice, error: UnsolvableError) -> Iterator[str]:
    """Yield a line for each package that blocks solving: which dependency has it, and how."""
    members = {member[1].name: member for member in graph.ordered([choice], "run")}
    users = first_users(
        [choice[1].name],
        lambda name: [other.name for _, other in graph.needs(members[name], "run")],
    )
    for holding in error.held:
        holder = holding.recipe.name
        chain = " -> ".join(chain_to(holder, users)) if holder in users else "in the project"
        yield f"{holder} holds {holding.name} {holding.version} ({chain})"
