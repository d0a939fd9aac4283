"""Make the files of pkg-config, CMake, Python and Jupyter name no fixed prefix."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from store.base.disk import read_bytes
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.embedded_prefixes import find_sites, sandbox_prefix
from store.seal.output_being_sealed import Output, is_listed, matches
from store.seal.rewrite_usr_paths import resolve_merged_paths
from store.views.merge_and_collision_rules import route

_OWN_DIRECTORY = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
# Other files that give compiler flags to a package's users. They cannot name their own directory.
_WITH_FLAGS = ("bin/*[-_]config", "*.la", "lib*/*Conf*.sh")
_SYSCONFIG_DATA = "lib/python3*/_sysconfigdata_*.py"
_CANDIDATES = ("*/kernel.json", _SYSCONFIG_DATA, "*.pc", "*.cmake", *_WITH_FLAGS)

# CMake expands its variables there for the caller, or not at all.
_NOT_EXPANDED_HERE = re.compile(
    rb"^[ \t]*(?:(?P<begin>function|macro)|(?P<end>endfunction|endmacro))[ \t]*\("
    rb"|\[(?P<level>=*)\[.*?\](?P=level)\]",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
# For configure_file, which fills in the variables of whoever calls it.
_TEMPLATES = ("*.h.cmake", "*.hpp.cmake", "*.in.cmake", "*.pc.cmake", "*.sh.cmake")
_FILL_BASE_PREFIX = b"""
import sys as _sys
for _name, _value in build_time_vars.items():
    if isinstance(_value, str):
        build_time_vars[_name] = _value.replace("<base_prefix>", _sys.base_prefix)
"""


def make_configs_relative(output: Output, visible: Sequence[StagedPackage]) -> None:
    """Rewrite the output's configuration files. `visible` are the packages that its build saw."""
    for name in output.files():
        if not matches(name, _CANDIDATES):
            continue
        if name.endswith("/kernel.json"):
            _name_programs_plainly(output, name)
        if matches(name, [_SYSCONFIG_DATA]):
            _follow_base_prefix(output, name)
        variable = _OWN_DIRECTORY.get(posixpath.splitext(name)[1], "")
        if matches(name, _TEMPLATES) or not (variable or matches(name, _WITH_FLAGS)):
            continue
        if b"\0" not in (old := read_bytes(f"{output.directory}/{name}")):
            parts = _cmake_parts(old) if name.endswith(".cmake") else [(old, True)]
            new = b"".join(
                _relative(output, visible, name, variable if expanded else "", text)
                for text, expanded in parts
            )
            if new != old:
                output.rewrite(name, new)


def _name_programs_plainly(output: Output, name: str) -> None:
    """Replace absolute programs in a Jupyter kernel.json by their names, for PATH to find."""

    def plain(found: re.Match[bytes]) -> bytes:
        return b'"%s"' % found[2] if output.locate(os.fsdecode(found[1])) else found[0]

    old = read_bytes(f"{output.directory}/{name}")
    if (new := re.sub(rb'"(/[^"]*/bin/([^"/]+))"', plain, old)) != old:
        output.rewrite(name, new)


def _follow_base_prefix(output: Output, name: str) -> None:
    """Rewrite Python's _sysconfigdata, so that its paths follow `sys.base_prefix`."""
    text, own = read_bytes(f"{output.directory}/{name}"), output.derivation.name
    if sites := [site for site in find_sites(text, output.imported_as) if site.package == own]:
        for site in reversed(sites):
            text = text[: site.offset] + b"<base_prefix>" + text[site.offset + site.length :]
        output.rewrite(name, text + _FILL_BASE_PREFIX)
        directory, base = posixpath.split(f"{output.directory}/{name}")
        for stale in glob.glob(f"__pycache__/{glob.escape(base[:-3])}.*.pyc", root_dir=directory):
            os.unlink(f"{directory}/{stale}")


def _cmake_parts(text: bytes) -> Iterator[tuple[bytes, bool]]:
    """Split a CMake file into parts, each with whether CMake expands variables there at once."""
    depth = start = 0
    for found in _NOT_EXPANDED_HERE.finditer(text):
        yield text[start : found.start()], depth <= 0
        yield found[0], False
        depth += bool(found["begin"]) - bool(found["end"])
        start = found.end()
    yield text[start:], depth <= 0


def _relative(
    output: Output, visible: Sequence[StagedPackage], name: str, variable: str, text: bytes
) -> bytes:
    """Rewrite the absolute prefixes in `text`, part of the file `name`, as paths from `variable`.

    That variable holds the file's own directory. If there is none, the paths stay absolute, and are
    rewritten whenever the package moves.
    """
    own = output.derivation.name

    def spell(package: str, path: str = ".") -> str:
        if not variable:
            return f"{sandbox_prefix(package or own)}/{path}"
        return f"{variable}/{route(posixpath.dirname(name), path, package)}"

    if variable:
        for site in reversed(find_sites(text, output.imported_as)):
            if site.package == own or site.package in output.closure:
                new = os.fsencode(spell("" if site.package == own else site.package))
                text = text[: site.offset] + new + text[site.offset + site.length :]
    if output.imported or is_listed(name, output.derivation.seal.keep_prefixes):
        return text
    return resolve_merged_paths(output, visible, name, text, spell)
