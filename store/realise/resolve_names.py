"""Turn the package names that a user gives into planned builds and store paths."""

import os
from collections.abc import Sequence

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import InputError, suggest
from derivations.recipes.project_pin_tables import LOCAL_PINS, path_name, specs_of
from store.context import Context
from store.errors import StoreError
from store.objects.find_path_by_name import named_path, pulled_project
from store.objects.store_path import StorePath, list_paths
from store.objects.store_path_syntax import store_path_in

Resolved = Step | StorePath


class Request(msgspec.Struct, frozen=True):
    """The packages that a command is asked for, each as `NAME`, `NAME@VERSION` or a store path.

    `pypi:NAME` is taken too, and becomes the name of its store path.
    `overrides` set options, as `PKG.OPTION=VALUE`. `stand_ins` name recipes to use in place of the
    conda, Debian or PyPI packages that they provide.
    """

    names: Sequence[str]
    platform: str = ""
    overrides: Sequence[str] = ()
    stand_ins: Sequence[str] = ()

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "names", list(map(path_name, self.names)))


class Location(msgspec.Struct, frozen=True):
    """The absolute store path that a name stands for, and whether it has been realised."""

    name: str
    path: str
    exists: bool


def resolve(context: Context, request: Request) -> list[Resolved]:
    """Return a planned build for each name of a recipe, and a store path for each other name.

    The name of a project that was pulled gives a path for each of its packages. It writes nothing.
    """
    request = with_projects_expanded(context, request)
    paths = {n: path for n in request.names if (path := _named_path(context, n, request.platform))}
    found: dict[str, Resolved] = {}
    if names := [name for name in request.names if name not in paths]:
        # Every command loads this module, and many plan nothing.
        from derivations.plan.plan_builds import plan

        # The recipes take the dependencies of these paths too, so that all fit into one prefix.
        names += [n for n, path in paths.items() if "/" not in n and path.manifest.references]
        steps = plan(
            context.catalogue, names, request.platform, request.overrides, request.stand_ins
        )
        found = dict(zip(names, steps, strict=True))
    return [paths.get(name) or found[name] for name in request.names]


def with_projects_expanded(context: Context, request: Request) -> Request:
    """Replace the name of the current project, or of a pulled one, by its packages."""
    names: list[str] = []
    project = context.catalogue.project
    for name in request.names:
        if "/" in name or context.catalogue.has(name.partition("@")[0]):
            names.append(name)
        elif name == project.title and project.packages:
            names += project.packages
        else:
            names += pulled_project(context.store, name) or [name]
    return msgspec.structs.replace(request, names=names)


def with_local_pins(context: Context, request: Request) -> Request:
    """Add the project's groups and editable pins to a `request` for all its packages."""
    project = context.catalogue.project
    is_editable = (spec.editable for _, spec in specs_of(project.pins))
    if not (any(project.pin_groups.values()) or any(is_editable)):
        return request
    if not project.is_named_by(with_projects_expanded(context, request).names):
        return request
    return msgspec.structs.replace(request, names=[*request.names, LOCAL_PINS])


def resolve_one(context: Context, request: Request) -> Resolved:
    """Resolve a request that must mean one package. Raises InputError if it means several."""
    first, *more = targets = resolve(context, request)
    if more:
        hint = f"give one of {', '.join(target.name for target in targets)}"
        raise InputError("usage", f"{request.names[0]} is a project of several packages", hint)
    return first


def locations(context: Context, request: Request) -> list[Location]:
    """Return where each name's path lies, or would be made. Builds nothing."""
    store, targets = context.store, resolve(context, request)
    return [Location(t.name, store.location_of(t.path), bool(store.peek(t.path))) for t in targets]


def all_steps(context: Context, request: Request) -> list[Step]:
    """Return the planned builds of the named recipes and all they need, dependencies first."""
    steps = closure(target for target in resolve(context, request) if isinstance(target, Step))
    return [step for step in steps if not step.is_stored]


def existing(context: Context, request: Request) -> list[StorePath]:
    """Return the store paths of the named packages. Raises InputError if one is not built."""
    request = with_projects_expanded(context, request)
    targets = zip(request.names, resolve(context, request), strict=True)
    return [require_path(context, target, name) for name, target in targets]


def stored_among(context: Context, paths: Sequence[str]) -> list[StorePath]:
    """Return those of the relative `paths` that the store has, and keep them from gc."""
    return list(filter(None, map(context.store.acquire, paths)))


def require_path(context: Context, target: Resolved, name: str) -> StorePath:
    """Return the store path of the package `target`, and keep it from gc.

    Raises InputError, which calls it `name`, if it is not built.
    """
    if path := context.store.acquire(target.path):
        return path
    hint = f"run `store realise {name}`"
    raise InputError("not-realised", f"{target.path} is not in the store", hint)


def log_files(context: Context, request: Request) -> list[str]:
    """Return the build log file of each named package. Raises StoreError if one has none.

    A reused build gives the log of the original, and an unbuilt path its package's last log.
    """
    from store.build.record_source_files import latest_files

    files = []
    for target in resolve(context, request):
        found = context.store.peek(target.path)
        paths = [found.manifest.provenance.reused if found else "", target.path]
        logs = (context.store.log_file(path) for path in paths if path)
        file = next(filter(os.path.exists, logs), None)
        if not (file or found) and (last := latest_files(context.store, target.path, ".log")):
            file = last[0]
            text = f"it has changed since this, its last build; see `store explain {target.name}`"
            context.reporter.event(target.name, text)
        if file is None:
            raise StoreError(
                "no-log",
                f"{target.path} has no log, as no script has run for it on this machine",
                f"`store show {target.name}` says how it was made",
            )
        files.append(file)
    return files


def last_failed(context: Context, request: Request) -> list[str]:
    """Return the name of the latest unfinished build that `request` needs, in a list, if any."""
    store = context.store
    steps = all_steps(context, with_local_pins(context, request))
    missing = (step for step in steps if not store.peek(step.path))
    logs = {log: s for s in missing if os.path.exists(log := store.log_file(s.path))}
    latest = [logs[log] for log in sorted(logs, key=os.path.getmtime)[-1:]]
    return [f"{step.name}@{step.recipe.version}" for step in latest]


def owner_of(context: Context, name: str) -> str:
    """Return the current project's title if `name` is one of its own recipes or pins, else ""."""
    catalogue = context.catalogue
    directories = tuple(f"{directory}/" for directory in catalogue.project.recipes)
    is_own = catalogue.is_pin(name) or (
        directories and catalogue.has(name) and catalogue.recipe(name).path.startswith(directories)
    )
    return catalogue.project.title if is_own else ""


def project_named_by(context: Context, request: Request) -> str:
    """Return the name of the current or pulled project if `request` asks for it, or else ""."""
    if (project := context.catalogue.project).is_named_by(request.names):
        return project.name
    first, *more = request.names
    is_pulled = not more and with_projects_expanded(context, request).names != [first]
    return first.partition("@")[0] if is_pulled else ""


def names_directory(context: Context, name: str) -> bool:
    """Return whether the argument `name` means a directory. A recipe of that name comes first."""
    return os.path.isdir(name) and ("/" in name or not context.catalogue.has(name))


def _named_path(context: Context, name: str, platform: str) -> StorePath | None:
    """Return the store path that `name` spells out or is the name of, or None for a recipe."""
    if "/" in name:
        for text in (name, os.path.realpath(name)):
            if (relative := store_path_in(text)) and (path := context.store.peek(relative)):
                return path
        known = (path.location for path in list_paths(context.store.root))
        raise InputError(
            "unknown-path",
            f"{name} is not a path of the store {context.store.root}",
            suggest(name, known, "see `store list`; a recipe's directory goes after --recipes"),
        )
    if context.catalogue.has(name.partition("@")[0]):
        return None
    return named_path(context.store, name, platform or context.catalogue.project.platform)
