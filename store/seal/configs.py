"""Make pkg-config and CMake files name their prefixes relative to themselves."""

import os
import posixpath
import re
from collections.abc import Iterator

from store.base.disk import read_bytes
from store.objects.sites import find_sites, sandbox_prefix
from store.seal.output import Output, matches
from store.views.merge import route

_OWN_FOLDER = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
_MERGED_LIBRARY = re.compile(rb"(?<![\w/.}])/usr/(lib[\w./+-]*\.(?:so[\d.]*|a))(?![\w./+-])")

# CMake expands its variables there for the caller, or not at all.
_NOT_EXPANDED_HERE = re.compile(
    rb"^[ \t]*(?:(?P<begin>function|macro)|(?P<end>endfunction|endmacro))[ \t]*\("
    rb"|\[(?P<level>=*)\[.*?\](?P=level)\]",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
# For configure_file, which fills in the variables of whoever calls it.
_TEMPLATES = ("*.h.cmake", "*.hpp.cmake", "*.in.cmake", "*.pc.cmake", "*.sh.cmake")


def make_configs_relative(output: Output) -> None:
    for name in output.files():
        variable = _OWN_FOLDER.get(posixpath.splitext(name)[1])
        if variable and not matches(name, _TEMPLATES):
            old = read_bytes(f"{output.folder}/{name}")
            parts = _cmake_parts(old) if name.endswith(".cmake") else [(old, True)]
            new = b"".join(
                _relative(output, posixpath.dirname(name), variable * expanded, text)
                for text, expanded in parts
            )
            if new != old:
                output.rewrite(name, new)


def _cmake_parts(text: bytes) -> Iterator[tuple[bytes, bool]]:
    """The whole text in parts, each with whether CMake evaluates it as it reads this file."""
    depth = start = 0
    for found in _NOT_EXPANDED_HERE.finditer(text):
        yield text[start : found.start()], depth <= 0
        yield found[0], False
        depth += bool(found["begin"]) - bool(found["end"])
        start = found.end()
    yield text[start:], depth <= 0


def _relative(output: Output, folder: str, variable: str, text: bytes) -> bytes:
    """With no `variable`, prefixes stay sites."""
    own = output.derivation.name

    def relative(package: str, path: str = ".") -> bytes:
        if not variable:
            return os.fsencode(f"{sandbox_prefix(package or own)}/{path}")
        return os.fsencode(f"{variable}/{route(folder, path, package)}")

    def library(found: re.Match[bytes]) -> bytes:
        target = output.find(os.fsdecode(found[1]))
        return relative(*target) if target else found[0]

    for site in reversed(find_sites(text, own if output.imported else "") if variable else ()):
        if site.package == own or site.package in output.closure:
            new = relative("" if site.package == own else site.package)
            text = text[: site.offset] + new + text[site.offset + site.length :]
    return text if output.imported else _MERGED_LIBRARY.sub(library, text)
