"""Tell by its marker file whether a directory is a store, a cache, an export or a published one."""

import os
import re
from typing import Literal

from derivations.errors import InputError

Kind = Literal["area", "export", "view", "store path", "store", "signed cache", "local cache"]

AREA_RECORD = ".store/area.json"
VIEW_RECORD = ".store/view.msgpack"
SITES_LIST = ".store/sites.txt"
CACHE_HEADER = "cache.json"
# Each kind, with the file that marks it and the words for it in messages. The first that fits
# decides, because an older release put its locks into any directory that STORE_ROOT named.
_KINDS: dict[Kind, tuple[str, str]] = {
    "area": (AREA_RECORD, "a published area"),
    "export": (SITES_LIST, "an export"),
    "view": (VIEW_RECORD, "a view of an export or an area"),
    "store path": (".store/manifest.json", "a store path"),
    "store": (".store/locks", "a store"),
    "signed cache": (CACHE_HEADER, "a signed cache"),
    "local cache": ("downloads/locks", "a cache of downloads and compiled objects"),
}
# These two can share a directory: their file names do not clash, and each removes only its own.
_MAY_SHARE = {"store", "local cache"}


def kind_of(directory: str) -> Kind | None:
    """Return what `directory` is, such as "store" or "export", or None if this tool made none."""
    return next((kind for kind in _KINDS if _is_marked(directory, kind)), None)


def require_kind(directory: str, wanted: Kind, given_as: str, hint: str) -> None:
    """Raise InputError if this tool made `directory` as something other than `wanted`."""
    found = kind_of(directory)
    if found is None or found == wanted or {found, wanted} == _MAY_SHARE:
        return
    # An older release let a cache be put beside anything else.
    if wanted.endswith("cache") and _is_marked(directory, wanted):
        return
    problem = f"{given_as} {directory} is {_KINDS[found][1]}, not {_KINDS[wanted][1]}"
    raise InputError("wrong-kind", problem, hint)


def _is_marked(directory: str, kind: Kind) -> bool:
    mark = f"{directory}/{_KINDS[kind][0]}"
    if kind != "signed cache":
        return os.path.exists(mark)
    # Other programs also write a cache.json, so its content has to match as well.
    if not (os.path.isfile(mark) and os.access(mark, os.R_OK)):
        return False
    with open(mark, "rb") as file:
        return bool(re.fullmatch(rb'\s*\{\s*"format":\s*\d+\s*\}\s*', file.read(100)))
