"""Find paths of the sandbox that stay in a built file and cannot be rewritten later."""

import mmap
import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from derivations.file_tree import Entry, Tree
from store.base.disk import mapped
from store.base.elf_sections import Section, sections
from store.base.units import first_few
from store.objects.embedded_prefixes import (
    PREFIX_LENGTH,
    Content,
    padded_prefix,
    sandbox_prefix,
    with_sites,
)
from store.seal.decompress_for_path_search import Hiding, hidden_texts, section_text
from store.seal.output_being_sealed import Output, is_listed

# No program opens a path that it read there.
_FOR_PEOPLE = ("share/man", "share/info", "share/doc", "man")
_REST_OF_PATH = rb"(?:/[^\0- \"':;)]*)?"
_PREFIX = re.compile(rb"/store/pkg/([\w.+-]+)/__+(%s)" % _REST_OF_PATH)
# The last is how an import's files spell the merged prefix while a build sees them.
_STARTS = (b"/build/", b"/store/", padded_prefix(40)[:-1])
_ONLY_IN_BUILDS = re.compile(
    rb"/(?:build/(?:src|home)|store/(?:bin|tools|job|generated)|usr/{32,}\.)%s(?![\w.-])"
    % _REST_OF_PATH
)
# Assertions and debugging data name these, and nothing opens them.
_SOURCE = re.compile(rb".*\.(?:c|cc|cpp|cxx|c\+\+|cuh?|hip|h|hh|hpp|inc|[fF](?:9\d)?|rs|go|S)")
# The bytes of a vector register, by which optimised code copies a text.
_PIECE = 16
# x86's `movabs`, which loads the next eight bytes into a register.
_MOVABS = re.compile(rb"[HI][\xb8-\xbf]")
_IN_BUILD = "a path such as /build or /store/bin, which is there only at build time, stays in {}"
_WITHOUT_DWO = (
    "the debugging data of {} lies in .dwo files of the build directory; install them or a .dwp "
    "file beside it, or compile without -gsplit-dwarf"
)


def check_leftovers(output: Output, tree: Tree) -> Tree:
    """Check a build's files for sandbox paths that cannot be relocated, as in compressed data.

    Raises StoreError where a program would get a package's sandbox prefix, and warns of the rest.
    Returns the listing `tree`, changed so that relocation leaves compressed data alone.
    """
    packages = [output.derivation.name, *output.closure]
    # The files that each warning is about. Their names take the place of its `{}`.
    warnings: dict[str, list[str]] = {}
    for name, entry in tree.items():
        if not entry.size or entry.kind not in ("file", "exec"):
            continue
        with mapped(file := f"{output.directory}/{name}") as data:
            parts = sections(data)
            hidden, notes = _hidden_paths(hidden_texts(file, data, parts), packages)
            tree[name] = _without_packed_sites(entry, parts, Hiding.ARCHIVE in hidden)
            if is_listed(name, output.derivation.seal.keep_prefixes):
                continue
            if problem := _problem(hidden, data, entry, packages):
                if not is_listed(name, _FOR_PEOPLE):
                    raise output.error("leftover-prefix", f"{name} {problem}", _hint(hidden))
                output.warn(f"{name} {problem}")
            if _names_the_build(data, [part for part in parts if not part.loaded]):
                notes.add(_IN_BUILD)
            if _lacks_dwo_files(name, data, parts, tree):
                notes.add(_WITHOUT_DWO)
        for note in sorted(notes):
            warnings.setdefault(note, []).append(name)
    for note, names in warnings.items():
        output.warn(note.format(first_few(sorted(names))))
    return tree


def _hidden_paths(
    texts: Iterator[tuple[Hiding, bytes]], packages: list[str]
) -> tuple[dict[Hiding, str], set[str]]:
    """Search the decompressed `texts` of a file for the sandbox prefixes of `packages`.

    Returns a package whose prefix a program may open, for each kind of text, and warnings for the
    harmless rest.
    """
    opened: dict[Hiding, str] = {}
    notes = set()
    for hiding, text in texts:
        for found in _PREFIX.finditer(text):
            package, path = os.fsdecode(found[1]), found[2]
            is_header = path.startswith(b"/include/") or _SOURCE.fullmatch(path)
            harmless = hiding is Hiding.DEBUGGING or (hiding is Hiding.LTO and is_header)
            if package in packages and not harmless:
                opened.setdefault(hiding, package)
            else:
                notes.add(f"the sandbox's prefix of {package} stays in {{}}, in {hiding.value}")
        if hiding is not Hiding.DEBUGGING and _names_the_build(text):
            notes.add(_IN_BUILD)
    return opened, notes


def _without_packed_sites(entry: Entry, parts: Sequence[Section], is_archive: bool) -> Entry:
    """Return a file's `entry`, changed so that prefixes in compressed data are not relocated.

    A compressor may store them as they were, but a change would fail its checksum.
    """
    if not entry.sites:
        return entry
    packed = [range(part.start, part.end) for part in parts if part.packed_at]
    if is_archive:
        packed = [range(entry.size)]
    sites = tuple(site for site in entry.sites if not any(site.offset in span for span in packed))
    return with_sites(entry, sites)


def _problem(hidden: dict[Hiding, str], data: mmap.mmap, entry: Entry, packages: list[str]) -> str:
    """Say which prefix of `packages` the file holds in a form that can't be rewritten, if any."""
    if package := hidden.get(Hiding.ARCHIVE):
        return f"is an archive with the prefix of {package}, which can't be rewritten"
    if package := hidden.get(Hiding.LTO):
        return f"holds the prefix of {package} in {Hiding.LTO.value}, which can't be rewritten"
    whole = {site.offset for site in entry.sites}
    for at in _offsets(data, b"/store/p"):
        found = re.match(rb"/store/pkg/([\w.+-]+)/_", data[at : at + PREFIX_LENGTH])
        if found and at not in whole and (package := os.fsdecode(found[1])) in packages:
            return f"holds the prefix of {package} cut short, as by a string of fixed length"
        if _is_operand(data, at) and any(_is_operand(data, n) for n in _offsets(data, b"_" * 8)):
            return "holds a prefix in pieces, as a compiler writes the text of a local array"
    for encoding in ("utf-16-le", "utf-32-le"):
        if data.find(sandbox_prefix(packages[0])[:32].encode(encoding), 0) >= 0:
            return f"holds the prefix of {packages[0]} in wide characters"
    return ""


def _is_operand(data: mmap.mmap, at: int) -> bool:
    return bool(_MOVABS.fullmatch(data[at - 2 : at]))


def _hint(hidden: dict[Hiding, str]) -> str:
    cure = (
        "have the program find the path at run time, or reach it by a pointer to a string "
        f"with room for {PREFIX_LENGTH} bytes"
    )
    if Hiding.LTO in hidden:
        cure = "compile the source that holds the path with -fno-lto"
    return f"{cure}; if it is never opened, list the file under [seal] keep-prefixes"


def _names_the_build(data: Content, skipped: Sequence[Section] = ()) -> bool:
    """Whether `data` has a path that exists only in a build, outside the sections `skipped`."""
    edges = [0, *sorted(at for part in skipped for at in (part.start, part.end)), len(data)]
    for begin, end in zip(edges[::2], edges[1::2], strict=True):
        for start in _STARTS:
            for at in _offsets(data, start, begin, end):
                found = _ONLY_IN_BUILDS.match(data, at)
                inside_a_path = at > begin and re.match(rb"[\w.}]", data[at - 1 : at])
                if found and not inside_a_path and not _names_a_source(data, found):
                    return True
    return False


def _names_a_source(data: Content, path: re.Match[bytes]) -> bool:
    """Whether `path` in `data` names a source file, or is the start of such a name.

    An optimiser may store a text in aligned pieces, with the last one elsewhere, so that it runs on
    into other text. It counts if whole pieces, into the file's name, are those of a source's name.
    """
    if _SOURCE.fullmatch(path[0]):
        return True
    size = (path[0].rindex(b"/") // _PIECE + 1) * _PIECE
    if path.start() % _PIECE or not 2 * _PIECE <= size <= len(path[0]):
        return False
    others = (_ONLY_IN_BUILDS.match(data, at) for at in _offsets(data, path[0][:size]))
    return any(other and _SOURCE.fullmatch(other[0]) for other in others)


def _lacks_dwo_files(name: str, data: mmap.mmap, parts: Sequence[Section], tree: Tree) -> bool:
    """Whether the file `name` has split debugging data that gdb will not find beside it."""
    # What stays in the file has a table of addresses. This spares most files the search.
    if not any(part.name.endswith(b"debug_addr") for part in parts):
        return False
    directory = posixpath.dirname(name)
    tables = (section_text(data, part) for part in parts if part.name.endswith(b"debug_str"))
    wanted = (
        posixpath.normpath(posixpath.join(directory, os.fsdecode(string)))
        for table in tables
        for string in table.split(b"\0")
        if string.endswith(b".dwo")
    )
    if all(dwo in tree for dwo in wanted):
        return False
    return not any(n.endswith(".dwp") and posixpath.dirname(n) == directory for n in tree)


def _offsets(data: Content, text: bytes, begin: int = 0, end: int | None = None) -> Iterator[int]:
    at = begin - 1
    while (at := data.find(text, at + 1, len(data) if end is None else end)) >= 0:
        yield at
