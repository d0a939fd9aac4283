"""Give a package's files a new place, with links that fit the packages which it now runs with."""

import os
import posixpath
from collections.abc import Iterator

from derivations.derivation import Derivation
from derivations.file_tree import Entry, Tree
from derivations.graph_walk import nearest_first
from derivations.package_traits import traits_of
from store.base.elf import read_elf
from store.objects.store_path import StorePath
from store.replace.compare_old_and_new_files import Packages, file_at, is_same, refusal
from store.views.merge_and_collision_rules import leads_to_dependency, link_target, link_text


def relinked_tree(
    derivation: Derivation, original: StorePath, before: Packages, now: Packages
) -> Tree:
    """Return the listing of `original`, with its links into `before` made again for `now`.

    Each link keeps its name. Raises StoreError if a link or a site would lead nowhere.
    """
    changed = {name for name, path in before.items() if not is_same(path, now)}
    tree, problems = dict(original.tree), []
    for name, entry in original.tree.items():
        for package in sorted({site.package for site in entry.sites} - {original.name, *now}):
            problems.append(f"{name} names the directory of {package}, which would be gone")
        if not leads_to_dependency(entry):
            continue
        package, target = link_target(name, entry.value)
        if package not in changed or not _has(before[package], target):
            continue
        old, new = before[package], now.get(package)
        if not _has(new, target) and name == target and traits_of(derivation).links_closure_in:
            # It only stood for a file of the closure. The caller links the new files in.
            del tree[name]
        elif new and (found := _successor(old, new, target)):
            if found != target:
                tree[name] = Entry("link", link_text(name, found, package))
            for beside, link in _new_needs(name, _needed(old, target), new, found, now):
                tree.setdefault(beside, link)
        else:
            problems.append(f"{name} leads to {target} of {package}, which would be gone")
    if problems:
        raise refusal(derivation, problems)
    return tree


def _has(path: StorePath | None, name: str) -> bool:
    return path is not None and os.path.exists(f"{path.location}/{name}")


def _successor(old: StorePath, new: StorePath, target: str) -> str:
    """Return the name in `new` of the file `target` of `old`, or "" if it has none.

    For libfoo.so.1.3 that may be libfoo.so.1, which led to it.
    """
    if _has(new, target):
        return target
    if not (file := file_at(old, target)):
        return ""
    links = (name for name, entry in old.tree.items() if entry.kind == "link" and _has(new, name))
    return max((name for name in links if file_at(old, name) == file), key=len, default="")


def _needed(path: StorePath, name: str) -> tuple[str, ...]:
    file = file_at(path, name) if ".so" in name else None
    elf = file and read_elf(file.location, path.platform.cpu.elf_machine)
    return elf.needed if elf else ()


def _new_needs(
    link: str, known: tuple[str, ...], new: StorePath, target: str, now: Packages
) -> Iterator[tuple[str, Entry]]:
    """Yield a link beside `link` for each library that `target` needs, other than those `known`.

    A library that is loaded through a link seeks its own needs beside that link.
    """

    def needs(library: tuple[StorePath, str]) -> Iterator[tuple[StorePath, str]]:
        for soname in (soname for soname in _needed(*library) if soname not in known):
            names = [f"{directory}/{soname}" for directory in new.platform.library_dirs]
            holders = [(path, n) for path in now.values() for n in names if n in path.tree]
            yield from holders[:1]

    for path, name in nearest_first([(new, target)], needs)[1:]:
        beside = posixpath.join(posixpath.dirname(link), posixpath.basename(name))
        yield beside, Entry("link", link_text(beside, name, path.name))
