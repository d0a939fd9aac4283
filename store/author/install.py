"""Add packages to a project or take them out, and then lock and realise it.

The changed files are drafts in memory until the new environment is there. So an error, or a kill,
leaves the project as it was.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import tomlkit

from derivations.errors import InputError, suggest
from derivations.plan.gpu_variant_checks import gpu_variants
from derivations.plan.match_extensions_to_variants import catalogue_builds
from derivations.recipes.project import Project
from derivations.recipes.project_pin_tables import ALL_PINS, PYTHON, PinSpec
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Import
from derivations.recipes.registries import rules_of
from derivations.sources.git_ignore import ENVIRONMENT_LINK
from store.author.edit_toml_files import edited, import_table, rendered
from store.author.find_overlapping_imports import overlapping_imports
from store.author.install_arguments import Spec, read_spec, split_origin
from store.author.other_tools.requested_packages import CONDA_PINS
from store.author.write_pin_tables import pin_value, spec_of
from store.base import disk
from store.base.safe_user_file_edits import Change, change_files, content_of
from store.context import Context
from store.errors import StoreError
from store.lock.solve_lock_files import Solved, solve_locks
from store.lock.write_lock_files import report_changes
from store.realise.realise import realise
from store.realise.resolve_names import Request, with_local_pins
from store.views.run_environment import make_views

_SOURCE_KEYS = {"index", "git", "rev", "url", "sha256", "path", "editable", "subdirectory"}


class Installed(msgspec.Struct, frozen=True):
    """The `files` that were changed, and the project's `environment`, or "" if it has none."""

    files: list[str]
    environment: str


def install(
    context: Context,
    specs: Sequence[str],
    *,
    group: str = "",
    index: str = "",
    no_binary: bool = False,
    editable: bool = False,
) -> Installed:
    """Add the packages `specs` to the project, or change their versions, and move `.store-env`.

    A spec may start with `recipe:`, `pypi:` or `conda:`. After an error nothing has changed.
    Pins from PyPI go into `group` if that is given, and get the other arguments as their keys.
    """
    (project := context.catalogue.project).require_present()
    wanted = [read_spec(context.catalogue, text) for text in specs]
    keys = PinSpec(index=index, no_binary=no_binary or None, editable=editable)
    for spec in wanted:
        if spec.origin != "pypi" and (group or keys != PinSpec()):
            problem = f"{spec.name} is no pin from PyPI, and only those take these flags"
            hint = f"install it by itself, or write pypi:{spec.name}"
            raise InputError("usage", problem, hint)
        _announce(context, spec)
    by_origin = {o: [s for s in wanted if s.origin == o] for o in ("recipe", "pypi", "conda")}
    changes: dict[str, Change] = {}
    if conda := by_origin["conda"]:
        changes[_conda_recipe(context)] = _with_conda(context, conda)
        by_origin["recipe"].append(Spec("recipe", CONDA_PINS, CONDA_PINS))
    pins = _pin_values(project, by_origin["pypi"], keys)

    def edit(document: Any) -> None:
        for spec in by_origin["recipe"]:
            _put(document.setdefault("packages", []), spec, _recipe_name)
        if group:
            groups = document.setdefault("pypi-groups", tomlkit.table(is_super_table=True))
            _put_pins(groups.setdefault(group, tomlkit.table()), pins)
        elif pins:
            _put_pins(document.setdefault("pypi", tomlkit.table()), pins)

    try:
        return _apply(context, changes | {project.path: edited(project.path, edit)})
    except StoreError as error:
        if specs and error.reason == "unsolvable":
            error.hint = f"nothing has changed; check the names that you gave, or {error.hint}"
        raise


def uninstall(context: Context, names: Sequence[str]) -> Installed:
    """Take the packages `names` out of the project, with all that only they need.

    It moves `.store-env`. After an error nothing has changed.
    """
    (project := context.catalogue.project).require_present()
    listed = _listed(context)
    going = [spec for name in names for spec in _named(listed, name)]
    conda = {spec.text for spec in going if spec.origin == "conda"}
    changes: dict[str, Change] = {}
    emptied = []
    if conda and conda == {spec.text for spec in listed if spec.origin == "conda"}:
        going.append(Spec("recipe", CONDA_PINS, CONDA_PINS))
        emptied.append(_conda_recipe(context))
    elif conda:
        path = _conda_recipe(context)
        changes[path] = edited(path, lambda recipe: _drop(recipe["import"]["packages"], conda))

    def edit(document: Any) -> None:
        recipes = {spec.text for spec in going if spec.origin == "recipe"}
        _drop(document.get("packages", []), recipes)
        _drop(document.get("pypi-options", {}).get("requires", []), recipes)
        names = {spec.name for spec in going if spec.origin == "pypi"}
        tables = [document.get("pypi", {}), *document.get("pypi-groups", {}).values()]
        for table in tables:
            for key in [key for key in table if project_name(key) in names]:
                del table[key]
        if project.pin_tables and not any(tables):
            for key in ("pypi", "pypi-groups", "pypi-options"):
                document.pop(key, None)
            _drop(document.get("packages", []), {ALL_PINS})

    done = _apply(context, changes | {project.path: edited(project.path, edit)})
    for path in emptied:
        context.reporter.event(CONDA_PINS, f"it is no longer used, so you can delete {path}")
    return done


def _announce(context: Context, spec: Spec) -> None:
    origin = {"recipe": "a recipe", "pypi": "from PyPI", "conda": "from conda-forge"}[spec.origin]
    if spec.origin != "recipe" and ("@" in spec.text or "::" in spec.text):
        origin = "from the place that you gave"
    catalogue, own = context.catalogue, f"py3-{spec.name}"
    if origin == "from PyPI" and catalogue_builds(catalogue, catalogue.platform(), spec.name):
        context.reporter.event(spec.name, "from a recipe if one fits the project, else from PyPI")
        return
    context.reporter.event(spec.name, origin)
    if spec.origin == "pypi" and catalogue.has(own) and own not in catalogue.project.packages:
        variants = gpu_variants(catalogue, own)
        others = f", and {' and '.join(variants)} for GPUs" if variants else ""
        context.reporter.warn(f"there is also the recipe {own}{others}; name it to take it instead")


def _apply(context: Context, changes: dict[str, Change]) -> Installed:
    """Lock and realise the project as `changes` would leave it, and only then save them."""
    drafts = {path: change(content_of(path)) or b"" for path, change in changes.items()}
    request = Request(context.with_drafts(drafts).catalogue.project.packages)
    locks: list[Solved] = []
    if request.names:
        locks = solve_locks(context.with_drafts(drafts), request, only_stale=True)
        drafts |= {solved.file: solved.replace(solved.before) for solved in locks}
        drafted = context.with_drafts(drafts)
        try:
            make_views(context.store, realise(drafted, with_local_pins(drafted, request)))
        except StoreError as error:
            if error.reason == "collision" and (shared := _sharing_conda(drafted, changes)):
                return _apply(context, changes | shared)
            raise
    changes = {solved.file: solved.replace for solved in locks} | changes
    changed = [path for path in changes if content_of(path) != drafts[path]]
    change_files(changes)
    report_changes(context, locks)
    del context.catalogue
    link = f"{context.catalogue.project.directory}/{ENVIRONMENT_LINK}"
    if request.names:
        realise(context, request)
    elif os.path.islink(link):
        disk.remove_tree(link)
    return Installed(changed, link if os.path.islink(link) else "")


def _sharing_conda(drafted: Context, changes: dict[str, Change]) -> dict[str, Change]:
    """Return a change that makes the conda pins require one more import that they overlap.

    One at a time is enough, and seldom reaches a variant, which the user may want to exchange.
    """
    if not (others := overlapping_imports(drafted.catalogue, CONDA_PINS)):
        return {}
    path = _conda_recipe(drafted)
    (recipe,) = drafted.catalogue.recipe(CONDA_PINS).versions.values()
    if not (others := [name for name in others if name not in map(_recipe_name, recipe.requires)]):
        return {}
    text = f"solving again, to use the conda packages that {others[0]} already has"
    drafted.reporter.event(CONDA_PINS, text)
    earlier = changes.get(path, lambda data: data)
    require = edited(path, lambda table: table.setdefault("requires", []).append(others[0]))
    return {path: lambda data: require(earlier(data))}


def _conda_recipe(context: Context) -> str:
    """Return the path that the recipe of the project's conda pins has, or is to have."""
    catalogue, project = context.catalogue, context.catalogue.project
    if not project.recipes:
        hint = 'add recipes = ["recipes"], and make that directory'
        raise project.error("recipes", "conda packages need a directory for their recipe", hint)
    if CONDA_PINS not in catalogue.names(project.recipes):
        return f"{project.recipes[0]}/{CONDA_PINS}.toml"
    file = catalogue.recipe(CONDA_PINS)
    if [recipe.imports and recipe.imports.registry for recipe in file.versions.values()] != [
        "conda"
    ]:
        raise InputError("bad-value", f"{file.path} is not one import from conda", "rename it")
    return file.path


def _with_conda(context: Context, specs: Sequence[Spec]) -> Change:
    request = Import("conda", tuple(spec.text for spec in specs))
    table = import_table(context.settings, request, "the command line", ())
    if not os.path.exists(path := _conda_recipe(context)):
        head = {"name": CONDA_PINS, "version": "1", "requires": [PYTHON]}
        return lambda _: rendered(head | {"import": table})
    if CONDA_PINS not in context.catalogue.project.packages:
        context.reporter.event(CONDA_PINS, f"installing all that {path} lists")

    def edit(recipe: Any) -> None:
        packages = recipe["import"]["packages"]
        for spec in specs:
            _put(packages, spec, rules_of("conda").name_in)

    return edited(path, edit)


def _listed(context: Context) -> list[Spec]:
    """Return what the project asks for by name. A pin's `text` is its key in the file."""
    project: Project = context.catalogue.project
    names = [text for text in project.packages if not context.catalogue.is_pin(text)]
    specs = [Spec("recipe", _recipe_name(text), text) for text in names]
    specs += [Spec("pypi", project_name(name), name) for t in project.pin_tables for name in t]
    if CONDA_PINS in (*names, *project.pin_options.requires):
        _conda_recipe(context)
        (recipe,) = context.catalogue.recipe(CONDA_PINS).versions.values()
        texts = recipe.imports.packages if recipe.imports else ()
        specs += [Spec("conda", rules_of("conda").name_in(text), text) for text in texts]
    return specs


def _named(listed: Sequence[Spec], text: str) -> list[Spec]:
    """Return each requirement on the package `text`. A list may have several on one package."""
    origin, name = split_origin(text)
    fitting = [spec for spec in listed if origin in (None, spec.origin)]
    found = [spec for spec in fitting if project_name(spec.name) == project_name(name)]
    if not found:
        hint = "give a name that store.toml lists; what only others need goes with them"
        problem = f"the project does not ask for {text}"
        raise InputError("unknown-name", problem, suggest(name, (s.name for s in fitting), hint))
    if len(origins := sorted({f"{spec.origin}:{name}" for spec in found})) > 1:
        raise InputError(
            "ambiguous", f"the project has several {name}", f"write {' or '.join(origins)}"
        )
    return found


def _recipe_name(text: str) -> str:
    return text.partition("@")[0]


def _put(items: Any, spec: Spec, name_of: Callable[[str], str]) -> None:
    """Add `spec` to a TOML array. If it has a version, it replaces all items of its name."""
    places = [at for at, text in enumerate(items) if name_of(text) == spec.name]
    if not places:
        items.append(spec.text)
    elif spec.text != spec.name:
        items[places[0]] = spec.text
        for at in reversed(places[1:]):
            del items[at]


def _pin_values(project: Project, specs: Sequence[Spec], keys: PinSpec) -> dict[str, Any]:
    """Return by name the values of the pins `specs`, each with `keys`, for the project's file."""
    found: dict[str, list[PinSpec]] = defaultdict(list)
    for name, spec in (spec_of(spec.text) for spec in specs):
        path = spec.path and os.path.relpath(spec.path, project.directory)
        flags = {"index": keys.index, "no_binary": keys.no_binary, "editable": keys.editable}
        found[name].append(msgspec.structs.replace(spec, path=path, **flags))
    return {name: pin_value(own) for name, own in found.items()}


def _put_pins(table: Any, pins: Mapping[str, Any]) -> None:
    """Add `pins` to the table `[pypi]`. A pin that is there keeps what they do not say anew."""
    keys = {project_name(key): key for key in table}
    for name, new in pins.items():
        old = table.get(key := keys.get(name, name))
        if old is None or isinstance(new, list):
            table[key] = new
            continue
        said = new if isinstance(new, dict) else {"version": new}
        said = {k: value for k, value in said.items() if value != "*"}
        if isinstance(old, dict):
            _update_pin(old, said)
        elif isinstance(old, list) and not said.keys() & {"version", "marker"}:
            for requirement in old:
                _update_pin(requirement, said)
        elif isinstance(old, list) or said.keys() & {"git", "url", "path"}:
            table[key] = new
        elif said.keys() == {"version"}:
            table[key] = said["version"]
        elif said:
            (merged := tomlkit.inline_table()).update({"version": str(old)} | said)
            table[key] = merged


def _update_pin(pin: Any, said: Mapping[str, Any]) -> None:
    """Put the keys `said` into a pin's table. A new source replaces all keys of the old one."""
    if said.keys() & _SOURCE_KEYS:
        for gone in (_SOURCE_KEYS - said.keys()) & pin.keys():
            del pin[gone]
    pin.update(said)


def _drop(items: Any, texts: set[str]) -> None:
    for text in [text for text in items if text in texts]:
        items.remove(text)
