"""A project's `store.lock`: the build rules and the built-in catalogue that it was built with.

For each platform, it has an entry for each part of this tool that the project's ids depend on:

    rules                    the number of the build rules
    NAME                     the version that is taken when none is named
    NAME@VERSION             a digest of the recipe, its files and its lock file
    KINDs/NAME               a digest of a platform, a system, a template or a GPU backend
"""

import os
from typing import Annotated, Any

import msgspec

from derivations import canonical
from derivations.catalogue import BUILT_IN, Catalogue, is_built_in
from derivations.errors import InputError
from derivations.file_hashing import file_digest
from derivations.gpu_backends import LIBRARY_BACKEND, backend_file
from derivations.recipe_file import RecipeFile
from derivations.recipes.lockfile import FormatHeader
from derivations.recipes.platforms import RULES, Platform
from derivations.recipes.read_toml_files import read_text
from derivations.recipes.recipe import Recipe, Section

PROJECT_LOCK_FILE = "store.lock"
FORMAT = 1
_NOT_IN_IDS = {
    "description", "homepage", "upstream", "license", "not-run", "mirrors", "rebuild",
    "memory-per-job", "disk", "time-limit", "silence-limit", "jobserver", "cpu-time",
    "target-pattern", "features-pattern", "target-hint", "launch-script",
}  # fmt: skip
# By platform, and then by the kinds of entry that the module's docstring lists.
Entries = dict[str, dict[str, str]]


class _File(Section, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    platforms: Entries


class Change(msgspec.Struct, frozen=True):
    """An entry of store.lock whose value differs in this release. `new` is empty if it is gone."""

    platform: str
    entry: str
    old: str
    new: str

    def __str__(self) -> str:
        name = "the build rules" if self.entry == "rules" else self.entry
        if not self.new:
            return f"{name}: gone"
        return f"{name}: changed" if {"@", "/"} & set(name) else f"{name}: {self.old} -> {self.new}"


class ProjectLock:
    """Compares the built-in recipes that planning uses with those in the project's store.lock.

    The `use_` methods note what was used, and raise InputError if the file has another value for
    it.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.path = f"{catalogue.project.directory}/{PROJECT_LOCK_FILE}"
        self._catalogue, self._built_in = catalogue, Catalogue()
        self._recorded = _read(self.path)
        self._platforms: dict[str, Platform] = {}

    def use_platform(self, platform: Platform) -> None:
        self._use(platform.name, "rules")
        for name in (platform.name, *platform.like):
            self._use_file(platform.name, self._catalogue.part_path("platform", name, ()))
        for file in self._catalogue.import_files().values():
            self._use_file(platform.name, file)

    def use_recipe(self, platform: str, file: RecipeFile, recipe: Recipe, is_default: bool) -> None:
        if is_built_in(file.path):
            if is_default:
                self._use(platform, recipe.name)
            self._use(platform, f"{recipe.name}@{recipe.version}")
        else:
            for template in file.paths[1:]:
                self._use_file(platform, template)
        if name := recipe.build.system:
            self._use_file(platform, self._catalogue.part_path("system", name, file.paths))
        if recipe.gpu.slim or recipe.gpu.backend or recipe.check.model_gpu:
            self._use_file(platform, backend_file(recipe.gpu.backend or LIBRARY_BACKEND))

    def _use_file(self, platform: str, path: str) -> None:
        if is_built_in(path):
            self._use(platform, path.removeprefix(f"{BUILT_IN}/").removesuffix(".toml"))

    def _use(self, platform: str, entry: str) -> None:
        if entry not in (used := self._catalogue.used.setdefault(platform, {})):
            value = self._value(platform, entry)
            if self._recorded.get(platform, {}).get(entry, value) != value:
                changes = "".join(f"\n  {c}" for c in self.changes() if c.platform == platform)
                raise InputError(
                    "upgraded",
                    f"this release of store would give the project other ids than the one "
                    f"that wrote {self.path}:{changes}",
                    "run `store accept` to build with this release, or go back to that one",
                )
            used[entry] = value

    def changes(self) -> list[Change]:
        return [
            Change(platform, entry, old, new)
            for platform, entries in self._recorded.items()
            for entry, old in entries.items()
            if (new := self._value(platform, entry)) != old
        ]

    def extended(self) -> bytes | None:
        """Return the text of store.lock with the newly used entries added, or None if none are."""
        # A copy, since another thread may be planning with the same catalogue.
        recorded, used = self._recorded, self._catalogue.used.copy()
        entries = recorded | {p: own | recorded.get(p, {}) for p, own in used.items()}
        return None if entries == recorded else _rendered(entries)

    def accepted(self) -> bytes:
        """Return the text of store.lock with each entry updated to this release's value."""
        return _rendered(
            {
                platform: {e: value for e in entries if (value := self._value(platform, e))}
                for platform, entries in self._recorded.items()
            }
        )

    def _platform(self, name: str) -> Platform | None:
        if name not in self._platforms and name in self._catalogue.part_names("platform"):
            self._platforms[name] = self._catalogue.read_platform(name)
        return self._platforms.get(name)

    def _value(self, platform: str, entry: str) -> str:
        catalogue = self._built_in
        if entry == "rules":
            return str(RULES)
        kind, is_part, name = entry.partition("s/")
        if is_part:
            known = name in catalogue.part_names(kind)
            return _digest(catalogue.part_table(kind, name)) if known else ""
        name, _, version = entry.partition("@")
        if not catalogue.has(name) or not (found := self._platform(platform)):
            return ""
        file = catalogue.recipe(name)
        recipe = file.versions.get(version) if version else file.choose(found)
        if not (recipe and version):
            return recipe.version if recipe else ""
        lock = file.lock_to_read(recipe, found)
        return _digest([canonical.plain(recipe), lock if recipe.imports else ""])


def _digest(data: object) -> str:
    # The label is part of each digest in a stored file, so it cannot change.
    return canonical.digest("baseline", _portable(data))


def _portable(data: Any) -> Any:
    """Return a recipe's `data` less the keys that change no id, with built-in files as digests."""
    if isinstance(data, dict):
        kept = ((k, _portable(value)) for k, value in data.items() if k not in _NOT_IN_IDS)
        return {key: value for key, value in kept if value != {}}
    if isinstance(data, list | tuple):
        return [_portable(item) for item in data]
    if not (isinstance(data, str) and is_built_in(data)):
        return data
    if os.path.isdir(data):
        # pip compiles the Python files of what it installs.
        names = sorted(set(os.listdir(data)) - {"__pycache__"})
        return [[name, _portable(f"{data}/{name}")] for name in names]
    return file_digest(data) if os.path.exists(data) else ""


def _read(path: str) -> Entries:
    if not os.path.lexists(path):
        return {}
    text = read_text(path)
    try:
        if (found := msgspec.json.decode(text, type=FormatHeader).format) > FORMAT:
            problem = f"{path} has format {found}, and this release reads up to {FORMAT}"
            raise InputError("newer-format", problem, "upgrade store")
        return msgspec.json.decode(text, type=_File).platforms
    except (msgspec.DecodeError, RecursionError) as error:
        hint = "restore it from version control, or delete it to start from this release"
        raise InputError("bad-lock", f"{path} cannot be read: {error}", hint) from None


def _rendered(entries: Entries) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_File(FORMAT, entries), order="sorted")) + b"\n"
