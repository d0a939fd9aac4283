"""Define a platform: the processor, glibc, Python and toolchain that packages are built for."""

import msgspec

from derivations.recipes.cpu_architectures import PROCESSORS, Processor, ProcessorName
from derivations.recipes.recipe import (
    Environment,
    Name,
    Registry,
    Relative,
    Requirement,
    Section,
    Text,
    Variable,
)

DEFAULT_PLATFORM = "el8_amd64_gcc13"
# The tool's build rules: sealing, trampolines, compiler wrappers, a build's variables and mounts,
# and unpacking imports. A release that changes built bytes raises this, which moves every id.
RULES = 3


class OneRuntime(Section, frozen=True):
    """Libraries that a closure may hold only as copies of one file, and the error otherwise."""

    files: tuple[Relative, ...]
    problem: Text
    hint: Text


class StringEdit(Section, frozen=True):
    """A string to change in the binary files that match `files`. Both have the same length."""

    files: Relative
    old: Text
    new: Text

    def __post_init__(self) -> None:
        if len(self.old.encode()) != len(self.new.encode()):
            raise ValueError("`old` and `new` must be equally long")


class ImportFacts(Section, frozen=True):
    """What the catalogue knows of one registry's packages. Paths are patterns in the prefix."""

    # An import that holds a match gets the variable. A list makes a search path.
    variables: dict[Variable, Relative | tuple[Relative, ...]] = {}
    # For a search path, the start of a file's name that ends in its reader's version. The reader
    # must also search the directory of that name below each item.
    versioned: dict[Variable, Relative] = {}
    # The directories that imported programs name, but that they work without.
    optional_directories: tuple[Relative, ...] = ()
    one_runtime: tuple[OneRuntime, ...] = ()
    replace: tuple[StringEdit, ...] = ()
    # Files that an install script would make by joining the matches of a pattern.
    joined: dict[Relative, Relative] = {}
    # For a pattern of TLS libraries, the file in which they seek the trusted authorities.
    certificates: dict[Relative, Text] = {}


class Platform(Section, frozen=True):
    name: Name
    # In a file, the lowest rules that it needs. In a derivation, the rules that build it.
    rules: int
    base: tuple[Requirement, ...]
    library_dirs: tuple[Relative, ...]
    host_libraries: tuple[Text, ...]
    lib64: Relative
    glibc: Text
    python: Text
    python_dirs: tuple[Relative, ...]
    loader: Relative = ""
    debian_suites: tuple[Name, ...] = ()
    environment: Environment = {}
    # From the catalogue's `imports/`, so that each id covers them. No platform file sets this.
    imports: dict[Registry, ImportFacts] = {}
    processor: ProcessorName = "x86_64"
    # The platforms whose recipes it takes, nearest first. Its file names only that one.
    like: tuple[Name, ...] = ()
    # Those of them whose lock files serve it too. No file sets this.
    locks_of: tuple[Name, ...] = ()
    # The same as `python` if a project chose that in place of the platform's own, and else empty.
    chosen_python: Text = ""

    @property
    def cpu(self) -> Processor:
        return PROCESSORS[self.processor]

    def takes(self, recipe_platform: str) -> bool:
        """Return whether a recipe whose `platform` key is `recipe_platform` is usable here."""
        return recipe_platform in ("", self.name, *self.like)

    def with_python(self, python: str) -> "Platform":
        """Return this platform with the Python series `python`, which may be empty for its own."""
        if python in ("", self.python):
            return self
        dirs = tuple(d.replace(f"python{self.python}", f"python{python}") for d in self.python_dirs)
        return msgspec.structs.replace(self, python=python, python_dirs=dirs, chosen_python=python)

    def runs_imports_of(self, other: "Platform") -> bool:
        def facts(p: Platform) -> tuple[object, ...]:
            return p.processor, p.python, p.debian_suites

        own, its = ([*map(int, p.glibc.split("."))] for p in (self, other))
        return facts(self) == facts(other) and own >= its

    @property
    def site_packages(self) -> str:
        return self.python_dirs[0]
