"""Choose which packages of its run-time closure a store path gets direct links to.

Were it all of them, each path of a deep stack would cost as much as the whole stack.
"""

import os
import re
from collections.abc import Iterator, Sequence

from derivations.derivation import Derivation
from derivations.file_tree import Tree
from store.base.disk import mapped
from store.objects.launch.elf_stub import is_stub
from store.objects.launch.python_search_path import PYTHON
from store.objects.launch.shebang_line import interpreter_of
from store.objects.old_formats.read_old_store_paths import has_profile
from store.objects.store_path import StorePath
from store.views.merge_and_collision_rules import leads_to_dependency

_THROUGH_LINK = re.compile(rb"\.store/deps/([A-Za-z0-9][A-Za-z0-9_.+-]*)")


def linked_paths(
    derivation: Derivation, tree: Tree, directory: str, closure: Sequence[StorePath]
) -> list[StorePath]:
    """Return the packages of `closure` that a new store path needs direct links to.

    They are those that it requires, that its files (`tree`, in `directory`) name, or that start its
    programs. Imported registry packages expect one prefix, and get all of `closure`. So does a path
    with a link into a dependency, as files reached through that link search from here.
    """
    names = {used.name for used in derivation.dependencies if used.kind == "run"}
    passes_on = any(map(leads_to_dependency, tree.values()))
    if derivation.packages or passes_on or len(names) == len(closure):
        return list(closure)
    names.update(_named(tree, directory))
    programs = [f"{directory}/{name}" for name, entry in tree.items() if entry.kind == "exec"]
    wanted = {PYTHON, *derivation.platform.python_dirs, *map(interpreter_of, programs)}
    seeks_libraries = bool(derivation.platform.loader) or any(map(is_stub, programs))

    def is_needed_to_start(path: StorePath) -> bool:
        return (
            bool(path.manifest.derivation.packages)
            or any(path.manifest.run_environments)
            or not path.tree.keys().isdisjoint(wanted)
            or (seeks_libraries and any(".so" in name for name in path.tree))
        )

    return [
        path
        for path in closure
        if path.name in names or not has_profile(path) or (programs and is_needed_to_start(path))
    ]


def _named(tree: Tree, directory: str) -> Iterator[str]:
    for name, entry in tree.items():
        yield from (site.package for site in entry.sites)
        if entry.is_file and entry.size:
            with mapped(f"{directory}/{name}") as content:
                yield from map(os.fsdecode, _THROUGH_LINK.findall(content))
