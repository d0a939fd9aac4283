"""Turn the names that a user gives into steps and store paths."""

import os
from collections.abc import Sequence

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import InputError, suggest
from derivations.plan import plan
from derivations.platforms import RULES
from store.context import Context
from store.errors import StoreError
from store.objects.names import platform_of, store_path_in, version_of
from store.objects.path import StorePath, list_paths

Resolved = Step | StorePath


class Request(msgspec.Struct, frozen=True):
    """`names` are `NAME`, `NAME@VERSION` or store paths; `overrides` are `PKG.OPTION=VALUE`.

    `stand_ins` name recipes that replace the imported packages which they provide.
    """

    names: Sequence[str]
    platform: str = ""
    overrides: Sequence[str] = ()
    stand_ins: Sequence[str] = ()


def resolve(context: Context, request: Request) -> list[Resolved]:
    """A step for each name of a recipe, and a store path for each other name. Writes nothing."""
    found: dict[str, Resolved] = {}
    for name in request.names:
        if path := _named_path(context, name, request.platform):
            found[name] = path
    names = [name for name in request.names if name not in found]
    if names:
        steps = plan(
            context.catalogue, names, request.platform, request.overrides, request.stand_ins
        )
        found |= zip(names, steps, strict=True)
    return [found[name] for name in request.names]


def all_steps(context: Context, request: Request) -> list[Step]:
    """The steps of the recipes that are named and of all they depend on, dependencies first."""
    return closure(target for target in resolve(context, request) if isinstance(target, Step))


def existing(context: Context, request: Request) -> list[StorePath]:
    """The paths, which must have been realised."""
    targets = zip(request.names, resolve(context, request), strict=True)
    return [require_path(context, target, name) for name, target in targets]


def require_path(context: Context, target: Resolved, name: str) -> StorePath:
    """Its path, kept from gc. Raises InputError, with `name` in the hint, if there is none."""
    if path := context.store.use(target.path):
        return path
    hint = f"run `store realise {name}`"
    raise InputError("not-realised", f"{target.path} is not in the store", hint)


def log_files(context: Context, request: Request) -> list[str]:
    """The log of each build. After early cutoff, that of the build which was reused."""
    files = []
    for target in resolve(context, request):
        found = context.store.peek(target.path)
        paths = [found.manifest.provenance.reused if found else "", target.path]
        logs = (context.store.log_file(path) for path in paths if path)
        if (file := next(filter(os.path.exists, logs), None)) is None:
            raise StoreError(
                "no-log",
                f"{target.path} has no log, as no script has run for it on this machine",
                f"`store show {target.name}` says how it was made",
            )
        files.append(file)
    return files


def names_folder(context: Context, name: str) -> bool:
    """Whether `name` means a directory. A recipe's name wins over one."""
    return os.path.isdir(name) and ("/" in name or not context.catalogue.has(name))


def _named_path(context: Context, name: str, platform: str) -> StorePath | None:
    """A store path given as such or, where no recipe has the name, one added or in an area."""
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
    bare, _, version = name.partition("@")
    if context.catalogue.has(bare):
        return None
    store = context.store
    paths = {p.path: p for root in (*store.areas[::-1], store.root) for p in list_paths(root)}
    named = [
        path
        for path in paths.values()
        if path.name == bare
        and version in ("", version_of(path.path))
        # In the store, what a recipe once gave may be stale: its name needs that recipe.
        and (store.in_areas(path.path) or path.manifest.derivation.added)
    ]
    named = [path for path in named if platform_of(path.path) == platform] or named
    # The same version, made again after an upgrade, takes the name over.
    current = {version_of(path.path) for path in named if path.platform.rules == RULES}
    named = [p for p in named if p.platform.rules == RULES or version_of(p.path) not in current]
    if len(named) > 1:
        listed = "".join(f"\n  {path.location}" for path in named)
        raise InputError("ambiguous", f"{name} could be any of:{listed}", "give the store path")
    return store.peek(named[0].path) if named else None
