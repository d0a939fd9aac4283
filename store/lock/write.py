"""Write the lock files of recipes."""

from collections.abc import Callable, Iterator, Mapping

from derivations.addresses import redacted
from derivations.catalogue import RecipeFile
from derivations.derive import held_pins
from derivations.documents import locate
from derivations.errors import InputError
from derivations.lockfile import Pin, lock_path, render_lock
from derivations.plan import Planner
from derivations.platforms import Platform
from derivations.recipe import Import, Recipe, Registry
from store.base.disk import write_atomically
from store.context import Context
from store.errors import StoreError
from store.lock.indexes import UnsolvableError
from store.realise.resolve import Request

_Solver = Callable[[Context, Import, Platform, Mapping[str, Pin]], list[Pin]]


def lock(context: Context, request: Request) -> list[str]:
    """Solve the named imports afresh, and those they depend on that lack a valid lock file.

    Returns the files written.
    """
    planner = Planner(context.catalogue, request.names, request.platform, request.overrides)
    named = [planner.choose(name) for name in request.names]
    written = []
    for file, recipe in _dependencies_first(planner, named):
        if recipe.imports and ((file, recipe) in named or not _is_locked(planner, recipe)):
            context.reporter.event(recipe.name, f"solving {recipe.imports.registry} packages")
            written.append(_solve(context, planner, file, recipe))
    if not written and not any(recipe.imports for _, recipe in named):
        context.reporter.event(" ".join(request.names), "nothing to lock")
    return written


def _dependencies_first(
    planner: Planner, named: list[tuple[RecipeFile, Recipe]]
) -> Iterator[tuple[RecipeFile, Recipe]]:
    seen: set[tuple[str, str]] = set()
    stack = [(pair, False) for pair in reversed(named)]
    while stack:
        (file, recipe), expanded = stack.pop()
        if expanded:
            yield file, recipe
        elif (recipe.name, recipe.version) not in seen:
            seen.add((recipe.name, recipe.version))
            stack.append(((file, recipe), True))
            stack += [(edge, False) for _, edge in planner.edges(file, recipe)]


def _is_locked(planner: Planner, recipe: Recipe) -> bool:
    try:
        planner.step(f"{recipe.name}@{recipe.version}")
    except InputError as error:
        if error.reason in ("no-lock", "stale-lock", "bad-lock"):
            return False
        raise
    return True


def _solve(context: Context, planner: Planner, file: RecipeFile, recipe: Recipe) -> str:
    assert recipe.imports
    registry, platform = recipe.imports.registry, planner.platform
    for spec in (*recipe.imports.packages, *recipe.imports.prefer, *recipe.imports.omit):
        if "@" in spec or redacted(spec) != spec:
            raise InputError(
                "bad-address",
                f"{locate(file.paths, 'import')}: [import] gives a package by its address, "
                "which a lock file cannot hold",
                "give its name, and put its index under [registries] in the settings",
            )
    needed = (r for kind, (_, r) in planner.edges(file, recipe) if kind == "run")
    requires = [planner.step(f"{r.name}@{r.version}") for r in needed]
    held = {name: pin for name, (pin, _) in held_pins(requires, registry).items()}
    solve = _solver(registry)
    try:
        pins = solve(context, recipe.imports, platform, held)
    except UnsolvableError as error:
        raise StoreError(
            "unsolvable",
            f"{file.path}: cannot solve its packages for {platform.name}: {redacted(str(error))}",
            "loosen [import] packages, or lock its dependencies again",
        ) from None
    path = lock_path(file.path, recipe, platform.name)
    write_atomically(path, render_lock(recipe.imports, pins))
    return path


def _solver(registry: Registry) -> _Solver:
    """Imported late, as each brings heavy libraries of its own."""
    if registry == "conda":
        from store.lock.conda import solve_conda

        return solve_conda
    if registry == "debian":
        from store.lock.debian import solve_debian

        return solve_debian
    from store.lock.pypi import solve_pypi

    return solve_pypi
