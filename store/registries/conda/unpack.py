"""Unpack a conda package into a prefix as conda would, but without running its scripts."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from derivations.file_tree import is_inside
from derivations.recipes.platforms import Platform
from store.base import disk
from store.base.templates import render
from store.base.untrusted_directories import is_real_directory, make_directories, move_into
from store.fetch.archives import Unpacker, open_zip, unpack_tar, unpacking
from store.objects.embedded_prefixes import SHORTEST_PREFIX, TEXT_PREFIX, padded_prefix
from store.objects.file_digest_cache import ScannedFiles
from store.registries.post_install_context import Unpacked

# What a line of info/has_prefix means when it gives only a path.
_OLD_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


def unpack_conda(
    file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles | None = None
) -> Unpacked:
    with unpacking(directory, label, scanned) as unpacker, open(file, "rb") as stream:
        if stream.peek(2)[:2] == b"PK":
            with open_zip(stream, unpacker) as outer:
                for member in outer.infolist():
                    if member.filename.endswith(".tar.zst"):
                        with outer.open(member) as inner:
                            unpack_tar(inner, unpacker)
        else:
            unpack_tar(stream, unpacker)
    try:
        index = _info(directory, "index.json")
        for path, placeholder, is_binary in _placeholders(directory):
            _replace_placeholder(unpacker, path, os.fsencode(placeholder), is_binary)
        if index.get("noarch") == "python":
            _install_noarch(unpacker, platform)
        package = Unpacked(
            str(index.get("name", "")),
            str(index.get("version", "")),
            int(index.get("build_number", 0)),
            tuple(re.split(r"[^\w.-]", spec)[0] for spec in index.get("depends", ())),
        )
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise unpacker.refuse(f"its info directory is damaged ({error!r})") from None
    _keep_licenses(directory, package.name)
    disk.remove_tree(f"{directory}/info")
    return package


def _info(directory: str, name: str) -> Any:
    path = f"{directory}/info/{name}"
    return json.loads(disk.read_bytes(path)) if _is_own_file(directory, path) else {}


def _is_own_file(directory: str, path: str) -> bool:
    return (
        os.path.isfile(path)
        and os.path.realpath(path) == os.path.realpath(directory) + path[len(directory) :]
    )


def _placeholders(directory: str) -> Iterator[tuple[str, str, bool]]:
    """Yield each file that contains conda's build prefix, that prefix, and whether it is binary."""
    if paths := _info(directory, "paths.json"):
        for entry in paths["paths"]:
            if placeholder := entry.get("prefix_placeholder"):
                yield entry["_path"], placeholder, entry.get("file_mode") == "binary"
    elif _is_own_file(directory, listing := f"{directory}/info/has_prefix"):
        for line in os.fsdecode(disk.read_bytes(listing)).splitlines():
            words = [word.strip("\"'") for word in shlex.split(line, posix=False)]
            if len(words) > 2 and words[1] in ("text", "binary"):
                yield " ".join(words[2:]), words[0], words[1] == "binary"
            elif words and not line.startswith("#"):
                yield " ".join(words), _OLD_PLACEHOLDER, False


def _replace_placeholder(unpacker: Unpacker, name: str, old: bytes, is_binary: bool) -> None:
    if not _is_own_file(unpacker.directory, path := f"{unpacker.directory}/{name}"):
        return
    if is_binary and len(old) < SHORTEST_PREFIX:
        raise unpacker.refuse(f"{name} has room for a prefix of only {len(old)} bytes")
    data = disk.read_bytes(path)
    if not is_binary and data.startswith(b"#!"):
        # The kernel reads only 256 bytes of it, and an install script may start this file.
        line, end, rest = data.partition(b"\n")
        data = line.replace(old, padded_prefix(64), 1) + end + rest
    data = data.replace(old, padded_prefix(len(old)) if is_binary else TEXT_PREFIX)
    disk.write_new(path, data, os.stat(path).st_mode)


def _install_noarch(unpacker: Unpacker, platform: Platform) -> None:
    directory = unpacker.directory
    for source, target in (("site-packages", platform.site_packages), ("python-scripts", "bin")):
        if is_real_directory(f"{directory}/{source}"):
            move_into(f"{directory}/{source}", make_directories(directory, target))
            disk.remove_tree(f"{directory}/{source}")
    for line in _info(directory, "link.json").get("noarch", {}).get("entry_points", ()):
        name, _, target = (part.strip() for part in line.partition("="))
        module, _, function = (part.strip() for part in target.partition(":"))
        words = f"{module}.{function}".split(".")
        if "/" in name or not is_inside(name) or not all(map(str.isidentifier, words)):
            raise unpacker.refuse(f"the entry point {line!r} is not valid")
        top = function.partition(".")[0]
        script = render("registries", "entry_point", module=module, top=top, function=function)
        disk.write_new(f"{make_directories(directory, 'bin')}/{name}", script, 0o755)


def _keep_licenses(directory: str, name: str) -> None:
    """Move the licence files to share/licenses, since they must ship with the package."""
    if is_real_directory(f"{directory}/info") and is_real_directory(f"{directory}/info/licenses"):
        target = make_directories(directory, f"share/licenses/{name if is_inside(name) else ''}")
        move_into(f"{directory}/info/licenses", target)
