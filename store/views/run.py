"""The environment in which `store run` starts a command."""

import os
from collections.abc import Mapping, Sequence

from derivations.errors import InputError
from derivations.recipe import variable_name
from store.objects.local import Store
from store.objects.path import StorePath
from store.views import environment
from store.views.prefix import run_view


def run_environment(
    store: Store, paths: Sequence[StorePath], inherited: Mapping[str, str]
) -> dict[str, str]:
    closure = store.closure(paths)
    require_one_of_each(closure)
    prefix = run_view(store, closure)
    variables = {"PATH": os.defpath, **inherited}
    for path in closure:
        variables[f"{variable_name(path.name)}_ROOT"] = path.location
        environment.apply(variables, path.manifest.derivation.environment, prefix)
    for name in ("PATH", "CMAKE_PREFIX_PATH"):
        environment.prepend(variables, name, [f"{prefix}/bin" if name == "PATH" else prefix])
    platform = closure[-1].platform
    if not platform.loader:
        # Imports are left out: their libssl or libtinfo would reach the host's ssh and bash.
        folders = (
            f"{path.location}/{folder}"
            for path in reversed(closure)
            if not path.manifest.derivation.packages
            for folder in platform.library_dirs
        )
        environment.prepend(variables, "LD_LIBRARY_PATH", filter(os.path.isdir, folders))
    return variables


def require_one_of_each(closure: Sequence[StorePath]) -> None:
    """One prefix can hold one platform, and one store path of each name."""
    named: dict[str, StorePath] = {}
    for path in closure:
        other = named.setdefault(path.name, path)
        if path.platform.name != closure[0].platform.name:
            other = closure[0]
        if other is not path:
            raise InputError(
                "version-mix",
                f"{other.path} and {path.path} cannot share one environment",
                "use them in separate commands",
            )
