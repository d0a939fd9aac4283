"""Unpack a source archive, remove its excluded files, and detect Git LFS pointers in it."""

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
_SECOND = 10**9


def unpack_source(archive: str, directory: str, label: str, is_commit: bool) -> str:
    """Unpack a source `archive` into the new `directory`, and return the top of the source tree.

    That is its only subdirectory if it holds nothing else.
    """
    _keep_order_of_times(directory, unpack(archive, directory, label))
    if not is_commit:
        _remove_macos_files(directory)
    tops = [f"{directory}/{name}" for name in os.listdir(directory) if name != ".DS_Store"]
    return tops[0] if len(tops) == 1 and is_real_directory(tops[0]) else directory


def _keep_order_of_times(directory: str, times: Mapping[str, tuple[float, ...]]) -> None:
    """Give files times in the order of the archive's `times`, so that make sees what is stale.

    The newest keep the time that all other sources and dependencies have. The rest lie before it,
    but not before 1980, which a zip file or a wheel could not hold.
    """
    ranks = {time: rank for rank, time in enumerate(sorted(set(times.values()), reverse=True))}
    step = min(_SECOND, (disk.EPOCH - disk.SOURCE_DATE_EPOCH) * _SECOND // max(len(ranks), 1))
    for name, time in times.items():
        if rank := ranks[time]:
            given = disk.EPOCH * _SECOND - rank * step
            os.utime(f"{directory}/{name}", ns=(given, given), follow_symlinks=False)


def remove_excluded(directory: str, exclude: Sequence[str]) -> None:
    """Remove all below `directory` that matches `exclude`, whose lines are as in .gitignore."""
    if not exclude:
        return
    patterns, pending = Patterns(map(os.fsencode, exclude)), [""]
    while pending:
        base = pending.pop()
        for name in os.listdir(f"{directory}/{base}"):
            is_dir = is_real_directory(host := f"{directory}/{base}{name}")
            if patterns.excludes(base + name, is_dir):
                disk.remove_tree(host)
            elif is_dir:
                pending.append(f"{base}{name}/")


def lfs_pointers(directory: str, on_host: Mapping[str, str] | None = None) -> list[str]:
    """Return the files below `directory` that are Git LFS pointers instead of the real content.

    If `directory` is a copy, `on_host` gives each file's original, as .gitattributes may lie above.
    """
    files = on_host or {
        entry.path[len(directory) + 1 :]: entry.path for entry in disk.walk(directory)
    }
    top = "/" if on_host else directory
    return sorted(p for p, file in files.items() if _is_pointer(file) and _is_for_lfs(file, top))


def any_pointers(directory: str) -> list[str]:
    """Return all Git LFS pointers below `directory`, whatever its .gitattributes files say."""
    return sorted(e.path[len(directory) + 1 :] for e in disk.walk(directory) if _is_pointer(e.path))


def _is_for_lfs(file: str, top: str) -> bool:
    """Return whether a .gitattributes between `file` and `top` gives `file` the filter `lfs`."""
    found: dict[Path, list[list[bytes]]] = {}
    for directory in Path(file).parents:
        attributes_file = directory / ".gitattributes"
        text = attributes_file.read_bytes() if attributes_file.is_file() else b""
        lines = map(bytes.split, text.removeprefix(codecs.BOM_UTF8).splitlines())
        found[directory] = [words for words in lines if words and not words[0].startswith(b"#")]
        if directory == Path(top) or (directory / ".git").exists():
            break
    # Only the file at the top can define macros.
    macros = {w[0].removeprefix(_MACRO): w[1:] for w in found[directory] if w[0].startswith(_MACRO)}
    for directory, rows in found.items():
        # The last line that sets or unsets `filter` decides.
        given = [
            pattern if named == b"filter=lfs" else b"!" + pattern
            for pattern, *attributes in rows
            if not pattern.startswith(_MACRO) and (named := _filter_among(attributes, macros))
        ]
        if (
            excludes := Patterns(given).excludes(os.path.relpath(file, directory), False)
        ) is not None:
            return excludes
    return False


def _filter_among(attributes: Sequence[bytes], macros: Mapping[bytes, Sequence[bytes]]) -> bytes:
    """Return the last of `attributes` that sets or unsets `filter`, expanding macros, or b""."""
    pending, expanded = list(attributes), set()
    while pending:
        if re.match(rb"[-!]?filter(=|$)", word := pending.pop()):
            return word
        if word not in expanded:
            expanded.add(word)
            pending += macros.get(word, ())
    return b""


def pointers_left(directory: str, pointers: Sequence[str], recipe_path: str) -> StoreError | None:
    """Return an error if one of the files `pointers` in `directory` is still an LFS pointer."""
    if not (left := [path for path in pointers if _is_pointer(f"{directory}/{path}")]):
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


def _remove_macos_files(directory: str) -> None:
    """Remove the `._NAME` files and the `__MACOSX` directory that macOS adds to archives."""
    disk.remove_tree(f"{directory}/__MACOSX")
    for entry in [entry for entry in disk.walk(directory) if entry.name.startswith("._")]:
        # Beside the one top directory, such a file would keep that from being stripped.
        is_of_top = os.path.dirname(entry.path) == directory and os.path.isdir(
            f"{directory}/{entry.name[2:]}"
        )
        if not entry.is_dir() and (is_of_top or _starts_with(entry.path, _APPLE_DOUBLE)):
            os.unlink(entry.path)
