"""Tell stores, caches, exports and areas from each other, and from anyone else's directories.

Each is known by files that every release has written there.
"""

import os
import re
from typing import Literal

from derivations.errors import InputError

Kind = Literal["area", "export", "view", "store path", "store", "signed cache", "local cache"]

AREA_RECORD = ".store/area.json"
VIEW_RECORD = ".store/view.msgpack"
SITES_LIST = ".store/sites.txt"
CACHE_HEADER = "cache.json"
# The first that fits decides: an older release put its locks into whatever STORE_ROOT named.
_MARKS: dict[Kind, str] = {
    "area": AREA_RECORD,
    "export": SITES_LIST,
    "view": VIEW_RECORD,
    "store path": ".store/manifest.json",
    "store": ".store/locks",
    "signed cache": CACHE_HEADER,
    "local cache": "downloads/locks",
}
_WORDS: dict[Kind, str] = {
    "area": "a published area",
    "export": "an export",
    "view": "a view of an export or an area",
    "store path": "a store path",
    "store": "a store",
    "signed cache": "a signed cache",
    "local cache": "a cache of downloads and compiled objects",
}
# Their names do not clash, and each removes only its own.
_MAY_SHARE = {"store", "local cache"}


def kind_of(directory: str) -> Kind | None:
    """None for a directory that is absent, empty or someone else's."""
    return next((kind for kind in _MARKS if _is_marked(directory, kind)), None)


def require_kind(directory: str, wanted: Kind, given_as: str, hint: str) -> None:
    """Raise InputError if `directory`, which the user gave as `given_as`, is of another kind."""
    found = kind_of(directory)
    if found in (None, wanted) or {found, wanted} == _MAY_SHARE:
        return
    # An older release let a cache be put beside anything else.
    if wanted.endswith("cache") and _is_marked(directory, wanted):
        return
    assert found
    problem = f"{given_as} {directory} is {_WORDS[found]}, not {_WORDS[wanted]}"
    raise InputError("wrong-kind", problem, hint)


def _is_marked(directory: str, kind: Kind) -> bool:
    mark = f"{directory}/{_MARKS[kind]}"
    if kind != "signed cache":
        return os.path.exists(mark)
    # Other programs use that name too.
    if not (os.path.isfile(mark) and os.access(mark, os.R_OK)):
        return False
    with open(mark, "rb") as file:
        return bool(re.fullmatch(rb'\s*\{\s*"format":\s*\d+\s*\}\s*', file.read(100)))
