"""The recipe format. docs/recipes.md is its manual."""

from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}"
_VERSION = r"[A-Za-z0-9][A-Za-z0-9_.+~-]{0,99}"
# The variables that a build script is given, as a pattern.
SCRIPT_VARIABLE = r"out|version|site_packages|JOBS|OPTION_\w+|\w+_ROOT|\w+_VERSION"
_NUMBER = r"[0-9]{1,20}(\.[0-9]{1,20})? ?"


def form(pattern: str, description: str) -> Meta:
    """Return a msgspec constraint that text matches `pattern`. Errors say "write `description`"."""
    return Meta(pattern=rf"^{pattern}$(?!\n)", description=description)


Name = Annotated[str, form(_NAME, "up to 100 letters, digits and . _ + -, a letter or digit first")]
Version = Annotated[str, form(_VERSION, "up to 100 letters, digits and . _ + ~ -, such as 1.10")]
Requirement = Annotated[
    str, form(f"(pypi:)?{_NAME}(@{_VERSION})?", "one NAME or NAME@VERSION, no range")
]
Variable = Annotated[str, form("[A-Za-z_][A-Za-z0-9_]*", "a variable's name: letters, digits, _")]
Text = Annotated[str, Meta(pattern=r"^[^\x00]*$", description="text without a NUL")]
Sha256 = Annotated[str, form("[0-9A-Fa-f]{64}", "64 hex digits and nothing else")]
Commit = Annotated[str, form("([0-9A-Fa-f]{40}|[0-9A-Fa-f]{64})", "the commit's full hash")]
Relative = Annotated[
    str, form(r"(?!/)(?!(.*/)?\.\.(/|$))[^\x00\n]+", "a relative path with no .. in it")
]
Size = Annotated[str, form(f"{_NUMBER}[kMGT]i?B?", "a size, such as 500M or 20GiB")]
Duration = Annotated[str, form(f"{_NUMBER}(s|min|h|d)", "a duration, such as 30s, 5min or 2h")]
AmdTarget = Annotated[str, form("gfx[0-9]{1,2}[0-9a-f]{2}", "an AMD GPU, such as gfx942")]
Provided = Annotated[
    str, form(f"{_NAME}(==[A-Za-z0-9_.+:~!-]{{1,100}})?", "one NAME or NAME==VERSION")
]
Virtual = Annotated[
    str,
    form(
        r"__[a-z_]+=[0-9]+(\.[0-9]+)*(=[A-Za-z0-9_]+)?",
        "__NAME=VERSION or __NAME=VERSION=BUILD, such as __cuda=12.9 or __archspec=1=x86_64_v3",
    ),
]
PythonSeries = Annotated[
    str, form(r"3\.(9|[1-9][0-9])", 'two numbers in quotes, from "3.9" on, such as "3.11"')
]
Registry = Literal["conda", "debian", "pypi"]
REGISTRIES: tuple[Registry, ...] = get_args(Registry)
BackendName = Literal["cpu", "cuda", "rocm"]
Language = Literal["c", "cxx", "fortran", "cuda", "hip"]
OptionValue = bool | int | Text | tuple[Text, ...]
# The values that options must have, and under `platform` a pattern for the platform's name.
When = dict[Name, bool | int | Text]
# Text sets a variable; a list goes in front of a search path. `$prefix` is the merged prefix.
Environment = dict[Variable, Text | tuple[Text, ...]]


class Section(
    msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True, omit_defaults=True
):
    pass


class Source(Section, frozen=True):
    path: Text = ""
    url: Text = ""
    mirrors: tuple[Text, ...] = ()
    debian: Relative = ""
    pypi: Relative = ""
    # The name in the settings of the index that has `pypi`, unless that is the usual one.
    index: Name = ""
    sha256: Sha256 = ""
    git: Text = ""
    commit: Commit = ""
    content: Sha256 = ""
    into: Relative = ""
    unpack: bool = True
    resolve_links: bool = False
    # Lines in the syntax of .gitignore.
    exclude: tuple[Text, ...] = ()
    when: When = {}

    @property
    def registry(self) -> Registry | None:
        """The registry that this source is downloaded from, or None for any other source."""
        return next((name for name in SOURCE_REGISTRIES if getattr(self, name)), None)

    @property
    def registry_file(self) -> str:
        """The name of this source's file in its registry, or "" if it comes from none."""
        return getattr(self, registry) if (registry := self.registry) else ""

    @property
    def label(self) -> str:
        """The last part of the source's path or address, by which messages name it."""
        place = self.path or self.url or self.registry_file or self.git
        return place.partition("?")[0].rstrip("/").rpartition("/")[2]


# The registries that sources can come from. Each has a key of its own name in `Source`.
SOURCE_REGISTRIES = tuple(name for name in REGISTRIES if name in Source.__struct_fields__)
# The keys that only some kinds of source take, and those kinds.
SOURCE_KEY_KINDS = {
    "commit": ("git",),
    "content": ("path",),
    "index": ("pypi",),
    "mirrors": ("url", "git"),
    "resolve-links": ("path",),
    "sha256": ("url", *SOURCE_REGISTRIES),
}


class Import(Section, frozen=True):
    registry: Registry
    packages: tuple[Text, ...]
    omit: tuple[Text, ...] = ()
    prefer: tuple[Text, ...] = ()
    # conda's virtual packages, besides the platform's.
    virtual: tuple[Virtual, ...] = ()
    # As pip's --hash: the files that each PyPI project may be locked to.
    hashes: dict[Name, tuple[Sha256, ...]] = {}
    # conda's channels, by their names in the settings. The first that has a package gives it.
    channels: tuple[Name, ...] = ()


class Build(Section, frozen=True):
    script: Text = ""
    file: Text = ""
    system: Name = ""
    # These six keys are used only with `system`.
    args: tuple[Text, ...] = ()
    directory: Relative = ""
    before: Text = ""
    after: Text = ""
    test: bool = False
    test_args: tuple[Text, ...] = ()
    environment: dict[Variable, Text] = {}
    # `-march=native` and its like take effect, and the builder's processor is in the id.
    native: bool = False
    # Its shared libraries are also built for each of the project's CPU targets.
    cpu_targets: bool = False
    # These steer the scheduler, and are not in the id.
    memory_per_job: Size = ""
    disk: Size = ""
    time_limit: Duration = ""
    silence_limit: Duration = ""
    jobserver: bool = True
    cpu_time: Duration = ""


class CaseBuild(Section, frozen=True):
    args: tuple[Text, ...] = ()
    environment: dict[Variable, Text] = {}


class CaseImport(Section, frozen=True):
    packages: tuple[Text, ...]


class CaseSeal(Section, frozen=True):
    remove: tuple[Relative, ...] = ()


class Case(Section, frozen=True):
    """A `[[case]]` table: what is added to the recipe when the condition `when` holds."""

    when: Annotated[When, Meta(min_length=1)]
    requires: tuple[Requirement, ...] = ()
    build_requires: tuple[Requirement, ...] = ()
    source: tuple[Source, ...] = ()
    patches: tuple[Text, ...] = ()
    build: CaseBuild = CaseBuild()
    seal: CaseSeal = CaseSeal()
    imports: CaseImport | None = msgspec.field(default=None, name="import")


class Check(Section, frozen=True):
    script: Text = ""
    file: Text = ""
    files: tuple[Text, ...] = ()
    requires: tuple[Requirement, ...] = ()
    outputs: tuple[Relative, ...] = ()
    model_gpu: Text = ""
    # The Python packages that its metadata asks for, and that it does without. Not in the id.
    ignore_requirements: tuple[Name, ...] = ()


class Seal(Section, frozen=True):
    remove: tuple[Relative, ...] = ()
    keep_links: tuple[Relative, ...] = ()
    keep_prefixes: tuple[Relative, ...] = ()
    host_libraries: tuple[Text, ...] = ()
    host_paths: tuple[Relative, ...] = ()
    # Lines to add to the end of files. Unlike a script, this lets an import share its layers.
    append: dict[Relative, Text] = {}


class Toolchain(Section, frozen=True):
    """The `[toolchain]` table: the compilers and variables that a package gives to other builds."""

    compilers: tuple[Relative, ...] = ()
    # The key of a project's [flags] that its compilers take. By default their names decide.
    language: Language | None = None
    # Its compilers start as many threads as `$JOBS` gives, so a build with them reserves that many.
    reads_jobs: bool = False
    # A build that sees it gets the crates of its source's Cargo.lock.
    reads_crates: bool = False
    runtime: tuple[Requirement, ...] = ()
    environment: Environment = {}


class Backend(Section, frozen=True):
    """The `[backend]` table: marks a package as the CPU, CUDA or ROCm variant of `variant_of`."""

    name: BackendName
    variant_of: Name = ""
    targets: tuple[Text, ...] = ()
    # The lowest major version of NVIDIA's driver on which it runs.
    driver: int = 0


class Gpu(Section, frozen=True):
    """The `[gpu]` table: which GPUs and drivers a library or a compiler supports."""

    # The AMD GPUs that it has code for. With none, it limits no variant.
    targets: tuple[AmdTarget, ...] = ()
    # It is compiled for this backend's GPUs in its option `targets`, which a project sets.
    backend: Literal["cuda", "rocm"] | None = None
    # The libraries in `requires` that it can work without, on GPUs that they have no code for.
    optional: tuple[Name, ...] = ()
    # Whether to remove the code for GPUs that are not among the project's targets.
    slim: bool = False
    driver: int = 0


class Scram(Section, frozen=True):
    """Extra content for the package's tool file for SCRAM, the build tool of CMS."""

    # The default is each library of a built package, and those of an import that are named like it.
    libs: tuple[Name, ...] | None = None
    # Directories besides `include`. They may hold wildcards.
    include: tuple[Relative, ...] = ()
    flags: dict[Variable, Text] = {}


class Run(Section, frozen=True):
    """The `[run]` table: variables and dependencies for run time only, which no build sees."""

    environment: Environment = {}
    # The variables that name the stack's own files, and so replace the user's value. The rest of
    # what this table and the top-level `environment` set are defaults.
    fixed: tuple[Variable, ...] = ()
    # The variables that name its kernel caches, which STORE_KERNEL_CACHE then moves.
    caches: tuple[Variable, ...] = ()
    # Dependencies that are present at run time and in its check, but that no build sees.
    requires: tuple[Requirement, ...] = ()
    scram: Scram = Scram()


class Recipe(Section, frozen=True):
    """One version of a recipe, with its template merged in."""

    name: Name
    version: Version
    description: str = ""
    homepage: str = ""
    # The repository by which advisories know its code, or `none` for code that has no advisories.
    upstream: str = ""
    license: str = ""
    not_run: str = ""
    group: Name = "external"
    platform: Name = ""
    # The Pythons that this version exists for. If empty, it suits any. It is not in the id.
    pythons: tuple[PythonSeries, ...] = ()
    family: Name = ""
    # The version of its family that it is meant to go with, if that is not its own.
    family_version: Version = ""
    bare: bool = False
    requires: tuple[Requirement, ...] = ()
    build_requires: tuple[Requirement, ...] = ()
    # The registries' packages that it takes the place of. It is not in the id.
    provides: dict[Registry, tuple[Provided, ...]] = {}
    # The imported packages whose build it chooses for the whole closure, whichever build the lock
    # files of other imports pin. It is not in the id.
    decides: tuple[Text, ...] = ()
    options: dict[Name, OptionValue] = {}
    source: tuple[Source, ...] = ()
    patches: tuple[Text, ...] = ()
    imports: Import | None = msgspec.field(default=None, name="import")
    build: Build = Build()
    links: dict[Relative, Relative | tuple[Relative, ...]] = {}
    seal: Seal = Seal()
    check: Check = Check()
    environment: Environment = {}
    toolchain: Toolchain = Toolchain()
    backend: Backend | None = None
    gpu: Gpu = Gpu()
    run: Run = Run()
    case: tuple[Case, ...] = ()

    @property
    def all_requires(self) -> tuple[str, ...]:
        """What it names as a dependency of any kind."""
        return (*self.requires, *self.run.requires, *self.build_requires, *self.check.requires)

    @property
    def link_targets(self) -> dict[str, tuple[str, ...]]:
        return {k: (v,) if isinstance(v, str) else v for k, v in self.links.items()}


def variable_name(name: str) -> str:
    """Return a package or option name as an environment variable: `py3-torch` as `PY3_TORCH`."""
    text = name.upper().replace("-", "_").replace(".", "_").replace("+", "X")
    return f"_{text}" if text[0].isdigit() else text
