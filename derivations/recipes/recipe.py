"""The recipe format. docs/recipes.md is its manual.

The text below each field is for users: `store schema` and docs/reference/recipe.md show it.
"""

from functools import cache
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
    """One source of a recipe.

    A source has exactly one of the keys `path`, `url`, `git`, `debian` and `pypi`. If two sources
    have a file of the same name, the later source wins.
    """

    path: Text = ""
    """A directory, a file or an archive on the host. A relative path starts at the recipe's own
    directory.
    """
    url: Text = ""
    """The address of a file to download. A source with `url` also needs `sha256`."""
    mirrors: tuple[Text, ...] = ()
    """Further addresses that serve the same `url` or `git` source."""
    debian: Relative = ""
    """A file in Debian's archive, such as `pool/main/z/zlib/FILE`. A source with `debian` also
    needs `sha256`.
    """
    pypi: Relative = ""
    """A file on PyPI, written as `PROJECT/FILE`. A source with `pypi` also needs `sha256`."""
    index: Name = ""
    """The index that has the `pypi` file, if that is not your usual index. Give a name from
    `[indexes]` in the settings.
    """
    sha256: Sha256 = ""
    """The SHA-256 that the downloaded file must have."""
    git: Text = ""
    """The address of a git repository. A source with `git` also needs `commit`."""
    commit: Commit = ""
    """The git commit to take, together with its submodules."""
    content: Sha256 = ""
    """The content digest that a `path` source must have. If the source's files have another digest,
    `store` stops with an error.
    """
    into: Relative = ""
    """A subdirectory of the build's source directory, into which this source is put."""
    unpack: bool = True
    """If false, an archive stays one file and is not unpacked."""
    resolve_links: bool = False
    """If true, every symbolic link in a `path` source is replaced by a copy of its target.
    If false, only the links that lead out of the source are replaced.
    """
    exclude: tuple[Text, ...] = ()
    """Files to leave out of the source. Each item is a line in the syntax of `.gitignore`."""
    when: When = {}
    """The condition under which this source is used. The condition has the same form as `when` in a
    `[[case]]`.
    """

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


class Import(Section, frozen=True):
    """Makes the recipe an import, which installs ready-made packages of a registry.

    `store lock` chooses the versions of the imported packages.
    """

    registry: Registry
    """The registry from which the packages come."""
    packages: tuple[Text, ...]
    """The packages to install, in the registry's own syntax: match specs for conda, requirements
    for PyPI, and `NAME` or `NAME/SUITE` for Debian.
    """
    omit: tuple[Text, ...] = ()
    """Packages to leave out even if others ask for them. A package that only the omitted packages
    need is left out too.
    """
    prefer: tuple[Text, ...] = ()
    """Limits on packages that the import gets only as dependencies. A package listed here is not
    installed unless another package needs it. For Debian, write `NAME/SUITE`.
    """
    virtual: tuple[Virtual, ...] = ()
    """For conda only: virtual packages that the solver may assume of the host, besides those of the
    platform.
    """
    hashes: dict[Name, tuple[Sha256, ...]] = {}
    """For PyPI only: for each package, the SHA-256s that its file may have, as with pip's `--hash`.
    If you use `hashes`, every pin needs an entry.
    """
    channels: tuple[Name, ...] = ()
    """For conda only: the channels to read, by their names under `[channels]` in the settings. The
    first channel that has a package supplies it. conda-forge is read last if you do not list it.
    """


class Build(Section, frozen=True):
    """Says how the package is built.

    Give one of `script`, `file` and `system`. The keys `memory-per-job`, `disk`, `time-limit`,
    `silence-limit`, `jobserver` and `cpu-time` only guide the scheduling of builds, and are not
    part of the id.
    """

    script: Text = ""
    """A bash script that builds the package and installs it into `$out`. The script starts in the
    unpacked source.
    """
    file: Text = ""
    """A file beside the recipe that holds the build script."""
    system: Name = ""
    """The build system to use instead of a script, such as `cmake`, `autotools`, `meson`, `make`,
    `perl` or `python`.
    """
    args: tuple[Text, ...] = ()
    """Arguments for the tool that the build system runs, such as `cmake` or `configure`. Each item
    is one argument. `args` works only together with `system`.
    """
    directory: Relative = ""
    """The subdirectory of the source in which the build system runs. `directory` works only
    together with `system`.
    """
    before: Text = ""
    """Shell commands to run before the build system. `before` works only together with `system`."""
    after: Text = ""
    """Shell commands to run after the build system has installed the package. `after` works only
    together with `system`.
    """
    test: bool = False
    """If true, the build system also runs the package's own tests, and a failed test fails the
    build. `test` works only together with `system`.
    """
    test_args: tuple[Text, ...] = ()
    """Arguments for the command that runs the package's own tests. `test-args` works only together
    with `system`.
    """
    environment: dict[Variable, Text] = {}
    """Variables that are set during this build. Nothing is expanded in the values of these
    variables.
    """
    native: bool = False
    """If true, `-march=native` and similar compiler flags take effect. With `native = true`, the
    model of the building machine's processor is part of the id.
    """
    cpu_targets: bool = False
    """If true, the package's shared libraries are also built for each CPU target of the project."""
    memory_per_job: Size = ""
    """The memory that one job of this build needs. The build gets only as many jobs as fit into
    memory. Default: the memory that the last build used.
    """
    disk: Size = ""
    """The free disk space without which the build does not start. Default: the disk space that the
    last build used.
    """
    time_limit: Duration = ""
    """The build script or the check is stopped when it has run for this long."""
    silence_limit: Duration = ""
    """The build script or the check is stopped when it has printed nothing for this long."""
    jobserver: bool = True
    """If false, the build runs only its reserved share of jobs, and does not borrow free jobs
    through make's jobserver.
    """
    cpu_time: Duration = ""
    """An estimate of the processor time that the build takes. Until the package has been built
    once, `store` uses the estimate to order the builds and to show the time left.
    """


class CaseBuild(Section, frozen=True):
    """What a `[[case]]` adds to `[build]` when its condition is true."""

    args: tuple[Text, ...] = ()
    """Further arguments for the build system."""
    environment: dict[Variable, Text] = {}
    """Further variables for the build."""


class CaseImport(Section, frozen=True):
    """What a `[[case]]` adds to `[import]` when its condition is true."""

    packages: tuple[Text, ...]
    """Further packages to import."""


class CaseSeal(Section, frozen=True):
    """What a `[[case]]` adds to `[seal]` when its condition is true."""

    remove: tuple[Relative, ...] = ()
    """Further files to delete from the package."""


class Case(Section, frozen=True):
    """Additions to the recipe that apply only when a condition is true."""

    when: Annotated[When, Meta(min_length=1)]
    """The condition. Each key names an option, which must equal the value or, if the option is a
    list, contain it. The key `platform` takes a platform's name or a pattern such as `el8_*`. The
    key `processor` takes `x86_64` or `aarch64`.
    """
    requires: tuple[Requirement, ...] = ()
    """Further dependencies for build time and run time."""
    build_requires: tuple[Requirement, ...] = ()
    """Further dependencies for build time only."""
    source: tuple[Source, ...] = ()
    """Further sources."""
    patches: tuple[Text, ...] = ()
    """Further patches."""
    build: CaseBuild = CaseBuild()
    """Additions to `[build]`."""
    seal: CaseSeal = CaseSeal()
    """Additions to `[seal]`."""
    imports: CaseImport | None = msgspec.field(default=None, name="import")
    """Additions to `[import]`."""


class Check(Section, frozen=True):
    """Tests the sealed package. If the check fails, no store path is made."""

    script: Text = ""
    """A bash script that tests the package. The check's script runs in a sandbox of its own, with
    the package at `$out` and without the recipe's `build-requires`.
    """
    file: Text = ""
    """A file beside the recipe that holds the check's script, instead of `script`."""
    files: tuple[Text, ...] = ()
    """Files beside the recipe that are put into the check's working directory."""
    requires: tuple[Requirement, ...] = ()
    """Packages that the check needs, besides the package's own run-time dependencies."""
    outputs: tuple[Relative, ...] = ()
    """Patterns of files that the package must have. Each pattern must match at least one file."""
    model_gpu: Text = ""
    """An AMD GPU target, such as `gfx942`, on whose modelled GPU the check's script runs.
    """
    ignore_requirements: tuple[Name, ...] = ()
    """Python packages that may be missing from `requires` although the installed package's metadata
    asks for them. The key `ignore-requirements` is not part of the id.
    """


class Seal(Section, frozen=True):
    """Makes exceptions to sealing.

    The lists of paths take patterns, in which `*` also matches `/`. A directory in a list of paths
    stands for everything below it.
    """

    remove: tuple[Relative, ...] = ()
    """Files to delete from the package before it is sealed."""
    keep_links: tuple[Relative, ...] = ()
    """Symbolic links that stay as they were written, even if they lead nowhere."""
    keep_prefixes: tuple[Relative, ...] = ()
    """Files in which absolute prefixes are not rewritten."""
    host_libraries: tuple[Text, ...] = ()
    """Shared libraries that the package may load from the host, such as `libX11.so.*`. Any other
    library must be in the package's closure, or be one that the platform takes from the host.
    """
    host_paths: tuple[Relative, ...] = ()
    """For an import from Debian: paths below `/usr` that the imported programs may name although
    they would then read the host's files, such as `share/figlet`.
    """
    append: dict[Relative, Text] = {}
    """For each file that it names, text to add at the end of that file. For an import recipe,
    `append` is faster than a build script, which needs its own copy of every file.
    """


class Toolchain(Section, frozen=True):
    """The compilers and variables that this package gives to the builds that use it."""

    compilers: tuple[Relative, ...] = ()
    """The package's compilers, such as `bin/mycc`. Builds call these compilers through a wrapper,
    which uses the compile cache and reserves room for RUNPATHs.
    """
    language: Language | None = None
    """Which list of a project's `[flags]` these compilers get. By default the name of each compiler
    decides which list it gets.
    """
    reads_jobs: bool = False
    """Set `reads-jobs` if the compilers start as many threads as `$JOBS` says, so that a build
    which uses them reserves that many jobs.
    """
    reads_crates: bool = False
    """If true, a build that uses this package gets the Rust crates that its source's `Cargo.lock`
    lists.
    """
    runtime: tuple[Requirement, ...] = ()
    """Packages that are added to the `requires` of everything that these compilers build, such as
    their run-time libraries.
    """
    environment: Environment = {}
    """Variables that are set in each build that uses this package, such as `CC`."""


class Backend(Section, frozen=True):
    """Marks the package as the CPU, CUDA or ROCm variant of another package."""

    name: BackendName
    """The backend for which this variant is built."""
    variant_of: Name = ""
    """The package of which this is a variant. Default: the recipe's name without a final `-cpu`,
    `-cuda` or `-rocm`.
    """
    targets: tuple[Text, ...] = ()
    """The GPU targets that this variant has code for. Default: the recipe's option `targets`. If no
    GPU target is listed, the variant suits every GPU of its backend.
    """
    driver: int = 0
    """For a CUDA variant, the lowest major version of NVIDIA's driver that it runs on, such as 580.
    If a dependency needs a newer driver, the variant needs that newer driver too.
    """


class Gpu(Section, frozen=True):
    """Says which GPUs and drivers a library or a compiler supports."""

    targets: tuple[AmdTarget, ...] = ()
    """The AMD GPU targets that the library has code for. Planning refuses a variant that needs the
    library for another GPU target. The check finds the library's GPU targets in `$GPU_TARGETS`.
    """
    backend: Literal["cuda", "rocm"] | None = None
    """Set `backend` for a library that is compiled for the GPU targets in its option `targets`, so
    that a project's `[targets]` for this backend sets that option.
    """
    optional: tuple[Name, ...] = ()
    """Libraries in `requires` that the package can work without on GPUs for which they have no
    code. The build finds the GPU targets of each optional library in `$NAME_TARGETS`.
    """
    slim: bool = False
    """For an import recipe: if true, and the project has `[targets]`, the code for the GPU targets
    that the project does not list is removed.
    """
    driver: int = 0
    """The lowest major version of NVIDIA's driver that the package needs, such as 580. A CUDA
    variant that depends on the package needs at least the same driver.
    """


class Scram(Section, frozen=True):
    """Changes the package's tool file for SCRAM, the build tool of CMS, in an export or area."""

    libs: tuple[Name, ...] | None = None
    """The libraries that the tool file lists. Default: all libraries of a built package, and those
    of an import that are named like the recipe or like one of its `import.packages`.
    """
    include: tuple[Relative, ...] = ()
    """Directories of headers that the tool file lists besides `include`. The paths may contain
    wildcards.
    """
    flags: dict[Variable, Text] = {}
    """Further flags for the tool file, such as `CPPDEFINES`."""


class Run(Section, frozen=True):
    """Variables and dependencies that apply only when the package is run, and never in a build."""

    environment: Environment = {}
    """Variables that are set when the package is run, in the same form as those of the
    top-level `[environment]`.
    """
    fixed: tuple[Variable, ...] = ()
    """Variables for which the recipe's value replaces a value that the user has set. For variables
    that are not in `fixed`, the user's value wins. List in `fixed` the variables that name the
    stack's own files, such as `ROCM_PATH`.
    """
    caches: tuple[Variable, ...] = ()
    """Variables that name the package's kernel caches. If a user sets `STORE_KERNEL_CACHE=DIR`,
    each variable in `caches` is set to `DIR/VARIABLE`.
    """
    requires: tuple[Requirement, ...] = ()
    """Dependencies that are present at run time and in the check, but in no build. Changing
    `run.requires` compiles nothing again.
    """
    scram: Scram = Scram()
    """Changes to the package's tool file for SCRAM."""


class Recipe(Section, frozen=True):
    """One version of a recipe, with its template merged in."""

    name: Name
    """The package's name."""
    version: Version
    """The package's version, in quotes. If the recipe has `[versions]`, this is the default
    version, and it may be left out.
    """
    description: str = ""
    """One line that says what the package is, which `store list` shows. The description is not part
    of the id.
    """
    homepage: str = ""
    """The address of the package's web page. The address is not part of the id."""
    upstream: str = ""
    """The repository by which security advisories know the package's code, or `none` for code that
    has no advisories. The key `upstream` is not part of the id.
    """
    license: str = ""
    """The package's licence, best as an SPDX expression. SBOMs and scans use the licence, which is
    not part of the id.
    """
    not_run: str = ""
    """A note that says what has never been tried with this recipe. `store list` shows the note,
    which is not part of the id.
    """
    group: Name = "external"
    """The second part of the store path, after the platform."""
    platform: Name = ""
    """The platform that this version of the recipe is for. Default: any platform."""
    pythons: tuple[PythonSeries, ...] = ()
    """The versions of Python for which this version of the package exists. Default: any Python. The
    key `pythons` is not part of the id.
    """
    family: Name = ""
    """The family that the recipe belongs to. Recipes of one family must have the same version when
    they are used together.
    """
    family_version: Version = ""
    """The version of the family that this recipe goes with, if that differs from the recipe's own
    version.
    """
    bare: bool = False
    """If true, the build does not get the platform's package `shell`, which holds bash and the
    basic tools. Set `bare` only for the packages that `shell` itself needs.
    """
    requires: tuple[Requirement, ...] = ()
    """Dependencies for build time and run time."""
    build_requires: tuple[Requirement, ...] = ()
    """Dependencies for build time only, such as compilers."""
    provides: dict[Registry, tuple[Provided, ...]] = {}
    """For each registry, the packages in whose place this recipe can serve. The version of a
    provided package defaults to the recipe's version. The key `provides` is not part of the id.
    """
    decides: tuple[Text, ...] = ()
    """For an import recipe: the packages for which this import's pin is used in the whole closure,
    even if another import's lock file pins a different build. The key `decides` is not part of the
    id.
    """
    options: dict[Name, OptionValue] = {}
    """The recipe's options, each with its default value. Users change an option with `--set`, and
    the build script reads the option as `$OPTION_NAME`.
    """
    source: tuple[Source, ...] = ()
    """The sources from which the package is built."""
    patches: tuple[Text, ...] = ()
    """Patch files beside the recipe. The patches are applied in order, as by `patch -p1`, before
    the build script runs.
    """
    imports: Import | None = msgspec.field(default=None, name="import")
    """The packages to install from a registry."""
    build: Build = Build()
    """How the package is built."""
    links: dict[Relative, Relative | tuple[Relative, ...]] = {}
    """Symbolic links to add to the package. Each key is a link's path, and its value is the target.
    A key that ends in `/` is a directory, which gets one link for each file that matches the
    value's patterns.
    """
    seal: Seal = Seal()
    """Exceptions to sealing."""
    check: Check = Check()
    """The test of the finished package."""
    environment: Environment = {}
    """Variables that are set wherever the package is used: in builds, in `store run` and in
    exports. A text sets the variable, and a list is put in front of a search path. `$prefix` stands
    for the merged prefix, and nothing else is expanded.
    """
    toolchain: Toolchain = Toolchain()
    """The compilers and variables that the package gives to other builds."""
    backend: Backend | None = None
    """Marks the package as a variant for one backend (CPU, CUDA or ROCm)."""
    gpu: Gpu = Gpu()
    """The GPUs and drivers that the package supports."""
    run: Run = Run()
    """Variables and dependencies for run time only."""
    case: tuple[Case, ...] = ()
    """Additions that apply only under a condition."""

    @property
    def all_requires(self) -> tuple[str, ...]:
        """What it names as a dependency of any kind."""
        return (*self.requires, *self.run.requires, *self.build_requires, *self.check.requires)

    @property
    def link_targets(self) -> dict[str, tuple[str, ...]]:
        return {k: (v,) if isinstance(v, str) else v for k, v in self.links.items()}


@cache
def variable_name(name: str) -> str:
    """Return a package or option name as an environment variable: `py3-torch` as `PY3_TORCH`."""
    text = name.upper().replace("-", "_").replace(".", "_").replace("+", "X")
    return f"_{text}" if text[0].isdigit() else text
