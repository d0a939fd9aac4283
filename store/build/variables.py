"""The environment of a build or a check."""

from derivations.derivation import Derivation
from derivations.recipe import variable_name
from store.base.disk import EPOCH
from store.build import compile_cache
from store.build.inputs import Inputs
from store.objects.environment import apply, prepend
from store.objects.sites import sandbox_prefix
from store.views.variables import pkg_config_dirs

_FIXED = {
    "PATH": "/store/bin:/usr/bin",
    "HOME": "/build/home",
    "TMPDIR": "/tmp",
    "USER": "builder",
    "LOGNAME": "builder",
    "SHELL": "/bin/bash",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": str(EPOCH),
    "PYTHONHASHSEED": "0",
    # As for cp: which equal files are one on disk depends on where the dependencies lie.
    "TAR_OPTIONS": "--hard-dereference",
}


def variables_of(derivation: Derivation, inputs: Inputs, out: str) -> dict[str, str]:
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
    for path in inputs.visible:
        root, theirs = sandbox_prefix(path.name), path.manifest.derivation
        variables[f"{variable_name(path.name)}_ROOT"] = root
        apply(variables, theirs.environment, "/usr")
        apply(variables, theirs.toolchain.environment, "/usr")
        # Found under its own root, a package's folders become sites in what is built from them.
        # Imports were made for one merged prefix, and are found there.
        if path.manifest.files and not theirs.packages:
            prepend(variables, "CMAKE_PREFIX_PATH", [root])
            prepend(variables, "PKG_CONFIG_PATH", (f"{root}/{d}" for d in pkg_config_dirs(path)))
    for name, value in derivation.options.items():
        variables[f"OPTION_{variable_name(name)}"] = value
    return variables | derivation.build_environment
