"""Unpack a Debian package so that its /usr is the prefix."""

import io
import os
import posixpath
from contextlib import suppress
from functools import partial

from derivations.recipes.platforms import Platform
from store.base import ar_archives, disk
from store.base.byte_range_reader import FilePart
from store.base.untrusted_directories import is_real_directory, make_directories, move_into
from store.fetch.archives import unpack_tar, unpacking
from store.objects.file_digest_cache import ScannedFiles
from store.registries.post_install_context import Unpacked

# Where each top-level directory goes. The rest, such as /var, belongs to a running system.
_KEPT = {"usr": ""} | {name: name for name in ("bin", "sbin", "lib", "lib64", "etc", "opt")}
_SCRIPTS = ("preinst", "postinst", "triggers")


def unpack_debian(
    file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles | None = None
) -> Unpacked:
    root, control = f"{directory}.root", f"{directory}.control"
    for place, name in ((root, b"data.tar"), (control, b"control.tar")):
        with unpacking(place, label, scanned) as unpacker, open(file, "rb") as stream:
            if member := _member(stream, name):
                unpack_tar(io.BufferedReader(member), unpacker)
            elif place == root:
                raise unpacker.refuse("it is not a Debian package")
    dropped, programs = [], []
    for entry in disk.walk(root):
        path = entry.path.removeprefix(root)
        if entry.is_dir(follow_symlinks=False):
            continue
        if not in_prefix(path):
            dropped.append(path)
        elif entry.is_symlink():
            # Absolute text keeps its meaning when /usr moves; sealing makes it relative again.
            text = os.readlink(entry.path)
            text = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
            os.unlink(entry.path)
            if inside := in_prefix(text):
                os.symlink(f"/usr/{inside}", entry.path)
            else:
                dropped.append(f"{path} -> {text}")
        elif in_prefix(path).startswith(("bin/", "sbin/", "games/")):
            programs.append(in_prefix(path))
    os.mkdir(directory)
    for top, target in _KEPT.items():
        if is_real_directory(f"{root}/{top}"):
            move_into(f"{root}/{top}", make_directories(directory, target))
    scripts = {
        entry.name: disk.read_bytes(entry.path).decode(errors="replace")
        for entry in os.scandir(control)
        if entry.name in _SCRIPTS and entry.is_file(follow_symlinks=False)
    }
    return Unpacked(label, scripts=scripts, programs=(*programs,), dropped=(*sorted(dropped),))


def in_prefix(absolute: str) -> str:
    """Map a Debian path into our prefix, as /usr/bin/x to bin/x. Return '' if it is not kept."""
    top, _, rest = posixpath.normpath(f"/{absolute}").lstrip("/").partition("/")
    return posixpath.join(_KEPT[top], rest).rstrip("/") if top in _KEPT else ""


def _member(stream: io.BufferedReader, name: bytes) -> FilePart | None:
    """Find a member of a .deb, which is an ar archive: see deb(5)."""
    read = partial(os.pread, stream.fileno())
    with suppress(ValueError):
        for entry in ar_archives.entries(read):
            if entry.header.startswith(name):
                return FilePart(read, entry.start, entry.size)
    return None
