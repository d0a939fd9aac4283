"""The files by which programs find a merged prefix's libraries without LD_LIBRARY_PATH.

That variable would reach the host's programs too. So the stack's programs search the view's `lib`,
and what a user builds gets a RUNPATH from the view's pkg-config and CMake files.
"""

import os
import posixpath
import re
from collections.abc import Callable, Container, Sequence

from derivations.package_traits import traits_of
from derivations.recipes.platforms import Platform
from store.base.disk import read_bytes
from store.objects.generated_trees import TreePlan, file_node, link_node
from store.objects.store_path import StorePath
from store.views.environment_variables import (
    PKG_CONFIG_DIR,
    built_from_source,
    pkg_config_dirs,
    shared_library_dirs,
)
from store.views.merge_and_collision_rules import P, View

_LIBS_LINE = re.compile(rb"^Libs:(?:.*\\\n)*.*", re.MULTILINE)
# A directory of the stack starts with a variable. One with stubs is only there to link against.
_LIBRARY_FLAG = re.compile(rb"""(?<=[\s:])-L(?!\S*/stubs\b)(["']?\$\{\S+)""")
_USR = re.compile(rb"""(?:(?<=[\s=,:"'])|(?<=-[IL]))/usr(?![\w.-])""")
_CMAKE_CONFIG = ("Config.cmake", "-config.cmake")
# CMake gives a program a RUNPATH as it builds it, but by default removes that as it installs it.
_KEEP_RUNPATH = b"""\
if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()
"""


def search_directories(
    closure: Sequence[StorePath], view: View, locate: Callable[[StorePath], str]
) -> TreePlan:
    """Plan the links in `lib`, CMake files and .pc files that a merged prefix adds to `view`.

    Only the packages that were built from source give a RUNPATH. `locate` says where each lies.
    """
    plan: TreePlan = {}
    libraries = [path for path in closure if _has_shared_library(path)]
    for path in libraries:
        plan |= _links_in_lib(path, view) | _cmake_configs(path, view)
    plan |= _pkg_config_files_made_for_usr(closure, view)
    files = pkg_config_files(
        built_from_source(closure),
        closure[-1].platform,
        lambda path: posixpath.join("../..", locate(path)),
        with_runpath=set(libraries),
    )
    return plan | {f"{PKG_CONFIG_DIR}/{name}": node for name, node in files.items()}


def _has_shared_library(path: StorePath) -> bool:
    return bool(shared_library_dirs(path)) and any(".so" in name for name in path.tree)


def _links_in_lib(path: StorePath, view: View) -> TreePlan:
    """Link what `path` has in `lib64` into `lib`, the one directory that every RUNPATH names."""
    plan: TreePlan = {}
    directories = shared_library_dirs(path)
    for name in path.tree:
        directory, base = posixpath.split(name)
        if directory in directories and name in view and f"lib/{base}" not in view:
            plan[f"lib/{base}"] = link_node(f"../{name}")
    return plan


def _cmake_configs(path: StorePath, view: View) -> TreePlan:
    """Return the files that `find_package` reads, changed so that an install keeps its RUNPATH."""
    return {
        name: file_node(_KEEP_RUNPATH + read_bytes(f"{path.location}/{name}"))
        for name, entry in path.tree.items()
        if name.endswith(_CMAKE_CONFIG) and name in view and entry.is_file and not entry.sites
    }


def _pkg_config_files_made_for_usr(closure: Sequence[StorePath], view: View) -> TreePlan:
    """Return the imported .pc files that name /usr, changed to name the merged prefix.

    In a build that is the same directory. Anywhere else /usr has the host's headers and libraries.
    """
    plan: TreePlan = {}
    for path in (p for p in closure if traits_of(p.manifest.derivation).needs_closure_loader):
        directories = pkg_config_dirs(path.tree, path.platform)
        for name in (name for name in path.tree if name.endswith(".pc") and name in view):
            file = f"{view[name].owner.location}/{view[name].source}"
            if posixpath.dirname(name) in directories and os.path.isfile(file):
                top = b"${pcfiledir}" + b"/.." * name.count("/")
                plan[name] = file_node(_USR.sub(top, read_bytes(file)))
    return plan


def pkg_config_files(
    paths: Sequence[P],
    platform: Platform,
    locate: Callable[[P], str],
    with_runpath: Container[P] = (),
) -> TreePlan:
    """Return the .pc files of `paths` for one directory. A later path wins.

    `locate` gives a path's location: absolute, or relative to that directory. The files of the
    paths in `with_runpath` also ask for a RUNPATH to each directory that they link against.
    """
    plan: TreePlan = {}
    for path in paths:
        directories = pkg_config_dirs(path.tree, platform)
        for name in (name for name in path.tree if name.endswith(".pc")):
            directory, base = posixpath.split(name)
            if directory in directories and os.path.isfile(file := f"{path.location}/{name}"):
                home = posixpath.join(locate(path), directory)
                # pkg-config does not follow a link to find ${pcfiledir}.
                text = posixpath.join("${pcfiledir}", home.replace(" ", "\\ "))
                data = _add_runpath(read_bytes(file)) if path in with_runpath else read_bytes(file)
                data = data.replace(b"${pcfiledir}", os.fsencode(text))
                plan[base] = (
                    link_node(f"{home}/{base}") if path.tree[name].sites else file_node(data)
                )
    return plan


def _add_runpath(text: bytes) -> bytes:
    return _LIBS_LINE.sub(lambda line: _LIBRARY_FLAG.sub(rb"-L\1 -Wl,-rpath,\1", line[0]), text)
