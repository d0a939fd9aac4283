"""Unpack a source as its author meant it, and find files that only stand for their content."""

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from derivations.sources.git_ignore import Patterns
from store.base import disk
from store.base.untrusted_directories import is_real_directory
from store.errors import StoreError
from store.fetch.archives import unpack

_APPLE_DOUBLE = b"\0\5\x16\7"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_MACRO = b"[attr]"
_MAX_POINTER_BYTES = 1024


def unpack_source(archive: str, folder: str, label: str, is_commit: bool) -> str:
    """Unpack into the new `folder`. Returns its one top directory if it has one, else `folder`."""
    unpack(archive, folder, label)
    if not is_commit:
        _remove_macos_files(folder)
    tops = [f"{folder}/{name}" for name in os.listdir(folder) if name != ".DS_Store"]
    return tops[0] if len(tops) == 1 and is_real_directory(tops[0]) else folder


def remove_excluded(folder: str, exclude: Sequence[str]) -> None:
    """Remove what these lines, in the syntax of .gitignore, match."""
    patterns, pending = Patterns(map(os.fsencode, exclude)), [""] if exclude else []
    while pending:
        base = pending.pop()
        for name in os.listdir(f"{folder}/{base}"):
            is_dir = is_real_directory(host := f"{folder}/{base}{name}")
            if patterns.excludes(base + name, is_dir):
                disk.remove_tree(host)
            elif is_dir:
                pending.append(f"{base}{name}/")


def lfs_pointers(folder: str, on_host: Mapping[str, str] | None = None) -> list[str]:
    """The files below `folder` that .gitattributes gives to Git LFS, and that lack content.

    For a copy, `on_host` has each file's original, as the attributes may lie above the source.
    """
    files = on_host or {entry.path[len(folder) + 1 :]: entry.path for entry in disk.walk(folder)}
    top = "/" if on_host else folder
    return sorted(p for p, file in files.items() if _is_pointer(file) and _is_for_lfs(file, top))


def any_pointers(folder: str) -> list[str]:
    """All LFS pointers below `folder`. An archive often comes without its .gitattributes."""
    return sorted(e.path[len(folder) + 1 :] for e in disk.walk(folder) if _is_pointer(e.path))


def _is_for_lfs(file: str, top: str) -> bool:
    """Whether a .gitattributes says so, from beside `file` up to `top` or its checkout's top."""
    found: dict[Path, list[list[bytes]]] = {}
    for folder in Path(file).parents:
        attributes_file = folder / ".gitattributes"
        text = attributes_file.read_bytes() if attributes_file.is_file() else b""
        lines = map(bytes.split, text.removeprefix(codecs.BOM_UTF8).splitlines())
        found[folder] = [words for words in lines if words and not words[0].startswith(b"#")]
        if folder == Path(top) or (folder / ".git").exists():
            break
    # Only the file at the top can define macros.
    macros = {w[0].removeprefix(_MACRO): w[1:] for w in found[folder] if w[0].startswith(_MACRO)}
    for folder, rows in found.items():
        # The last line that speaks of the filter decides.
        given = [
            pattern if named == b"filter=lfs" else b"!" + pattern
            for pattern, *attributes in rows
            if not pattern.startswith(_MACRO) and (named := _filter_among(attributes, macros))
        ]
        if (excludes := Patterns(given).excludes(os.path.relpath(file, folder), False)) is not None:
            return excludes
    return False


def _filter_among(attributes: Sequence[bytes], macros: Mapping[bytes, Sequence[bytes]]) -> bytes:
    """The attribute that has the last word on the filter, also through macros. Empty if none."""
    pending, expanded = list(attributes), set()
    while pending:
        if re.match(rb"[-!]?filter(=|$)", word := pending.pop()):
            return word
        if word not in expanded:
            expanded.add(word)
            pending += macros.get(word, ())
    return b""


def pointers_left(folder: str, pointers: Sequence[str], recipe_path: str) -> StoreError | None:
    """The error for those of these paths below `folder` that still hold an LFS pointer, if any."""
    if not (left := [path for path in pointers if _is_pointer(f"{folder}/{path}")]):
        return None
    more = f", as are {len(left) - 1} more" if len(left) > 1 else ""
    return StoreError(
        "lfs-pointer",
        f"{recipe_path}: the source file {left[0]} is only a Git LFS pointer{more}",
        "give its content as a later source, or name it in the source's `exclude`; in a "
        "checkout of your own, run `git lfs pull`",
    )


def _is_pointer(file: str) -> bool:
    is_small = os.path.isfile(file) and os.path.getsize(file) < _MAX_POINTER_BYTES
    return is_small and _starts_with(file, _LFS_POINTER)


def _starts_with(file: str, start: bytes) -> bool:
    is_file = os.path.isfile(file) and not os.path.islink(file)
    return is_file and disk.read_head(file, len(start)) == start


def _remove_macos_files(folder: str) -> None:
    """macOS packs each file's attributes as `._NAME`: beside it, or in a zip's `__MACOSX`."""
    disk.remove_tree(f"{folder}/__MACOSX")
    for entry in [entry for entry in disk.walk(folder) if entry.name.startswith("._")]:
        # Beside the one top directory, such a file would keep that from being stripped.
        is_of_top = os.path.dirname(entry.path) == folder and os.path.isdir(
            f"{folder}/{entry.name[2:]}"
        )
        if not entry.is_dir() and (is_of_top or _starts_with(entry.path, _APPLE_DOUBLE)):
            os.unlink(entry.path)
