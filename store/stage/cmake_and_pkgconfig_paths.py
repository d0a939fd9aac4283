"""Where a build's CMake and pkg-config find the packages that were built from source.

Each is found in its own directory, so that what is built records a path that we can relocate.
Imported conda, Debian and PyPI packages expect one merged prefix, and are found in /usr.
"""

from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment
from store.objects.dependency_seen_by_build import StagedPackage, once_for_each_package
from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.generated_trees import TreePlan, file_node, nested
from store.stage.build_inputs import Inputs
from store.views.environment_variables import pkg_config_dirs
from store.views.shared_library_lookup import pkg_config_files

SANDBOX_GENERATED = "/store/generated"
# The kernel takes 128 kB in a variable. So only the nearest are named there, and the rest in files.
_NAMED = 32


def search_paths(inputs: Inputs) -> dict[str, Environment]:
    """Return each package's additions to the search paths of CMake and pkg-config."""
    built, added = _built(inputs), dict[str, Environment]()
    if len(built) > _NAMED:
        added[built[0].name] = {
            "PKG_CONFIG_PATH": (f"{SANDBOX_GENERATED}/pc",),
            "CMAKE_TOOLCHAIN_FILE": f"{SANDBOX_GENERATED}/prefixes.cmake",
        }
    for path in built[-_NAMED:]:
        root = sandbox_prefix(path.name)
        directories = tuple(
            f"{root}/{name}" for name in pkg_config_dirs(path.tree, inputs.platform)
        )
        added[path.name] = {"CMAKE_PREFIX_PATH": (root,), "PKG_CONFIG_PATH": directories}
    return added


def search_files(inputs: Inputs) -> TreePlan:
    """Plan the files that tell CMake and pkg-config of dependencies too many for a variable."""
    if len(built := _built(inputs)) <= _NAMED:
        return {}
    roots = "\n".join(sandbox_prefix(path.name) for path in reversed(built))
    cmake = f"list(APPEND CMAKE_PREFIX_PATH\n{roots})\nlist(REMOVE_DUPLICATES CMAKE_PREFIX_PATH)\n"
    files = {"prefixes.cmake": file_node(cmake.encode())}
    for path in built[:-_NAMED]:
        files |= _pkg_config_files(path, inputs.platform)
    return files


@once_for_each_package
def _pkg_config_files(package: StagedPackage, platform: Platform) -> TreePlan:
    return nested("pc", pkg_config_files([package], platform, lambda p: sandbox_prefix(p.name)))


def _built(inputs: Inputs) -> list[StagedPackage]:
    return [p for p in inputs.visible if p.files.count and not p.traits.imported]
