"""Read conda's environment file, and the plain list of packages that `conda create` takes."""

import os
import re
from typing import Any

from derivations.errors import InputError
from derivations.recipes.parse_errors import character_hint
from derivations.recipes.read_toml_files import read_text
from store.author.other_tools.conda_specs import add_channels, add_spec
from store.author.other_tools.pip_requirements import read_requirements
from store.author.other_tools.requested_packages import PackageList

_KEYS = ("name", "prefix", "channels", "dependencies", "variables")
# mamba's conditions, with whether each holds.
_SELECTORS = {"sel(linux)": True, "sel(unix)": True, "sel(osx)": False, "sel(win)": False}


def is_conda_list(path: str) -> bool:
    """Return whether a text file has the heading that `conda list --export` gives it."""
    return bool(re.search(r"(?m)^\s*(@EXPLICIT|#[\s$]*conda create\b)", read_text(path)))


def read_conda_list(found: PackageList, path: str) -> None:
    from_pip = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        where, text = f"{path}:{number}", re.sub(r"(^|\s)#.*", "", line).strip()
        if by_pip := re.fullmatch(r"([^=]+)=([^=]+)=pypi_0", text):
            from_pip.append((where, f"{by_pip[1]}=={by_pip[2]}"))
        elif text not in ("", "@EXPLICIT"):
            add_spec(found, where, os.path.expandvars(text))
    read_requirements(found, path, from_pip)


def read_environment(found: PackageList, path: str) -> None:
    table = _load_yaml(path)
    found.leave_out_keys(path, (key for key in table if key not in _KEYS))
    add_channels(found, path, [os.path.expandvars(str(c)) for c in _items(table, "channels", path)])
    if not isinstance(variables := table.get("variables") or {}, dict):
        raise InputError("bad-value", f"{path}: variables is not a table", "write NAME: VALUE")
    found.add_variables(path, {name: str(value) for name, value in variables.items()})
    lines = []
    for number, item in enumerate(_items(table, "dependencies", path), 1):
        where = f"{path}: item {number} of dependencies"
        for key, value in item.items() if isinstance(item, dict) else [("sel(linux)", item)]:
            if key == "pip":
                lines += _items(item, "pip", path)
            elif key not in _SELECTORS or not isinstance(value, str):
                hint = "write each item as conda takes it, such as numpy=2.1"
                raise InputError("syntax", f"{where} is not a package", hint)
            elif _SELECTORS[key] and value:
                add_spec(found, where, value)
    found.pip_with_python = True
    placed = ((f"{path}: item {n} under pip", str(line)) for n, line in enumerate(lines, 1))
    read_requirements(found, path, placed)


def _items(table: dict[str, Any], key: str, path: str) -> list[Any]:
    if not isinstance(items := table.get(key) or [], list):
        raise InputError("bad-value", f"{path}: {key} is not a list", "start each item with -")
    return items


def _load_yaml(path: str) -> dict[str, Any]:
    import yaml

    text = read_text(path)
    try:
        # Everything stays text, so that 3.10 is not 3.1.
        table = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        lines = text.split("\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []
        hint = "remove the Markdown fence" if "```" in text else character_hint("".join(lines))
        problem = f"{path}{line}: not valid YAML"
        raise InputError("syntax", problem, hint or "indent with spaces") from None
    if not isinstance(table, dict) or "dependencies" not in table:
        hint = "give conda's environment.yml, or pip's requirements.txt"
        raise InputError("missing-key", f"{path} has no dependencies", hint)
    return table
