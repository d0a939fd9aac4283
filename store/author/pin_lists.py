"""Read pip's requirements files and conda's environment files."""

import os
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from derivations.documents import read_text
from derivations.errors import InputError
from derivations.mistakes import character_hint
from derivations.platforms import Platform
from store.fetch.registries import CHANNEL

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[ =]*(\S.*)")
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-index")
_OWN_RECIPE = "give it a recipe with `store new SOURCE`"


class PinList(msgspec.Struct):
    pypi: list[str] = []
    constraints: list[str] = []
    conda: list[str] = []
    variables: dict[str, str] = {}
    has_python: bool = False
    # What could not be carried over: where it stands, and why. None repeats an address.
    left_out: list[str] = []


def read_pins(path: str, platform: Platform) -> PinList:
    """Raises InputError if the file is neither kind, or cannot be read."""
    found = PinList()
    if path.lower().endswith((".yml", ".yaml")):
        _read_environment(path, platform, found)
    else:
        _read_requirements(path, found.pypi, found, ())
    if found == PinList():
        raise InputError("bad-value", f"{path} names no package", "check it, or leave --from out")
    found.has_python |= bool(found.pypi)
    return found


def _read_requirements(path: str, into: list[str], found: PinList, above: tuple[str, ...]) -> None:
    if (real := os.path.realpath(path)) in above:
        raise InputError("cycle", f"{path} includes itself", "remove one -r or -c")
    for number, line in _logical_lines(read_text(path)):
        _take_line(line, f"{path}:{number}", path, into, found, (*above, real))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start, joined = 1, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        start = start if joined else number
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
            continue
        if whole := re.sub(r"(^|\s)#.*", "", joined + line).strip():
            yield start, whole
        joined = ""


def _take_line(
    line: str, where: str, path: str, into: list[str], found: PinList, above: tuple[str, ...]
) -> None:
    def leave(what: str, why: str) -> None:
        found.left_out.append(f"{where}: {what}: {why}")

    if included := _INCLUDE.fullmatch(line):
        if "://" in included[2]:
            return leave(f"{included[1]} with an address", "download that file, and name it")
        other = os.path.join(os.path.dirname(path), included[2].strip("'\""))
        target = found.constraints if "-c" in included[1] else into
        return _read_requirements(other, target, found, above)
    if option := re.match(r"--[\w-]+|-\w", line):
        if option[0] in ("-e", "--editable"):
            return leave("an editable install", f"{_OWN_RECIPE}, then use `store develop`")
        if option[0] in _INDEXES:
            return leave(option[0], "indexes belong in pip's settings, or under [registries]")
        return leave(option[0], "a recipe has no such option")
    text, *options = re.split(r"\s+(?=--?[a-zA-Z])", line)
    if re.search(r"^[^;]*([/\\@]|^\.|\.(whl|zip|tar\.gz)\s*(;|$))", text):
        named = re.match(r"[\w.-]+(?=(\[.*?\])?\s+@)", text)
        return leave(f"{named[0] if named else 'a package'} by its address or path", _OWN_RECIPE)
    try:
        name = Requirement(text).name
    except InvalidRequirement:
        hint = "write it as pip takes it, such as rich==14.0.0; conda's file must end in .yml"
        raise InputError("syntax", f"{where}: this is not a requirement", hint) from None
    if text not in into:
        into.append(text)
    for word in dict.fromkeys(re.split("[ =]", option)[0] for option in options):
        if word != "--hash":
            leave(f"{word} of {name}", f"for a build of your own, {_OWN_RECIPE}")
        elif not any(": --hash: " in note for note in found.left_out):
            leave(word, "here and below; the lock file gets the index's checksums")


def _read_environment(path: str, platform: Platform, found: PinList) -> None:
    table = _load_yaml(path)
    for key in table:
        if key not in ("name", "prefix", "channels", "dependencies", "variables"):
            found.left_out.append(f"{path}: {key}: a recipe has no such key")
    for channel in _items(table, "channels", path):
        if channel not in (CHANNEL, "nodefaults"):
            found.left_out.append(f"{path}: {_channel(channel)}: packages come from {CHANNEL}")
    if not isinstance(variables := table.get("variables") or {}, dict):
        raise InputError("bad-value", f"{path}: variables is not a table", "write NAME: VALUE")
    found.variables = {name: str(value) for name, value in variables.items()}
    builds = []
    for item in _items(table, "dependencies", path):
        if isinstance(item, dict) and list(item) == ["pip"]:
            for number, line in enumerate(_items(item, "pip", path), 1):
                where = f"{path}: item {number} under pip"
                _take_line(str(line).strip(), where, path, found.pypi, found, ())
        elif name := _take_spec(item, path, platform, found):
            builds.append(name)
    if builds:
        why = "they fit one machine's Python and libraries; the versions are kept"
        found.left_out.append(f"{path}: the build strings of {', '.join(builds)}: {why}")


def _take_spec(item: Any, path: str, platform: Platform, found: PinList) -> str:
    """Add one of conda's match specs. Returns its name if it lost a build string."""
    channel, _, text = str(item).rpartition("::")
    parts = re.fullmatch(r"(\w[\w.-]*)\s*([^/@]*)", text.strip())
    if "://" in text:
        found.left_out.append(f"{path}: a package by its address: {_OWN_RECIPE}")
        return ""
    if not (parts and isinstance(item, str)):
        hint = "write each item as conda takes it, such as numpy=2.1"
        raise InputError("syntax", f"{path}: an item of dependencies is not a package", hint)
    name, bounds = parts[1], parts[2]
    if channel and channel.partition("/")[0] != CHANNEL:
        found.left_out.append(f"{path}: {_channel(channel)} of {name}: it comes from {CHANNEL}")
    if exported := re.fullmatch(r"==?([\w.!+]+)=[\w.]+", bounds):
        bounds = f"=={exported[1]}"
    if name in ("python", "pip", "python_abi"):
        found.has_python = True
        if name != "python_abi" and bounds not in ("", f"={platform.python}"):
            own = f"Python {platform.python}, with its pip"
            found.left_out.append(f"{path}: {name}{bounds}: {platform.name} has {own}")
        return ""
    found.conda.append(f"{name} {bounds}" if bounds[:1].isalnum() else name + bounds)
    return name if exported else ""


def _channel(name: Any) -> str:
    return "a channel's address" if "/" in str(name) else f"the channel {name}"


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
        hint = "remove the Markdown fence" * ("```" in text) or character_hint("".join(lines))
        problem = f"{path}{line}: not valid YAML"
        raise InputError("syntax", problem, hint or "indent with spaces") from None
    if not isinstance(table, dict) or "dependencies" not in table:
        hint = "give conda's environment.yml, or pip's requirements.txt"
        raise InputError("missing-key", f"{path} has no dependencies", hint)
    return table
