"""Keep a program and its separate debugging data together."""

import os
import posixpath
import zlib
from collections.abc import Iterator

from derivations.file_tree import Tree
from store.base.disk import mapped, read_bytes, read_head
from store.base.elf_sections import sections
from store.base.units import first_few
from store.objects.embedded_prefixes import with_sites
from store.seal.output_being_sealed import Output

# What `objcopy --add-gnu-debuglink` writes: the debug file's name, padding, and its CRC-32.
_DEBUG_LINK = b".gnu_debuglink"
# For the file name and checksum in a link, the debug file that had them when the script ended.
DebugFiles = dict[tuple[str, bytes], str]


def find_debug_files(output: Output) -> DebugFiles:
    """Return the separate debug files that a build's ELF files name in .gnu_debuglink.

    Imported registry packages are not searched.
    """
    links = {link for _, _, link in _debug_links(output)} if not output.imported else set()
    if not links:
        return {}
    bases = {base for base, _ in links}
    candidates = (name for name in output.files() if posixpath.basename(name) in bases)
    found = {(posixpath.basename(name), _checksum(output, name)): name for name in candidates}
    return {link: name for link, name in found.items() if link in links}


def update_debug_links(output: Output, debug_files: DebugFiles) -> None:
    """Update the checksum in each .gnu_debuglink, after we changed its debug file's RUNPATH."""
    if not debug_files:
        return
    for name, offset, link in list(_debug_links(output)):
        if link in debug_files and (checksum := _checksum(output, debug_files[link])) != link[1]:
            with open(output.editable(name), "r+b") as file:
                os.pwrite(file.fileno(), checksum, offset)


def without_sites_in_debug_files(output: Output, debug_files: DebugFiles, tree: Tree) -> Tree:
    """Return the listing `tree`, changed so that relocation leaves separate debug files alone.

    gdb refuses a debug file whose checksum has changed.
    """
    if names := sorted(name for name in debug_files.values() if tree[name].sites):
        packages = sorted({site.package for name in names for site in tree[name].sites})
        output.warn(
            f"the sandbox's prefix of {', '.join(packages)} stays in "
            f"{first_few(names)}, as a debug link holds the checksum of such a file"
        )
    return tree | {name: with_sites(tree[name], ()) for name in names}


def _debug_links(output: Output) -> Iterator[tuple[str, int, tuple[str, bytes]]]:
    """Yield each file that has a debug link, the offset of the link's checksum, and the link."""
    for name in output.files():
        if read_head(file := f"{output.directory}/{name}", 4) != b"\x7fELF":
            continue
        with mapped(file) as data:
            for section in sections(data):
                if section.name == _DEBUG_LINK:
                    link = data[section.start : section.end]
                    yield name, section.end - 4, (os.fsdecode(link.split(b"\0")[0]), link[-4:])


def _checksum(output: Output, name: str) -> bytes:
    return zlib.crc32(read_bytes(f"{output.directory}/{name}")).to_bytes(4, "little")
