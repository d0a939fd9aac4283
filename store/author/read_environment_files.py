"""Read the packages listed in conda's environment file, or in pip's requirements file."""

import os
import re
from typing import Any

import msgspec

from derivations.addresses import Secret
from derivations.errors import InputError
from derivations.recipes.parse_errors import character_hint
from derivations.recipes.platforms import Platform
from derivations.recipes.read_toml_files import read_text
from store.author.read_pip_requirements import OWN_RECIPE, Requirements, read_requirements
from store.registries.conda.channels import (
    CHANNEL,
    channel_words,
    is_channel_name,
    is_public_channel,
    spec_demands,
    split_channel,
)
from store.registries.requested_indexes import Demand


class PinList(msgspec.Struct):
    pypi: Requirements = msgspec.field(default_factory=Requirements)
    conda: list[str] = []
    conda_demands: list[Demand] = []
    variables: dict[str, str] = {}
    has_python: bool = False
    # What could not be carried over: where it stands, and why. None repeats an address.
    left_out: list[str] = []


def read_pins(path: str, platform: Platform) -> PinList:
    """Read the packages in `path`: a conda environment if it is YAML, else pip's requirements.

    Raises InputError.
    """
    found = PinList()
    if path.lower().endswith((".yml", ".yaml")):
        _read_environment(path, platform, found)
    else:
        found.pypi = read_requirements(path, platform)
    if found == PinList():
        raise InputError("bad-value", f"{path} names no package", "check it, or leave --from out")
    found.has_python |= bool(found.pypi.packages)
    found.left_out += found.pypi.left_out
    return found


def _read_environment(path: str, platform: Platform, found: PinList) -> None:
    table = _load_yaml(path)
    for key in table:
        if key not in ("name", "prefix", "channels", "dependencies", "variables"):
            found.left_out.append(f"{path}: {key}: a recipe has no such key")
    _take_channels(
        [os.path.expandvars(str(c)) for c in _items(table, "channels", path)], path, found
    )
    if not isinstance(variables := table.get("variables") or {}, dict):
        raise InputError("bad-value", f"{path}: variables is not a table", "write NAME: VALUE")
    found.variables = {name: str(value) for name, value in variables.items()}
    lines = []
    for item in _items(table, "dependencies", path):
        if isinstance(item, dict) and list(item) == ["pip"]:
            lines += _items(item, "pip", path)
        else:
            _take_spec(item, path, platform, found)
    placed = ((f"{path}: item {n} under pip", str(line)) for n, line in enumerate(lines, 1))
    found.pypi = read_requirements(path, platform, placed)


def _take_channels(channels: list[str], path: str, found: PinList) -> None:
    for number, channel in enumerate(channels):
        # `conda env export` lists it. conda takes from there only what the first channel lacks.
        if channel == "defaults" and number and channels[0] != "nodefaults":
            found.left_out.append(
                f"{path}: the channel defaults: what {CHANNEL} lacks will not lock"
            )
        elif channel != "nodefaults":
            said = f"{path} asks for {channel_words(channel)}"
            found.conda_demands.append(Demand("channel", said, Secret(channel)))


def _take_spec(item: Any, path: str, platform: Platform, found: PinList) -> None:
    """Add the conda requirement `item`, from the environment file `path`, to `found`."""
    before, channel, text = split_channel(spec := str(item).strip())
    found.conda_demands += spec_demands([spec], path)
    prefix = ""
    if before:
        text = before + (channel if is_channel_name(channel) else CHANNEL) + text
    elif channel:
        text = text.rpartition("::")[2] if "::" in text else text.split(":", 2)[2]
        # A name stays, so that it is checked again wherever the recipe is locked.
        prefix = (
            f"{channel}::" if is_channel_name(channel) and not is_public_channel(channel) else ""
        )
    if re.search(r"://|^[./~]|\.(conda|tar\.bz2)$", text):
        said = f"{path} gives a package by its address or path"
        found.conda_demands.append(Demand("own-source", said, way_out=OWN_RECIPE))
        return
    if not (isinstance(item, str) and (parts := re.fullmatch(r"(\w[\w.-]*)\s*([^@]*)", text))):
        hint = "write each item as conda takes it, such as numpy=2.1"
        raise InputError("syntax", f"{path}: an item of dependencies is not a package", hint)
    name, bounds = parts[1], parts[2]
    if name in ("python", "pip", "python_abi"):
        found.has_python = True
        if name != "python_abi" and bounds not in ("", f"={platform.python}"):
            own = f"Python {platform.python}, with its pip"
            found.left_out.append(f"{path}: {name}{bounds}: {platform.name} has {own}")
    else:
        found.conda.append(prefix + text)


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
