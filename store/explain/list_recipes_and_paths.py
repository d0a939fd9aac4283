"""List and describe recipes and store paths. A list warns of each one that it cannot read."""

from fnmatch import fnmatchcase
from functools import partial
from itertools import chain

import msgspec

from derivations.derivation import Derivation, Step
from derivations.errors import Error
from derivations.recipes.project_pin_tables import ONE_PIN, PIN_REGISTRY, names_pins
from store.context import Context
from store.explain.graph import graph_of
from store.objects.manifest import Manifest
from store.objects.store_path import list_paths
from store.objects.store_path_syntax import id_of, platform_of
from store.realise.resolve_names import Request, resolve_one, with_local_pins


class RecipeRow(msgspec.Struct, frozen=True, rename="kebab"):
    """One version of a recipe. `default` marks the one that is chosen among several."""

    name: str
    version: str
    default: bool
    platform: str
    description: str
    not_run: str


class PathRow(msgspec.Struct, frozen=True):
    """One store path, with its content digest, its size in bytes and how it was made."""

    name: str
    version: str
    path: str
    content: str
    size: int
    method: str


def recipe_rows(
    context: Context, pattern: str = "*", platform: str = "", search: str = ""
) -> list[RecipeRow]:
    """List each version of the recipes whose names match the shell pattern `pattern`.

    Each word of `search` must be in the name, the description or what the recipe provides.
    """
    chosen = context.catalogue.platform(platform) if platform else None
    rows = []
    for name in (name for name in context.catalogue.names() if fnmatchcase(name, pattern)):
        try:
            file = context.catalogue.recipe(name)
        except Error as error:
            context.reporter.warn(error.message)
            continue
        for r in file.versions.values():
            default = r.version == file.default and len(file.versions) > 1
            text = " ".join([name, r.description, *chain(*r.provides.values())]).lower()
            is_found = all(word in text for word in search.lower().split())
            if is_found and (not chosen or chosen.takes(r.platform)):
                rows.append(
                    RecipeRow(name, r.version, default, r.platform, r.description, r.not_run)
                )
    return rows


def stored_rows(context: Context, pattern: str = "*", platform: str = "") -> list[PathRow]:
    """List the store's paths whose names match the shell pattern `pattern`."""
    rows = []
    for path in list_paths(context.store.root):
        if fnmatchcase(path.name, pattern) and platform in ("", platform_of(path.path)):
            try:
                m = path.manifest
            except Error as error:
                context.reporter.warn(error.message)
                continue
            version, method = m.derivation.version, m.provenance.method
            rows.append(PathRow(path.name, version, path.location, m.content, m.size, method))
    return rows


class InstalledRow(msgspec.Struct, frozen=True):
    """A package of the project. `origin` is `recipe` or a registry, and `path` holds its files."""

    name: str
    version: str
    origin: str
    path: str


def installed_rows(context: Context, pattern: str = "*", platform: str = "") -> list[InstalledRow]:
    """List the recipes and registry packages that the project has at run time. Builds nothing."""
    (project := context.catalogue.project).require_present()
    rows = []
    request = with_local_pins(context, Request(project.packages, platform))
    for node in graph_of(context, request).nodes:
        location = context.store.location_of(node.path)
        if not names_pins(node.name):
            rows.append(InstalledRow(node.name, node.version, "recipe", location))
        packages = node.derivation.packages if node.derivation else ()
        rows += [InstalledRow(p.name, p.version, p.registry, location) for p in packages]
        if node.name.startswith(ONE_PIN) and not packages:
            name = node.name.removeprefix(ONE_PIN)
            rows.append(InstalledRow(name, node.version, PIN_REGISTRY, location))
    return sorted((row for row in rows if fnmatchcase(row.name, pattern)), key=lambda r: r.name)


class Shown(msgspec.Struct, frozen=True):
    """A package's derivation and, once it has been realised, its manifest.

    `recipe` is the recipe's file, or None if the package was named by its store path.
    """

    name: str
    id: str
    path: str
    recipe: str | None
    derivation: Derivation
    manifest: Manifest | None


def show(context: Context, request: Request) -> Shown:
    """Return the derivation and any manifest of the one package in `request`. Builds nothing."""
    target = resolve_one(context, request)
    found, location = context.store.peek(target.path), context.store.location_of(target.path)
    shown = partial(Shown, target.name, id_of(target.path), location)
    if isinstance(target, Step):
        return shown(target.recipe_path, target.derivation, found.manifest if found else None)
    return shown(None, target.manifest.derivation, target.manifest)
