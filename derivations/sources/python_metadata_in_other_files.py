"""Read the metadata that a Python source keeps outside `[project]` and setup.cfg's own values.

A source may name a file that has its version or its requirements. Locking and the test for a stale
lock file both read such values here, so neither can know of one that the other misses.
"""

import ast
import configparser
import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

# Returns the text of a file of the source, by its path from pyproject.toml, or "" if it is missing.
Read = Callable[[str], str]
_MAX_CHARACTERS = 1 << 22


class Declared(NamedTuple):
    """What the other places declare. Each list of requirements has one on a line."""

    version: str
    requires: str
    extras: dict[str, str]
    build_requires: list[str]


def declared_elsewhere(pyproject: dict[str, Any], setup_cfg: str, read: Read) -> Declared:
    """Return the values that setuptools, hatchling, PDM or Flit would take. No code is run."""
    cfg = parse_setup_cfg(setup_cfg)
    dynamic = table_at(pyproject, "tool", "setuptools", "dynamic")
    hook = table_at(pyproject, "tool", "hatch", "metadata", "hooks", "requirements_txt")
    requires = (
        table_at(dynamic, "dependencies").get("file")
        or hook.get("files")
        or hook.get("filename")
        or _directive(cfg.get("options", "install_requires", fallback="")).get("file")
    )
    section = "options.extras_require"
    in_cfg = cfg.items(section) if cfg.has_section(section) else []
    extras = {name: _directive(text).get("file") for name, text in in_cfg}
    extras |= table_at(hook, "optional-dependencies")
    listed = table_at(dynamic, "optional-dependencies")
    extras |= {name: table_at(listed, name).get("file") for name in listed}
    return Declared(
        next(filter(None, _versions(pyproject, cfg, read)), ""),
        _requirements(requires, read),
        {name: _requirements(files, read) for name, files in extras.items() if files},
        list(_hatch_requires(pyproject)),
    )


def reader_of(source: str, subdirectory: str) -> Read:
    """Return a reader for the project in a directory. It reads nothing outside `source`."""
    top = os.path.join(os.path.realpath(source), "")

    def read(name: str) -> str:
        with contextlib.suppress(OSError, ValueError):
            path = os.path.realpath(os.path.join(top, subdirectory, name))
            if path.startswith(top) and os.path.isfile(path):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    return file.read(_MAX_CHARACTERS)
        return ""

    return read


def parse_setup_cfg(text: str) -> configparser.RawConfigParser:
    """Return the sections of setup.cfg, or none if it cannot be parsed."""
    with contextlib.suppress(configparser.Error):
        (parser := configparser.RawConfigParser()).read_string(text)
        return parser
    return configparser.RawConfigParser()


def parse_python(code: str) -> ast.Module:
    """Return the syntax tree of `code`, or an empty one if it cannot be parsed."""
    # Python would warn of such things as a wrong escape, and name no file.
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError),
    ):
        return ast.parse(code)
    return ast.Module([], [])


def table_at(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return the table that `keys` lead to, or an empty one."""
    for key in keys:
        table = inner if isinstance(inner := table.get(key), dict) else {}
    return table


def _versions(
    pyproject: dict[str, Any], cfg: configparser.RawConfigParser, read: Read
) -> Iterator[str]:
    """Yield the version that each backend's settings lead to, or "" for one that has none."""
    project, tools = table_at(pyproject, "project"), table_at(pyproject, "tool")
    if "version" in project:
        return
    named = table_at(tools, "setuptools", "dynamic", "version")
    named = named or _directive(cfg.get("metadata", "version", fallback=""))
    yield "".join(map(read, _texts(named.get("file")))).strip()
    for attribute in _texts(named.get("attr")):
        module, _, variable = attribute.strip().rpartition(".")
        yield _constant(_module(module, _package_directories(tools, cfg), read), [variable])
    hatch = table_at(tools, "hatch", "version")
    # Any further key changes how the file is read.
    if hatch.keys() <= {"path", "source"} and hatch.get("source", "regex") in ("regex", "code"):
        for path in _texts(hatch.get("path")):
            yield _constant(read(path), ["__version__", "VERSION"])
    pdm = table_at(tools, "pdm", "version")
    if pdm.get("source") == "file" and "pattern" not in pdm:
        for path in _texts(pdm.get("path")):
            yield _constant(read(path), ["__version__"])
    if table_at(pyproject, "build-system").get("build-backend") == "flit_core.buildapi":
        for name in _texts(table_at(tools, "flit", "module").get("name") or project.get("name")):
            yield _constant(_module(name.replace("-", "_"), {}, read), ["__version__"])


def _package_directories(
    tools: dict[str, Any], cfg: configparser.RawConfigParser
) -> dict[str, str]:
    """Return where setuptools is told that packages lie. The key "" is for all of them."""
    lines = cfg.get("options", "package_dir", fallback="").replace(",", "\n").splitlines()
    where = _texts(table_at(tools, "setuptools", "packages", "find").get("where"))
    found = {"": where[0]} if where else {}
    found |= {n.strip(): d.strip() for n, sign, d in (t.partition("=") for t in lines) if sign}
    return found | {n: str(d) for n, d in table_at(tools, "setuptools", "package-dir").items()}


def _module(name: str, directories: dict[str, str], read: Read) -> str:
    """Return the source text of the module `name`, or ""."""
    parts = name.split(".")
    places = [
        os.path.join(directories[package], *parts[count:])
        for count in range(len(parts), -1, -1)
        if (package := ".".join(parts[:count])) in directories
    ]
    places = places[:1] or [os.path.join(top, *parts) for top in (".", "src")]
    files = (place + end for place in places for end in ("/__init__.py", ".py"))
    return next(filter(None, map(read, files)), "")


def _constant(code: str, variables: Sequence[str]) -> str:
    """Return the text that `code` gives one of `variables`, if nothing else sets any of them."""
    if not any(variable in code for variable in variables):
        return ""
    module = parse_python(code)
    setters = [
        node
        for node in ast.walk(module)
        if (isinstance(node, ast.alias) and (node.asname or node.name) in variables)
        or (isinstance(node, ast.Name) and node.id in variables and type(node.ctx) is ast.Store)
    ]
    for statement in module.body:
        match statement:
            case (
                ast.Assign(value=ast.Constant(str(text)))
                | ast.AnnAssign(value=ast.Constant(str(text)))
            ):
                if len(setters) == 1 and setters[0] in ast.iter_child_nodes(statement):
                    return text
    return ""


def _requirements(files: object, read: Read) -> str:
    """Return the requirements in `files`, without comments and pip's options."""
    text = "\n".join(map(read, _texts(files))).replace("\\\n", " ")
    lines = (line.partition(" #")[0].partition(" --")[0].strip() for line in text.splitlines())
    return "\n".join(line for line in lines if line and line[0] not in "#-")


def _hatch_requires(pyproject: dict[str, Any]) -> Iterator[str]:
    """Yield what hatchling would ask for once it runs: its hooks' and its own dependencies."""
    build = table_at(pyproject, "tool", "hatch", "build")
    for own in (build, table_at(build, "targets", "wheel")):
        hooks = (table_at(own, "hooks", name) for name in table_at(own, "hooks"))
        for table in (own, *hooks):
            if table.get("enable-by-default", True):
                yield from _texts(table.get("dependencies"))


def _directive(text: str) -> dict[str, Any]:
    """Return a value of setup.cfg such as `file: a, b` as pyproject.toml would write it."""
    kind, _, rest = text.strip().partition(":")
    return {kind: [name.strip() for name in rest.split(",")]} if kind in ("attr", "file") else {}


def _texts(value: object) -> list[str]:
    return [text for text in (value if isinstance(value, list) else [value]) if type(text) is str]
