"""Link dependencies into imported packages, such as conda's, that expect one prefix for all.

The trait `links_closure_in` marks such an import. A RUNPATH, an embedded prefix or a path beside
one of its programs may then mean any file of the closure.
"""

import os
import posixpath
import re

from derivations.file_tree import DIRECTORY_ENTRY, Entry, Tree
from store.base.disk import read_bytes, write_new
from store.base.elf import overwrite_search_path, read_elf
from store.base.untrusted_directories import make_directories
from store.objects.launch.python_search_path import PYTHON
from store.seal.output_being_sealed import Output, has_sandbox_prefix, is_listed
from store.views.environment_variables import hides_driver
from store.views.merge_and_collision_rules import OWN_PYTHON, link_target, link_text, route

_SCRIPT_SIZE = 1 << 18
_PYTHON_SITE = re.compile(rb"////\./(bin/python[\d.]*)(?![\w-])")
_START_PYTHON = b'#!/bin/sh\nexec "${0%/*}/../.store/python/bin/python3" "$@"\n'


def mend_search_paths(output: Output) -> None:
    """Point a RUNPATH entry that leads nowhere at `lib`, as some abi3 modules need.

    In one prefix the mistake is harmless, since the RPATH of the loading program counts too.
    """
    machine = output.platform.cpu.elf_machine
    for name in output.programs:
        if ".so" in name and (elf := read_elf(f"{output.directory}/{name}", machine)):
            directory = posixpath.dirname(name)
            places = {
                entry: posixpath.normpath(entry.replace("$ORIGIN", directory or ".", 1))
                for entry in elf.search
                if entry.startswith("$ORIGIN")
            }
            dead = [entry for entry, place in places.items() if not output.find(place)]
            if (
                dead
                and "lib" not in places.values()
                and not has_sandbox_prefix(os.fsencode(":".join(elf.search)))
            ):
                kept = [entry for entry in elf.search if entry not in dead]
                search = ":".join([*kept, f"$ORIGIN/{route(directory, 'lib')}"])
                overwrite_search_path(output.editable(name), search)


def link_python_in(output: Output) -> None:
    """If a file names the Python of its own prefix, put one there that sees the whole closure."""
    if not (held := output.find(PYTHON)) or not held[0]:
        return
    files = (name for name in output.files() if not name.endswith((".pyc", ".h", ".so")))
    scans = {f"{output.directory}/{name}": output.scan(name) for name in files}
    small = (file for file, scan in scans.items() if scan.sites and scan.size < _SCRIPT_SIZE)
    names = {found.decode() for file in small for found in _PYTHON_SITE.findall(read_bytes(file))}
    for name in sorted(names):
        if (target := output.find(name)) and target[0]:
            make_directories(output.directory, "bin")
            make_directories(output.directory, posixpath.dirname(OWN_PYTHON))
            write_new(f"{output.directory}/{OWN_PYTHON}", _START_PYTHON, 0o755)
            os.symlink(f"../{OWN_PYTHON}", f"{output.directory}/{name}")


def link_closure_in(output: Output, tree: Tree) -> None:
    """Add to a build's `output`, and its listing `tree`, links to its dependencies' files."""
    if not _looks_around(tree):
        return
    holders: dict[str, list[str]] = {}
    for package, path in output.closure.items():
        for name, entry in path.tree.items():
            if not _is_passed_on(name, entry):
                holders.setdefault(name, []).append(package)
    # Python finds its packages in another way, and must not see them twice.
    skipped = (
        "lib/python3*",
        "bin/python*",
        "etc/store",
        "share/store",
        *output.derivation.seal.remove,
    )
    directories = {""}
    for name, held_by in holders.items():
        parent, file = posixpath.dirname(name), f"{output.directory}/{name}"
        if parent not in directories or is_listed(name, skipped):
            continue
        is_directory = all(
            output.closure[package].tree[name] == DIRECTORY_ENTRY for package in held_by
        )
        if name in tree:
            if tree[name] == DIRECTORY_ENTRY:
                directories.add(name)
        elif is_directory and (
            len(held_by) > 1 or name in output.platform.library_dirs or not parent
        ):
            os.mkdir(file)
            tree[name] = DIRECTORY_ENTRY
            directories.add(name)
        elif parent and not hides_driver(name, output.platform.library_dirs):
            os.symlink(text := link_text(name, name, held_by[0]), file)
            tree[name] = Entry("link", text)


def _looks_around(tree: Tree) -> bool:
    """Whether a file in `tree` could look for others in its prefix, as a program may."""
    return any(
        entry.sites or (entry.is_file and (".so" in name or entry.kind == "exec"))
        for name, entry in tree.items()
    )


def _is_passed_on(name: str, entry: Entry) -> bool:
    return entry.kind == "link" and link_target(name, entry.value)[1] == name
