"""Unpack a conda package as conda would install it, without running its link scripts."""

import glob
import json
import os
from typing import Any

from derivations.platforms import Platform
from derivations.tree import is_inside
from store.base import disk
from store.base.folders import is_real_folder, make_folders, move_into
from store.base.templates import render
from store.fetch.archives import Unpacker, open_zip, unpack_tar, unpacking
from store.objects.sites import padded_prefix

_TEXT_PREFIX_LENGTH = 255


def unpack_conda(file: str, folder: str, label: str, platform: Platform) -> None:
    with unpacking(folder, label) as unpacker, open(file, "rb") as stream:
        if stream.peek(2)[:2] == b"PK":
            with open_zip(stream, unpacker) as outer:
                for name in outer.namelist():
                    if name.endswith(".tar.zst"):
                        with outer.open(name) as inner:
                            unpack_tar(inner, unpacker)
        else:
            unpack_tar(stream, unpacker)
    try:
        for entry in _info(folder, "paths.json").get("paths", ()):
            if entry.get("prefix_placeholder"):
                _replace_placeholder(unpacker, entry)
        if _info(folder, "index.json").get("noarch") == "python":
            _install_noarch(unpacker, platform)
    except (ValueError, KeyError, AttributeError) as error:
        raise unpacker.refuse(f"its info folder is damaged ({error!r})") from None
    _keep_licenses(folder)
    disk.remove_tree(f"{folder}/info")


def _info(folder: str, name: str) -> Any:
    path = f"{folder}/info/{name}"
    return json.loads(disk.read_bytes(path)) if _is_own_file(folder, path) else {}


def _is_own_file(folder: str, path: str) -> bool:
    return (
        os.path.isfile(path)
        and os.path.realpath(path) == os.path.realpath(folder) + path[len(folder) :]
    )


def _replace_placeholder(unpacker: Unpacker, entry: dict[str, str]) -> None:
    path = f"{unpacker.folder}/{entry['_path']}"
    if _is_own_file(unpacker.folder, path):
        old = entry["prefix_placeholder"].encode()
        length = len(old) if entry.get("file_mode") == "binary" else _TEXT_PREFIX_LENGTH
        data = disk.read_bytes(path).replace(old, padded_prefix(length))
        disk.write_new(path, data, os.stat(path).st_mode)
        # Its bytecode still holds the placeholder, and sealing would have Python trust that.
        folder, name = os.path.split(path)
        if name.endswith(".py") and is_real_folder(cache := f"{folder}/__pycache__"):
            for stale in glob.glob(f"{glob.escape(name[:-3])}.*.pyc", root_dir=cache):
                disk.remove_tree(f"{cache}/{stale}")


def _install_noarch(unpacker: Unpacker, platform: Platform) -> None:
    folder = unpacker.folder
    for source, target in (("site-packages", platform.site_packages), ("python-scripts", "bin")):
        if is_real_folder(f"{folder}/{source}"):
            move_into(f"{folder}/{source}", make_folders(folder, target))
            disk.remove_tree(f"{folder}/{source}")
    for line in _info(folder, "link.json").get("noarch", {}).get("entry_points", ()):
        name, _, target = (part.strip() for part in line.partition("="))
        module, _, function = (part.strip() for part in target.partition(":"))
        words = f"{module}.{function}".split(".")
        if "/" in name or not is_inside(name) or not all(map(str.isidentifier, words)):
            raise unpacker.refuse(f"the entry point {line!r} is not valid")
        top = function.partition(".")[0]
        script = render("imports", "entry_point", module=module, top=top, function=function)
        disk.write_new(f"{make_folders(folder, 'bin')}/{name}", script, 0o755)


def _keep_licenses(folder: str) -> None:
    """Move the licence files to share/licenses, since they must ship with the package."""
    name = str(_info(folder, "index.json").get("name", ""))
    if is_real_folder(f"{folder}/info") and is_real_folder(f"{folder}/info/licenses"):
        target = make_folders(folder, f"share/licenses/{name if is_inside(name) else ''}")
        move_into(f"{folder}/info/licenses", target)
