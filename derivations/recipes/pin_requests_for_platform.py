"""What a project's pins ask for on one platform, beyond their requirements.

The part that a solver must know is kept in the lock file, which is stale once that differs.
"""

import os

import msgspec

from derivations import canonical
from derivations.errors import InputError
from derivations.file_hashing import file_digest
from derivations.recipes.platforms import Platform
from derivations.recipes.project import Project
from derivations.recipes.project_pin_tables import PinSpec, requirement_text, specs_of
from derivations.recipes.python_names_and_markers import applies, project_name
from derivations.recipes.read_toml_files import read_toml
from derivations.recipes.recipe import Section

_NO_KEYS = PinSpec()


class PinChoice(Section, frozen=True):
    """What the solver is told of one package. The fields are those of `PinSpec`."""

    index: str = ""
    # A digest of its own source: the address and `rev`, or the path and what is declared there.
    source: str = ""
    no_binary: bool | None = None
    dependencies: tuple[str, ...] = ()
    build_dependencies: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()


class PinChoices(Section, frozen=True):
    packages: dict[str, PinChoice] = {}
    # Every package is built from source, unless its own choice says otherwise.
    no_binary: bool = False
    # The requirements that only groups have.
    grouped: tuple[str, ...] = ()

    def of(self, name: str) -> PinChoice:
        return self.packages.get(name) or PinChoice()

    def wants_source(self, name: str) -> bool:
        own = self.of(name).no_binary
        return self.no_binary if own is None else own


NO_CHOICES = PinChoices()


def pin_keys(project: Project, platform: Platform) -> dict[str, PinSpec]:
    """Return by name the keys that pins have besides `version`, `extras` and `marker`.

    A package may stand in several tables. Raises InputError if two give one key different values.
    """
    found: dict[str, PinSpec] = {}
    for name, spec in (pin for table in project.pin_tables for pin in specs_of(table)):
        keys = msgspec.structs.replace(spec, version="*", extras=(), marker="")
        if keys == _NO_KEYS or (spec.marker and not _holds(name, spec, platform)):
            continue
        earlier = msgspec.to_builtins(found.get(project_name(name), _NO_KEYS))
        for key, value in (own := msgspec.to_builtins(keys)).items():
            if earlier.get(key, value) != value:
                problem = f"the pin {name} is given twice, with two values for {key}"
                raise project.error(name, problem, "give that key only once")
        merged = found[project_name(name)] = msgspec.convert(earlier | own, PinSpec)
        if sum(map(bool, (merged.index, merged.git, merged.url, merged.path))) > 1:
            raise project.error(name, f"the pin {name} is given two sources", "keep one")
    return {name: _with_whole_paths(project, name, keys) for name, keys in found.items()}


def choices_of(project: Project, platform: Platform) -> PinChoices:
    """Return what the solver must know of the project's pins. Raises InputError."""
    no_binary, keys = project.pin_options.no_binary, pin_keys(project, platform)
    listed = set() if isinstance(no_binary, bool) else set(map(project_name, no_binary))
    packages = {}
    for name in sorted(keys.keys() | listed):
        spec = keys.get(name, _NO_KEYS)
        is_built = spec.asks_for_build or (name in listed and spec.no_binary is None)
        choice = PinChoice(
            spec.index,
            spec.own_source and _source_digest(project, spec),
            True if is_built else spec.no_binary,
            spec.dependencies,
            spec.build_dependencies,
            spec.omit,
        )
        if choice != PinChoice():
            packages[name] = choice
    grouped = {requirement_text(*pin) for t in project.pin_groups.values() for pin in specs_of(t)}
    grouped -= {requirement_text(*pin) for pin in specs_of(project.pins)}
    return PinChoices(packages, no_binary is True, tuple(sorted(grouped)))


def _holds(name: str, spec: PinSpec, platform: Platform) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return applies(Requirement(requirement_text(name, spec)), platform)
    except InvalidRequirement:
        # The solver reports it.
        return True


def _with_whole_paths(project: Project, name: str, spec: PinSpec) -> PinSpec:
    def whole(text: str) -> str:
        return os.path.join(project.directory, os.fsdecode(text.encode()))

    path = spec.path and os.path.normpath(whole(spec.path))
    if path and not (os.path.isdir(f"{path}/{spec.subdirectory}") or os.path.isfile(path)):
        problem = f"{os.path.join(path, spec.subdirectory)}, where the pin {name} lies, is missing"
        raise project.error(name, problem, "give its path from store.toml", "missing-source")
    if spec.editable and not os.path.isdir(path):
        raise project.error(name, f"the pin {name} is editable, and no directory", "unpack it")
    is_local = spec.git and ":" not in spec.git.partition("/")[0]
    git = whole(spec.git) if is_local else spec.git
    return msgspec.structs.replace(
        spec, path=path, git=git, patches=tuple(map(whole, spec.patches))
    )


def _source_digest(project: Project, spec: PinSpec) -> str:
    """Return a digest of a pin's own source that stays as it is if the project is moved."""
    if spec.path:
        facts = [file_digest(spec.path)] if os.path.isfile(spec.path) else _declared(spec)
    else:
        facts = [spec.own_source.removeprefix(project.directory), spec.rev, spec.sha256.lower()]
    return canonical.digest("pin source", [*facts, spec.subdirectory])[:16]


def _declared(spec: PinSpec) -> list[str]:
    """Return what changes when the directory of a pin declares another version or requirement."""
    from derivations.sources.python_metadata_in_other_files import declared_elsewhere, reader_of

    top, table = os.path.join(spec.path, spec.subdirectory), {}
    facts = [file_digest(f) for n in ("setup.py", "setup.cfg") if os.path.isfile(f := f"{top}/{n}")]
    if os.path.isfile(file := f"{top}/pyproject.toml"):
        # The rest of that file holds the settings of linters and the like.
        table = read_toml(file)
        facts += [repr(table.get("project")), repr(table.get("build-system"))]
    if not facts:
        problem = f"{top} has no pyproject.toml or setup.py, so it cannot be a pin"
        raise InputError("missing-source", problem, "add one, or correct the pin's path")
    read = reader_of(spec.path, spec.subdirectory)
    # The values count and not their files, as the version often lies in a module that is edited.
    other = declared_elsewhere(table, read("setup.cfg"), read)
    return [*facts, repr(tuple(other))] if any(other) else facts
