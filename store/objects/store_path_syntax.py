"""The text of a relative store path: `<platform>/<group>/<name>/<version>-<id>`."""

import re

_WORD = r"[A-Za-z0-9][A-Za-z0-9_.+~-]{0,99}"
_ID_LENGTH = 32
# A file of this name marks a kept directory as someone's work, which gc is slow to remove.
TOUCHED = "touched"
# Where a repair keeps the files that someone had added or changed. gc never removes them.
RESCUED = ".store/kept/rescued"
# Ends the name of the record of a build's sources, which lies beside its log.
SOURCES_SUFFIX = ".sources.json"
# Where Python's "home" scheme installs. In a view or an export it is a link to store paths, so a
# name below it can look like a store path, but is only a second name for one.
PYTHON_HOME_SCHEME = "lib/python"
PATH_GLOB = f"*/*/*/*-{'[0-9a-f]' * _ID_LENGTH}"


def is_word(text: str) -> bool:
    """Whether `text` can be one directory name in a store path, with or without an id after it."""
    return bool(re.fullmatch(rf"{_WORD}(-[0-9a-f]{{{_ID_LENGTH}}})?", text))


def is_store_path(text: str) -> bool:
    if text.startswith(f"{PYTHON_HOME_SCHEME}/"):
        return False
    return bool(re.fullmatch(rf"({_WORD}/){{3}}{_WORD}-[0-9a-f]{{{_ID_LENGTH}}}", text))


def store_path_in(text: str) -> str:
    """Return the relative store path at the end of `text`, or '' if it ends in none."""
    relative = "/".join(text.rstrip("/").split("/")[-4:])
    return relative if is_store_path(relative) else ""


def platform_of(path: str) -> str:
    return path.partition("/")[0]


def name_of(path: str) -> str:
    return path.split("/")[2]


def version_of(path: str) -> str:
    return path.rpartition("/")[2][: -_ID_LENGTH - 1]


def id_of(path: str) -> str:
    """Return the id at the end of a store path, or the key at the end of a view's name."""
    return path[-_ID_LENGTH:]


def names_of(path: str) -> tuple[str, str]:
    """Return the `NAME` and the `NAME@VERSION` of a store path."""
    return name_of(path), f"{name_of(path)}@{version_of(path)}"
