"""The environment variables of a build or a check in the sandbox."""

from derivations.recipes.recipe import Environment, variable_name
from store.base.disk import SOURCE_DATE_EPOCH
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.merge_environment_variables import apply
from store.stage import compile_cache
from store.stage.build_inputs import Build
from store.stage.cmake_and_pkgconfig_paths import search_paths
from store.stage.separate_tool_libraries import TOOLS_PREFIX

_FIXED = {
    "PATH": "/store/bin:/usr/bin",
    "HOME": "/build/home",
    "TMPDIR": "/tmp",
    "USER": "builder",
    "LOGNAME": "builder",
    "SHELL": "/bin/bash",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": str(SOURCE_DATE_EPOCH),
    "PYTHONHASHSEED": "0",
    # As for cp: which equal files are one on disk depends on where the dependencies lie.
    "TAR_OPTIONS": "--hard-dereference",
    # Else a second run of make would take what a failed rule left for a finished file.
    "GNUMAKEFLAGS": "--eval=.DELETE_ON_ERROR:",
}


def variables_of(build: Build, out: str, moved: set[StagedPackage]) -> dict[str, str]:
    """Return the environment variables of `build`, which installs into `out`.

    The tools in `moved` run from a prefix of their own, and not from /usr.
    """
    derivation, inputs, platform = build.derivation, build.inputs, build.inputs.platform
    variables = (
        _FIXED
        | compile_cache.VARIABLES
        | {
            "out": out,
            "version": derivation.version,
            "site_packages": platform.site_packages,
            "CMAKE_INSTALL_PREFIX": out,
        }
    )
    apply(variables, platform.environment, "/usr")
    search = search_paths(inputs)
    for package in inputs.visible:
        variables[f"{variable_name(package.name)}_ROOT"] = sandbox_prefix(package.name)
        tables = package.imported_environment, package.environment, package.toolchain.environment
        for table in filter(None, tables):
            apply(variables, table, "/usr")
        if package in moved:
            # What names its own place follows it. Its search paths are for the libraries in /usr.
            own: Environment = {
                name: text for name, text in package.environment.items() if isinstance(text, str)
            }
            apply(variables, own, TOOLS_PREFIX)
        if package.name in search:
            apply(variables, search[package.name])
    for name, value in derivation.options.items():
        variables[f"OPTION_{variable_name(name)}"] = value
    # A build can see the order of its variables, and no key covers the order of a table.
    return dict(sorted((variables | derivation.build_environment).items()))
