"""Find store paths by name where there is no recipe: those pulled, added by hand, or published."""

import os
from collections.abc import Mapping, Sequence

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.recipes.platforms import RULES
from derivations.recipes.recipe import REGISTRIES, Recipe, Registry
from derivations.recipes.registries import rules_of
from store.base import disk, file_locks
from store.base.files_with_format_version import encode_record, read_if_undamaged
from store.objects.local_store import Store
from store.objects.store_path import StorePath, list_paths
from store.objects.store_path_syntax import id_of, platform_of, version_of

FORMAT = 1


class _Pulled(msgspec.Struct):
    """The store paths pulled under one name, latest first: by request, or as dependencies."""

    format: int = FORMAT
    asked: list[str] = []
    needed: list[str] = []
    # If the name is a project's: the packages of the release that was pulled last.
    project: list[str] = []


def record_pulled(store: Store, pulled: Mapping[str, Sequence[StorePath]]) -> None:
    """Remember the names of store paths `pulled` from a binary cache, and of their dependencies.

    Later commands can then use those names with no recipe.
    """
    goals = {path.path: path for paths in pulled.values() for path in paths}
    directory = f"{store.state}/names"
    with file_locks.locked(f"{store.state}/locks/names"):
        os.makedirs(directory, exist_ok=True)
        # Once, and not for each record as `write_record` would: it lists the directory.
        disk.clear_partials(directory)
        for path in store.closure(goals.values()):
            record, is_asked = _read(store, path.name), path.path in goals
            paths = record.asked if is_asked else record.needed
            if paths[:1] != [path.path] or (is_asked and record.project):
                paths[:] = [path.path, *(p for p in paths if p != path.path and store.peek(p))]
                record.project = [] if is_asked else record.project
                disk.write_atomically(_file(store, path.name), encode_record(record))
        for name, packages in pulled.items():
            if "/" not in name and [path.name for path in packages] != [name.partition("@")[0]]:
                record = _read(store, name)
                record.project = [path.path for path in packages]
                disk.write_atomically(_file(store, name), encode_record(record))
        disk.sync_directory(directory)


def pulled_project(store: Store, name: str) -> list[str]:
    """Return the store paths of the project `name`, if it was pulled from a binary cache."""
    return _read(store, name).project


def named_path(store: Store, name: str, platform: str = "") -> StorePath | None:
    """Return the existing store path that `NAME[@VERSION]` means, if possible for `platform`.

    What was pulled last comes first. Raises InputError if several others have the name.
    """
    bare, _, version = name.partition("@")
    record = _read(store, bare)
    pulled = [p for p in (*record.asked, *record.needed) if version in ("", version_of(p))]
    here = list(filter(None, map(store.peek, pulled)))
    if fitting := [path for path in here if platform in ("", platform_of(path.path))]:
        return fitting[0]
    paths = {p.path: p for root in (*store.areas[::-1], store.root) for p in list_paths(root)}
    named = [
        path
        for path in paths.values()
        if path.name == bare
        and version in ("", version_of(path.path))
        # In the store, what a recipe once gave may be stale: its name needs that recipe.
        and (store.in_areas(path.path) or path.manifest.derivation.added)
    ]
    named = [path for path in named if platform_of(path.path) == platform] or named or here[:1]
    # The same version, made again after an upgrade, takes the name over.
    current = {version_of(path.path) for path in named if path.platform.rules == RULES}
    named = [p for p in named if p.platform.rules == RULES or version_of(p.path) not in current]
    if len(named) > 1:
        listed = "".join(f"\n  {path.location}" for path in named)
        raise InputError("ambiguous", f"{name} could be any of:{listed}", "give the store path")
    return store.peek(named[0].path) if named else None


def stored_step(store: Store, name: str, platform: str) -> Step | None:
    """Present the existing store path called `name` as a planned build that recipes can require.

    It has only its run-time dependencies, and cannot be built. Returns None if there is no such
    path.
    """
    if not (top := named_path(store, name, platform)):
        return None
    steps: dict[str, Step] = {}
    for path in store.closure([top]):
        derivation = path.manifest.derivation
        needs = [steps[used.id] for used in derivation.dependencies if used.kind == "run"]
        steps[id_of(path.path)] = Step(
            id_of(path.path),
            path.path,
            derivation,
            tuple(("run", step) for step in needs),
            _recipe_of(path),
            path.location,
            is_stored=True,
        )
    return steps[id_of(top.path)]


def _recipe_of(path: StorePath) -> Recipe:
    """Make up a recipe for `path`, for planning what is built on it.

    It lists under `provides` each registry package that the path holds.
    """
    derivation, about = path.manifest.derivation, path.manifest.about
    held: dict[Registry, list[str]] = {key: list(own) for key, own in about.provides.items()}
    for package in derivation.packages:
        held.setdefault(package.registry, []).append(f"{package.name}=={package.version}")
    for registry in REGISTRIES:
        for text in rules_of(registry).installed_packages(path.location, path.platform):
            held.setdefault(registry, []).append(text)
    return Recipe(
        name=derivation.name,
        version=derivation.version,
        description=about.description,
        homepage=about.homepage,
        license=about.license,
        platform=derivation.platform.name,
        bare=True,
        provides={key: tuple(own) for key, own in held.items()},
        environment=derivation.environment,
        toolchain=derivation.toolchain,
        backend=derivation.backend,
    )


def _read(store: Store, name: str) -> _Pulled:
    return (
        read_if_undamaged(_file(store, name), _Pulled, "record of pulled paths", FORMAT)
        or _Pulled()
    )


def _file(store: Store, name: str) -> str:
    return f"{store.state}/names/{name}.json"
