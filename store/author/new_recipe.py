"""Write a new recipe for a source, as `store new` does."""

import re
from typing import Any

from derivations.catalogue import is_built_in
from derivations.errors import InputError
from derivations.gpu_backends import LIBRARY_BACKEND
from derivations.recipes.project import Project
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import SOURCE_REGISTRIES, Name, Version
from store.author.choose_dependency_recipes import Requirements
from store.author.edit_toml_files import created, edited, rendered
from store.author.fetch_new_source import obtain
from store.author.guess_build_system import guess_build
from store.author.init import Written
from store.author.read_python_metadata import read_python_project
from store.base.name_checks import require_form
from store.base.safe_user_file_edits import change_files
from store.context import Context
from store.lock.write_lock_files import lock
from store.realise.resolve_names import Request

_USUAL_GPU = "gfx942"


def new(
    context: Context,
    source: str,
    name: str = "",
    version: str = "",
    platform: str = "",
    system: str = "",
) -> Written:
    """Write a recipe for an archive, a git address, a directory or a PyPI name.

    It goes into the first recipe directory, and into the project's `packages`. Python requirements
    and common libraries that no recipe meets become imports beside it, which are locked. `system`
    chooses among the source's build systems. Raises InputError if another recipe of that name is
    there, and StoreError if the source cannot be had.
    """
    catalogue = context.catalogue
    if is_built_in(directory := catalogue.directories[0]):
        hint = "run `store init` first, or give --recipes DIR"
        raise InputError("no-project", "there is no recipe directory to write into", hint)
    facts = catalogue.platform(platform)
    with context.store.scratch() as scratch:
        got = obtain(context, source, version, facts, directory, scratch)
        guess = guess_build(got.directory, got.name or "the source", system)
        is_python = guess.build.get("system") == "python"
        python = read_python_project(got.directory, facts) if is_python else None
    if python:
        name = name or f"py3-{project_name(python.name or got.name)}"
    prefix = "perl-" if guess.build["system"] == "perl" else ""
    plain = re.sub(r"[^a-z0-9_.+-]+", "-", (got.name or guess.name).lower()).strip("-")
    name = name or prefix + plain.removeprefix(prefix)
    version = version or got.version or (python.version if python else guess.version) or "0"
    require_form(name, Name, f"the recipe cannot be named {name!r}; give --name")
    require_form(version, Version, f"the version cannot be {version!r}; give --version")
    table: dict[str, Any] = {"name": name, "version": version}
    found = Requirements(context, facts, name, guess.build["system"])
    found.meet(guess.needs)
    imports, notes = found.imports, found.notes
    if guess.other_systems and not system:
        notes.append(
            f"the recipe uses {guess.build['system']}, and the source also has build files for "
            f"{' and '.join(guess.other_systems)}; to choose yourself, remove the new recipe and "
            f"run the command again, as with --system {guess.other_systems[0]}"
        )
    if python:
        table |= {"description": python.description, "license": python.license}
        found.meet_python(python)
        if python.name and project_name(python.name) != name.removeprefix("py3-"):
            table["provides"] = {"pypi": [project_name(python.name)]}
    table |= {"requires": found.requires, "build-requires": found.build_requires}
    if "hipcc" in found.build_requires:
        table |= _for_amd_gpus(catalogue.project, guess.build, notes)
    table |= {"source": [_with_placeholder(got.source, version)], "build": guess.build}
    if "@" in source.partition("://")[2].partition("/")[0] and source.startswith(("http", "git+h")):
        notes.append("the recipe has no login: put it into ~/.netrc, or git's credentials")
    changes = {}
    for other, own in {**imports, name: table}.items():
        path = f"{directory}/{other}.toml"
        hint = f"move it to another version with `store bump {other} VERSION`, or give --name"
        changes[path] = created(path, rendered(own), hint)
        if not catalogue.has(other) or (known := catalogue.recipe(other).path) == path:
            continue
        if not is_built_in(known):
            raise InputError("exists", f"{known} is there already", hint)
        notes.append(f"this recipe takes the place of the catalogue's {other}")
    files = list(reversed(changes))

    def add_package(document: Any) -> None:
        if name not in (packages := document.setdefault("packages", [])):
            packages.append(name)

    if directory in (project := catalogue.project).recipes:
        changes[project.path] = edited(project.path, add_package)
    change_files(changes)
    del context.catalogue
    if imports:
        files += lock(context, Request(list(imports), facts.name))
    return Written(files, notes)


def _for_amd_gpus(project: Project, build: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """Give `build` the GPU targets, and return the keys that make the recipe a ROCm variant.

    Without GPU targets the compiler silently chooses one, and the program crashes on any other.
    """
    if build["system"] != "cmake":
        notes.append("its build must give hipcc --offload-arch=TARGET for each of your GPU targets")
        return {}
    if not (targets := project.targets.get(LIBRARY_BACKEND)):
        targets = (_USUAL_GPU,)
        notes.append(
            f"it is compiled for {_USUAL_GPU}; list your GPUs as targets.rocm in store.toml"
        )
    line = 'args+=("-DCMAKE_HIP_ARCHITECTURES=${OPTION_TARGETS// /;}")'
    build["before"] = f"{build.get('before', '')}\n{line}".strip()
    return {"backend": {"name": LIBRARY_BACKEND}, "options": {"targets": targets}}


def _with_placeholder(source: dict[str, Any], version: str) -> dict[str, Any]:
    """Put `{version}` for the version in the source's address. A local path stays as it is."""
    pattern = rf"(?<![\d.]){re.escape(version)}(?!\.?\d)" if len(version) > 2 else "(?!)"
    for key in source.keys() & {"url", *SOURCE_REGISTRIES}:
        start = re.match(r"\w+://[^/]*|", source[key])
        assert start
        source[key] = start[0] + re.sub(pattern, "{version}", source[key][start.end() :])
    return source
