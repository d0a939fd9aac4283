"""Make pkg-config and CMake files name their prefixes relative to themselves."""

import os
import posixpath
import re

from store.base.disk import read_bytes
from store.objects.sites import find_sites
from store.seal.output import Output
from store.views.merge import route

_OWN_FOLDER = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
_MERGED_LIBRARY = re.compile(rb"(?<![\w/.}])/usr/(lib[\w./+-]*\.(?:so[\d.]*|a))(?![\w./+-])")


def make_configs_relative(output: Output) -> None:
    for name in output.files():
        if variable := _OWN_FOLDER.get(posixpath.splitext(name)[1]):
            old = read_bytes(f"{output.folder}/{name}")
            if (new := _relative(output, posixpath.dirname(name), variable, old)) != old:
                output.rewrite(name, new)


def _relative(output: Output, folder: str, variable: str, text: bytes) -> bytes:
    def way(package: str, path: str = ".") -> bytes:
        return os.fsencode(f"{variable}/{route(folder, path, package)}")

    def library(found: re.Match[bytes]) -> bytes:
        target = output.find(os.fsdecode(found[1]))
        return way(*target) if target else found[0]

    own = output.derivation.name
    for site in reversed(find_sites(text, own if output.imported else "")):
        if site.package == own or site.package in output.closure:
            new = way("" if site.package == own else site.package)
            text = text[: site.offset] + new + text[site.offset + site.length :]
    return text if output.imported else _MERGED_LIBRARY.sub(library, text)
