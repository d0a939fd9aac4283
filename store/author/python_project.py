"""What a Python project's files say of it. None of its code is run."""

import ast
import configparser
import contextlib
import email
import tomllib
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from derivations.markers import applies
from derivations.platforms import Platform
from store.author.guess import text_of


class PythonProject(msgspec.Struct, frozen=True):
    name: str
    version: str
    description: str
    license: str
    requires: list[Requirement]
    build_requires: list[Requirement]


def read_python_project(folder: str, platform: Platform) -> PythonProject:
    """Of several files that give a fact, the one that a build wrote counts."""
    top = Path(folder)
    info = email.message_from_string(text_of(top / "PKG-INFO"))
    table: dict[str, Any] = {}
    with contextlib.suppress(tomllib.TOMLDecodeError):
        table = tomllib.loads(text_of(top / "pyproject.toml"))
    project, setup = table.get("project", {}), _setup_arguments(top)
    eggs = [
        metadata.PathDistribution(p) for p in (*top.glob("*.egg-info"), *top.glob("*/*.egg-info"))
    ]

    def fact(header: str, key: str) -> str:
        found = (info[header], project.get(key), setup.get(key))
        return next((" ".join(text.split()) for text in found if text and type(text) is str), "")

    requires = (
        info.get_all("Requires-Dist")
        or project.get("dependencies")
        or (eggs and eggs[0].requires)
        or setup.get("install_requires")
    )
    tools = table.get("build-system", {}).get("requires") or setup.get("setup_requires")
    return PythonProject(
        fact("Name", "name"),
        fact("Version", "version"),
        fact("Summary", "description"),
        fact("License-Expression", "license"),
        _applying(requires or (), platform),
        _applying(tools or (), platform),
    )


def _setup_arguments(top: Path) -> dict[str, Any]:
    """Those of setup.cfg, and those that setup.py gives as plain values."""
    found: dict[str, Any] = {}
    parser = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error):
        parser.read_string(text_of(top / "setup.cfg"))
        for section in filter(parser.has_section, ("metadata", "options")):
            own = parser.items(section)
            found |= {key: text for key, text in own if not text.startswith(("attr:", "file:"))}
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(text_of(top / "setup.py"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
                for argument in node.keywords:
                    with contextlib.suppress(ValueError, TypeError):
                        found[str(argument.arg)] = ast.literal_eval(argument.value)
    return found


def _applying(texts: str | Iterable[object], platform: Platform) -> list[Requirement]:
    found = []
    for text in texts.splitlines() if isinstance(texts, str) else texts:
        with contextlib.suppress(InvalidRequirement):
            if applies(wanted := Requirement(str(text)), platform):
                wanted.marker = None
                found.append(wanted)
    return found
