"""Read which indexes uv's settings name for Python packages."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from derivations.recipes.read_toml_files import convert, read_text
from derivations.url_parsing import Secret
from store.registries.pypi.read_toml_1_1 import read_other_toml
from store.registries.requested_indexes import Demand, Kind


class _IndexSetting(msgspec.Struct):
    url: str
    default: bool = False
    # Only for the packages that a project's `sources` give to it.
    explicit: bool = False


class _Options(msgspec.Struct, rename="kebab"):
    index: list[_IndexSetting] = []
    index_url: str = ""
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool = False
    pip: "_Options | None" = None


class UvSettings(NamedTuple):
    """The Python indexes that uv's settings ask for. `default_index` replaces PyPI.

    It never comes from a project's own files, which are not trusted.
    """

    default_index: str
    demands: list[Demand]


def uv_settings(directory: str) -> UvSettings:
    """Read the index settings that uv would find if run in `directory`. Raises InputError."""
    own = [("a variable of uv", _variables())]
    demands: list[Demand] = []
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        own += _tables(chosen, read_other_toml(chosen))
    elif os.environ.get("UV_NO_CONFIG", "").lower() in ("", "0", "false", "no", "off"):
        home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        for places in ([home], system):
            files = filter(os.path.isfile, (f"{place}/uv/uv.toml" for place in places))
            if path := next(files, ""):
                own += _tables(path, read_other_toml(path))
        demands = _project_demands(directory)
    index = next(filter(None, (_default(options) for _, options in own)), "")
    for where, options in own:
        demands += _demands(where, options, index)
    return UvSettings(index, demands)


def demands_in(path: str, table: Any) -> list[Demand]:
    """Return the indexes that `table` asks for: a uv.toml, or `[tool.uv]` of a pyproject.toml."""
    return [
        demand
        for where, options in _tables(path, table)
        for demand in _demands(where, options, _default(options))
    ]


def _project_demands(directory: str) -> list[Demand]:
    for above in (Path(directory), *Path(directory).parents):
        if os.path.isfile(path := f"{above}/uv.toml"):
            return demands_in(path, read_other_toml(path))
        # A file that says nothing to uv is not parsed, so that its mistakes stop nothing.
        if os.path.isfile(path := f"{above}/pyproject.toml") and re.search(
            r"\buv\b", read_text(path)
        ):
            tools = read_other_toml(path).get("tool")
            if isinstance(tools, dict) and "uv" in tools:
                return demands_in(path, tools["uv"])
    return []


def _tables(path: str, table: Any) -> list[tuple[str, _Options]]:
    options = convert(table, _Options, [path])
    return [(path, own) for own in (options.pip, options) if own]


def _variables() -> _Options:
    def items(name: str, separator: str | None = None) -> list[str]:
        texts = os.environ.get(name, "").split(separator)
        return [re.sub(r"^[\w.-]+=", "", text.strip()) for text in texts if text]

    return _Options(
        index_url=next(iter([*items("UV_DEFAULT_INDEX"), *items("UV_INDEX_URL")]), ""),
        extra_index_url=[*items("UV_INDEX"), *items("UV_EXTRA_INDEX_URL")],
        find_links=items("UV_FIND_LINKS", ","),
    )


def _default(options: _Options) -> str:
    defaults = (index.url for index in options.index if index.default and not index.explicit)
    return next(defaults, options.index_url)


def _demands(where: str, options: _Options, default: str) -> Iterator[Demand]:
    """Yield the indexes that uv's `options`, read from the file `where`, ask for.

    Their default index counts only if it is `default`, the one that won among all files.
    """

    def demand(kind: Kind, what: str, place: str = "") -> Demand:
        if place and "://" not in place:
            place = os.path.join(os.path.dirname(where), place)
        return Demand(kind, f"{where} asks for {what}", Secret(place))

    others = [index.url for index in options.index if not (index.default or index.explicit)]
    for url in (*others, *options.extra_index_url):
        yield demand("extra-index", "an index", url)
    if default and default == _default(options):
        yield demand("extra-index", "an index", default)
    for url in options.find_links:
        yield demand("find-links", "find-links", url)
    if options.no_index:
        yield demand("no-index", "no index")
