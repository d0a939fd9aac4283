"""Tell the user how to get the version of a package that fixes a security fault."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from derivations.catalogue import Catalogue, is_built_in
from derivations.recipes.project_pin_tables import ALL_PINS, GROUP
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Import
from derivations.recipes.registries import rules_of
from store.explain.names_in_security_advisories import Software
from store.objects.manifest import Manifest
from store.registries.version_order import order_of
from store.scan.advisory_index import Match
from store.scan.choose_paths_to_scan import Scanned

# What the advice calls the fixed version if that is not known.
_UNKNOWN = "VERSION"
# A version that every lower bound allows, and no upper bound does.
_VERY_LATE = "9" * 20


class Advice(NamedTuple):
    """How to take a fixed version. The fields are those of `Flagged`."""

    command: str = ""
    replace: str = ""
    before_replace: str = ""


def fix_for_all(path: Scanned, software: Software, matches: Sequence[Match]) -> str:
    """Return the first release that has all the fixes, or VERSION if only commits are known."""
    packages = path.files.manifest.derivation.packages
    order = order_of(packages[0].registry if software.is_imported else None, software.name)
    releases = (m.fixed for m in matches if m.fixed and not m.fixed.startswith("commit "))
    return max(releases, key=order, default=_UNKNOWN)


def advice(
    catalogue: Catalogue,
    path: Scanned,
    software: Software,
    version: str,
    replaced: Collection[tuple[str, str]],
) -> Advice:
    """Return the steps that take the fixed `version`, and a line of `[replace]` if one can.

    `replaced` has the name and version of each package that such a line has put there.
    """
    line = _replace_line(path, software, version)
    if software.inside:
        # Which release of the package has a fixed copy is not known.
        version = _UNKNOWN
    elif (software.name, software.version) in replaced:
        # That line would undo an update of the pin or the recipe.
        return Advice(f"change its line under [replace] in store.toml to {line or version}")
    manifest = path.files.manifest
    name = manifest.derivation.name
    if owner := _locked_by(manifest):
        package = _pin_that_holds(manifest, software)
        return Advice(_update_pin(catalogue, owner, manifest, package, version), line)
    # A recipe may also install other Python projects, whose versions are not its own.
    command = f"store bump {name} {version if software.name == name else _UNKNOWN}"
    if path.step and is_built_in(path.step.recipe_path):
        command = f"copy {path.step.recipe_path} into your recipe directory, then run: {command}"
    return Advice(command, line, f"{command} --add" if line else "")


def _locked_by(manifest: Manifest) -> str:
    """Return the recipe whose lock file chose what the store path holds, or "" if none did."""
    derivation = manifest.derivation
    if derivation.group == GROUP:
        return ALL_PINS
    if derivation.packages:
        return derivation.name
    # An import's pin that is built from source is called IMPORTER+PACKAGE.
    importer, _, package = derivation.name.rpartition("+")
    provided = (text for texts in manifest.about.provides.values() for text in texts)
    return importer if any(text.startswith(f"{package}==") for text in provided) else ""


def _pin_that_holds(manifest: Manifest, software: Software) -> str:
    """Return the pin that `software` came with, or "" if an import does not tell which it is."""
    derivation = manifest.derivation
    if derivation.group == GROUP or not derivation.packages:
        return derivation.name.rpartition("+")[2]
    wanted = project_name(software.inside or software.name)
    return next((p.name for p in derivation.packages if project_name(p.name) == wanted), "")


def _update_pin(
    catalogue: Catalogue, owner: str, manifest: Manifest, package: str, version: str
) -> str:
    """Return the command that updates a pin of `owner`, after any edit that it needs to work."""
    lock = "store lock" if owner == ALL_PINS else f"store lock {owner}"
    command = f"{lock} --update {package}" if package else f"{lock} --update-all"
    if not catalogue.has(owner):
        return command
    file = catalogue.recipe(owner)
    recipe = file.versions.get(manifest.derivation.version) or file.versions.get(file.default)
    if not (recipe and recipe.imports):
        return command
    limits = list(_limits(recipe.imports, package, version))
    if owner == ALL_PINS and file.choices(manifest.derivation.platform).of(package).source:
        limits.append(f"a source of its own for {package}")
    if not limits:
        return command
    where = f"your own copy of {file.path}" if is_built_in(file.path) else file.path
    wanted = f"a later {package}" if version == _UNKNOWN else f"{package} {version}"
    return f"let {where} allow {wanted} (it has {' and '.join(limits)}), then run: {command}"


def _limits(request: Import, package: str, version: str) -> Iterator[str]:
    """Yield each thing in `request` that can keep `package` from moving to `version`."""
    rules = rules_of(request.registry)
    for spec in (*request.packages, *request.prefer):
        if rules.normal_name(rules.name_in(spec)) == package and not _allows(spec, version):
            yield f"`{spec}`"
    if package in map(rules.normal_name, request.hashes):
        yield f"hashes for {package}"


def _allows(spec: str, version: str) -> bool:
    try:
        bounds = Requirement(spec).specifier
    except InvalidRequirement:
        # It is not in pip's syntax, as with conda's `zlib=1.3`. Any version in it may be a limit.
        return not re.search(r"[=< ]", spec)
    return bounds.contains(_VERY_LATE if version == _UNKNOWN else version, prereleases=True)


def _replace_line(path: Scanned, software: Software, version: str) -> str:
    """Return the line of `[replace]` that takes the fix, or "" if that would spare no build."""
    if software.inside:
        return ""
    manifest = path.files.manifest
    if software.is_imported:
        return f'"{manifest.derivation.packages[0].registry}:{software.name}" = "{version}"'
    is_used = software.name == manifest.derivation.name and len(path.chain) > 1
    if is_used and not _locked_by(manifest) and any(".so" in name for name in path.files.tree):
        return f'"{software.name}" = "{software.name}@{version}"'
    return ""
