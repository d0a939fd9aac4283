"""The environment variables for a merged prefix (view), in `store run` and in exports alike."""

import os
from collections.abc import Callable, Iterable, Sequence

from derivations.file_tree import Tree
from derivations.package_traits import traits_of
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import EDITABLE, ONE_PIN, WITH_NEEDS
from derivations.recipes.recipe import Environment, variable_name
from store.base.templates import render
from store.objects.merge_environment_variables import add, closure_variables, directory_variables
from store.objects.store_path import StorePath

# The host's GPU driver must match its kernel, so no view holds a library of these names.
DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")
# In a directory named pkgconfig, some builds of pkg-config would guess each file's prefix.
PKG_CONFIG_DIR = ".store/pc"
# Each makes every program of its kind load code from the directories that it names.
_CODE_PATHS = ("LD_LIBRARY_PATH", "PERL5LIB", "PYTHONHOME", "PYTHONPATH")
Locate = Callable[[StorePath], str]
# Tells the modelled GPU which variables name kernel caches, as it must share none with a real GPU.
CACHE_LIST = "STORE_KERNEL_CACHE_VARIABLES"


def view_variables(closure: Sequence[StorePath], prefix: str, locate: Locate) -> Environment:
    """Return the variables for the view of `closure` at `prefix`.

    `locate` gives the location of each store path, for its `NAME_ROOT`.
    """
    variables = root_variables(closure, locate)
    add(variables, closure_variables((path.manifest, prefix) for path in closure))
    own: Environment = {"PATH": (f"{prefix}/bin",), "CMAKE_PREFIX_PATH": (prefix,)}
    own["PKG_CONFIG_PATH"] = tuple(f"{prefix}/{name}" for name in _pkg_config_path(closure))
    add(variables, own)
    return variables


def root_variables(closure: Sequence[StorePath], locate: Locate) -> Environment:
    """Return each package's `NAME_ROOT`. A project's pins, which may be hundreds, get none."""
    named = (path for path in closure if not path.name.startswith((ONE_PIN, WITH_NEEDS, EDITABLE)))
    return {f"{variable_name(path.name)}_ROOT": locate(path) for path in named}


def _pkg_config_path(closure: Sequence[StorePath]) -> list[str]:
    """Return the directories of the merged prefix that pkg-config must be told of.

    The host's pkg-config is not shown what imports pulled in, such as OpenSSL. The stack's own sees
    all, as after its installer; by itself it would search only its own store path, or /usr.
    """
    built = built_from_source(closure)
    names = [PKG_CONFIG_DIR] if any(pkg_config_dirs(p.tree, p.platform) for p in built) else []
    if any(os.path.lexists(f"{path.location}/bin/pkg-config") for path in closure):
        names += [f"{name}/pkgconfig" for name in (*closure[-1].platform.library_dirs, "share")]
    return names


def launcher_only_variables(closure: Iterable[StorePath]) -> set[str]:
    """Return the variables of `closure` that its launchers set, and that no user's shell gets.

    The host's programs would see them there, and load the stack's code or data in place of their
    own. They are the search paths for code and, where each program has a launcher because of the
    platform's loader, the variables that make up for compiled-in directories.
    """
    names: set[str] = set()
    for path in closure:
        tables = path.manifest.run_environments
        names.update(name for table in tables for name in table if name in _CODE_PATHS)
        if path.platform.loader:
            names |= directory_variables(path.manifest)
    return names


def for_a_shell(variables: Environment, closure: Iterable[StorePath]) -> Environment:
    """Return those of the `variables` of `closure` that a user's shell may have."""
    hidden = launcher_only_variables(closure)
    return {name: value for name, value in variables.items() if name not in hidden}


def shared_library_dirs(path: StorePath) -> list[str]:
    """Return the library directories of `path` that a program from outside the stack may search.

    An import's libssl or libtinfo would reach the host's ssh and bash, and so would a newer libc.
    A stub of the driver would hide the real one.
    """
    if path.platform.loader or path.manifest.derivation.packages:
        return []
    return [
        directory
        for directory in path.platform.library_dirs
        if directory in path.tree
        if not any(f"{directory}/{name}" in path.tree for name in DRIVER_LIBRARIES)
    ]


def pkg_config_dirs(tree: Tree, platform: Platform) -> list[str]:
    """Return the directories of `tree` in which pkg-config looks."""
    directories = (f"{directory}/pkgconfig" for directory in (*platform.library_dirs, "share"))
    return [directory for directory in directories if directory in tree]


def built_from_source(closure: Iterable[StorePath]) -> list[StorePath]:
    """Return the packages of `closure` that were not imported from conda, Debian or PyPI."""
    return [path for path in closure if not traits_of(path.manifest.derivation).imported]


def cache_variables(closure: Iterable[StorePath]) -> list[str]:
    runs = filter(None, (path.manifest.derivation.run for path in closure))
    return sorted({name for run in runs for name in run.caches})


def driver_stubs(closure: Sequence[StorePath]) -> list[str]:
    """Return the GPU driver's libraries of which a package has a stub in a library directory."""
    # Not by their listings, which would take `store run` longer to read than all else.
    directories = [f"{p.location}/{d}" for p in closure for d in p.platform.library_dirs]
    return [n for n in DRIVER_LIBRARIES if any(os.path.lexists(f"{f}/{n}") for f in directories)]


def hides_driver(name: str, library_dirs: Sequence[str]) -> bool:
    directory, _, base = name.rpartition("/")
    return base in DRIVER_LIBRARIES and directory in library_dirs


def host_functions() -> str:
    """Return the definitions of the sh functions that `host_lines` call."""
    library = os.fsdecode(render("views", "find-host-library.sh"))
    return os.fsdecode(render("views", "host-dependent-variables.sh", library=library))


def host_lines(closure: Sequence[StorePath]) -> list[str]:
    """Return sh code that moves `closure`'s GPU kernel caches, and prefers the host's driver."""
    caches = [f"store_move_cache {name}" for name in cache_variables(closure)]
    return caches + [f"store_prefer_driver {name}" for name in driver_stubs(closure)]
