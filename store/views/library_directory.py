"""One directory for a whole closure's libraries or .pc files, so that search paths stay short."""

import os
import posixpath
from collections.abc import Callable, Sequence

from derivations.recipes.platforms import Platform
from store.base.disk import read_bytes
from store.objects.generated import TreePlan, file_node, link_node
from store.objects.path import StorePath
from store.views.merge import P, View
from store.views.variables import (
    PKG_CONFIG_DIR,
    built_from_source,
    pkg_config_dirs,
    shared_library_dirs,
)


def search_directories(
    closure: Sequence[StorePath], view: View, locate: Callable[[StorePath], str]
) -> TreePlan:
    """Plan the directories that a view puts on LD_LIBRARY_PATH and PKG_CONFIG_PATH.

    They hold only the files of packages that were built from source. `.lib` lies as deep as `lib`,
    so `$ORIGIN/..` means the same in both.
    """
    plan: TreePlan = {}
    for path in closure:
        if directories := shared_library_dirs(path):
            for name in path.tree:
                if posixpath.dirname(name) in directories and name in view:
                    plan[f".{name}"] = link_node(f"{'../' * name.count('/')}{name}")
    files = pkg_config_files(
        built_from_source(closure),
        closure[-1].platform,
        lambda path: posixpath.join("../..", locate(path)),
    )
    return plan | {f"{PKG_CONFIG_DIR}/{name}": node for name, node in files.items()}


def pkg_config_files(
    paths: Sequence[P], platform: Platform, locate: Callable[[P], str]
) -> TreePlan:
    """Return the .pc files of `paths` for one directory. A later path wins.

    `locate` gives a path's location: absolute, or relative to that directory.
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
                data = read_bytes(file).replace(b"${pcfiledir}", os.fsencode(text))
                plan[base] = (
                    link_node(f"{home}/{base}") if path.tree[name].sites else file_node(data)
                )
    return plan
