"""Run the steps of sealing, which makes a build's output relocatable and reproducible.

A change of the results needs a new number in `platforms.RULES`.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from derivations.file_tree import Tree
from derivations.package_traits import traits_of
from store.base import disk
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.embedded_prefixes import with_sites
from store.objects.hash_new_files import read_finished
from store.objects.manifest import GENERATED
from store.seal.bytecode import Compiler, normalise_bytecode
from store.seal.debugging_data import (
    find_debug_files,
    update_debug_links,
    without_sites_in_debug_files,
)
from store.seal.leftover_build_paths import check_leftovers
from store.seal.links_to_dependencies import link_closure_in, link_python_in, mend_search_paths
from store.seal.needed_libraries_and_runpaths import connect_libraries
from store.seal.output_being_sealed import Output, is_listed
from store.seal.relocatable_configs import make_configs_relative
from store.seal.self_extracting_scripts import name_moved_payloads, scripts_with_payloads
from store.seal.shebang_lines import fix_interpreter_lines
from store.seal.static_libraries import normalise_archives
from store.seal.symlinks import add_declared_links, make_links_relative

# Every package with a manual would bring its own.
_ALWAYS_REMOVED = ("share/info/dir",)


def seal(
    output: Output, visible: Sequence[StagedPackage], compile_files: Compiler | None, deps: str
) -> Tree:
    """Make a build's output relocatable and reproducible, in place, and return its listing.

    The directory `deps` has a link to each package of the output's closure, by its name.
    """
    links_closure_in = traits_of(output.derivation).links_closure_in
    _tidy(output)
    _append(output)
    payloads, debug_files = scripts_with_payloads(output), find_debug_files(output)
    with _dependency_links(output, deps):
        add_declared_links(output)
        make_links_relative(output)
        fix_interpreter_lines(output)
        if links_closure_in:
            mend_search_paths(output)
        connect_libraries(output, visible, debug_files.values())
        make_configs_relative(output, visible)
        if links_closure_in:
            link_python_in(output)
    update_debug_links(output, debug_files)
    normalise_archives(output)
    normalise_bytecode(output, compile_files)
    tree = read_finished(output.directory, output.imported_as, output.scanned)
    links = [name for name, entry in tree.items() if entry.kind == "link"]
    _name_unmatched(output, "keep-links", output.derivation.seal.keep_links, links)
    _name_unmatched(output, "keep-prefixes", output.derivation.seal.keep_prefixes, tree)
    if links_closure_in:
        link_closure_in(output, tree)
    if not output.imported:
        tree = check_leftovers(output, tree)
    tree = _without_dead_sites(output, without_sites_in_debug_files(output, debug_files, tree))
    name_moved_payloads(output, payloads, tree)
    return tree


def _name_unmatched(
    output: Output, key: str, patterns: Sequence[str], names: Collection[str]
) -> None:
    """Warn of each `[seal]` pattern that matches no name. It may come from a template."""
    for pattern in patterns:
        if not any(is_listed(name, [pattern]) for name in names):
            output.warn(f"[seal] {key}: {pattern} matches nothing")


def _tidy(output: Output) -> None:
    if os.path.lexists(f"{output.directory}/{GENERATED}"):
        raise output.error(
            "reserved-name", f"$out/{GENERATED} is kept for generated files", "do not install it"
        )
    removed = (*_ALWAYS_REMOVED, *output.derivation.seal.remove)
    names = sorted(chain(*output.names()))
    _name_unmatched(output, "remove", output.derivation.seal.remove, names)
    for name in names:
        # This holds too for all that lay in a removed directory.
        if is_listed(name, removed):
            disk.remove_tree(f"{output.directory}/{name}")
    left = output.names()
    if left.special:
        problem = f"{left.special[0]} is neither a file, a directory nor a link"
        raise output.error("special-file", problem, "do not install it")
    for file in (f"{output.directory}/{name}" for name in left.files):
        if not (mode := os.stat(file).st_mode) & stat.S_IRUSR:
            os.chmod(file, mode | stat.S_IRUSR)


def _append(output: Output) -> None:
    top = os.path.realpath(output.directory)
    for name, text in output.derivation.seal.append.items():
        if os.path.realpath(path := f"{top}/{name}") != path or not os.path.isfile(path):
            problem = f"[seal] append names {name}, which is no file of the package"
            raise output.error("missing-output", problem, "name a file, and not a link to it")
        with open(output.editable(name), "r+b") as file:
            start = b"" if file.read()[-1:] in (b"", b"\n") else b"\n"
            file.write(start + text.removesuffix("\n").encode() + b"\n")


@contextlib.contextmanager
def _dependency_links(output: Output, deps: str) -> Iterator[None]:
    """Create `.store/deps` for the block, so that links through it resolve on the host."""
    os.mkdir(f"{output.directory}/{GENERATED}")
    os.symlink(os.path.abspath(deps), f"{output.directory}/{GENERATED}/deps")
    yield
    disk.remove_tree(f"{output.directory}/{GENERATED}")


def _without_dead_sites(output: Output, tree: Tree) -> Tree:
    """Return `tree`, changed so that the prefixes of build-only packages are not relocated.

    Raises StoreError if a text file has one.
    """
    alive = {output.derivation.name, *output.closure}
    for name, entry in tree.items():
        if not entry.sites:
            continue
        sites = tuple(site for site in entry.sites if site.package in alive)
        if is_listed(name, output.derivation.seal.keep_prefixes):
            sites = ()
        elif sites != entry.sites:
            dead = ", ".join(sorted({site.package for site in entry.sites} - alive))
            problem = f"{name} holds the prefix of {dead}, which is there only at build time"
            if not entry.binary:
                raise output.error(
                    "leftover-prefix",
                    problem,
                    f"add {dead} to requires, or list the file under [seal] keep-prefixes",
                )
            # In a binary it is most often a header's name, in debugging data or an assertion.
            output.warn(problem)
        tree[name] = with_sites(entry, sites)
    return tree
