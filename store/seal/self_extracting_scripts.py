"""Warn of scripts that read data at a byte offset in themselves, if our edits move that data.

No tool can tell for certain what a script does, so this goes by the usual commands.
"""

import re
import zipfile

from derivations.file_tree import Tree
from store.base.disk import read_bytes, read_head
from store.base.units import first_few
from store.seal.output_being_sealed import Output

_OWN_NAME = re.compile(rb"\$\{?(?:0|BASH_SOURCE)")
_READS_AT_OFFSET = re.compile(
    rb"\b(?:(?:tail|head|cut)\b.*\s(?:-[bc]|--bytes)|dd\b.*\bskip=|od\b.*\s-j|xxd\b.*\s-s)"
)
# As Python, Perl and Ruby write it.
_OPENS_ITSELF = re.compile(
    rb"\bopen\b[^()\n]*\(?[^()\n]*(?:__file__|__FILE__|argv\[0\]|\$0)"
    rb"|\(__file__\)\.(?:open|read_)|\bseek\W+DATA"
)


def scripts_with_payloads(output: Output) -> dict[str, int]:
    """Return the size of each built script that may read data at a byte offset in itself."""
    sizes: dict[str, int] = {}
    if output.imported:
        return sizes
    for name in output.programs:
        if read_head(file := f"{output.directory}/{name}", 2) != b"#!":
            continue
        text = read_bytes(file)
        if b"\0" in text:
            # A zip file, such as a jar, is read from its end.
            reads_itself = not zipfile.is_zipfile(file)
        else:
            by_command = _OWN_NAME.search(text) and _READS_AT_OFFSET.search(text)
            reads_itself = bool(by_command or _OPENS_ITSELF.search(text))
        if reads_itself:
            sizes[name] = len(text)
    return sizes


def name_moved_payloads(output: Output, sizes: dict[str, int], tree: Tree) -> None:
    """Warn of self-extracting scripts whose data our edits have moved, or relocation will.

    `sizes` has their original sizes, and `tree` lists them as they are now.
    """
    moved = [
        name
        for name, size in sizes.items()
        if tree[name].size != size or (tree[name].sites and not tree[name].binary)
    ]
    if moved:
        output.warn(
            f"a new first line or a rewritten prefix moves the bytes of "
            f"{first_few(moved)}; a script that reads its own data at a byte offset must find it "
            "by a marker line, or in a file of its own"
        )
