"""The environment of a build or a check."""

from derivations.derivation import Derivation
from derivations.recipes.recipe import Environment, variable_name
from store.base.disk import SOURCE_DATE_EPOCH
from store.objects.environment import apply
from store.objects.path import StorePath
from store.objects.sites import sandbox_prefix
from store.stage import compile_cache
from store.stage.inputs import Inputs
from store.stage.search_paths import search_paths
from store.stage.tool_isolation import TOOLS_PREFIX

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
}


def variables_of(
    derivation: Derivation, inputs: Inputs, out: str, moved: set[StorePath]
) -> dict[str, str]:
    platform = derivation.platform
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
    search = search_paths(inputs.visible)
    for path in inputs.visible:
        root, theirs = sandbox_prefix(path.name), path.manifest.derivation
        variables[f"{variable_name(path.name)}_ROOT"] = root
        apply(variables, path.manifest.environment, "/usr")
        apply(variables, theirs.environment, "/usr")
        apply(variables, theirs.toolchain.environment, "/usr")
        if path in moved:
            # What names its own place follows it. Its search paths are for the libraries in /usr.
            own: Environment = {
                name: text for name, text in theirs.environment.items() if isinstance(text, str)
            }
            apply(variables, own, TOOLS_PREFIX)
        apply(variables, search.get(path.name, {}))
    for name, value in derivation.options.items():
        variables[f"OPTION_{variable_name(name)}"] = value
    return variables | derivation.build_environment
