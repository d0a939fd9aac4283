"""Write PyPI requirements as a project's tables `[pypi]` and `[pypi-options]`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
import tomlkit
from packaging.requirements import InvalidRequirement, Requirement

from derivations.errors import InputError
from derivations.recipes.project_pin_tables import PinSpec
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Import
from derivations.url_parsing import redacted, split_address
from store.author.edit_toml_files import rendered


def pin_tables(request: Import, options: Mapping[str, Any]) -> bytes:
    """Return the TOML for `request`, one pin a line. `options` go into `[pypi-options]`."""
    options = {**options, "omit": request.omit, "prefer": request.prefer, "hashes": request.hashes}
    return pin_table(map(spec_of, request.packages)) + options_table(options)


def pin_table(pins: Iterable[tuple[str, PinSpec]], group: str = "") -> bytes:
    """Return the table `[pypi]`, or that of a `group`. Names must be in their normal form."""
    specs: dict[str, list[PinSpec]] = defaultdict(list)
    for name, spec in pins:
        if spec not in specs[name]:
            specs[name].append(spec)
    rows = (f"{name} = {pin_value(own).as_string()}" for name, own in specs.items())
    return "\n".join([f"[pypi-groups.{group}]" if group else "[pypi]", *rows, ""]).encode()


def options_table(options: Mapping[str, Any]) -> bytes:
    return b"\n" + rendered({"pypi-options": options}) if any(options.values()) else b""


def spec_of(text: str) -> tuple[str, PinSpec]:
    """Return the name and the pin that a requirement asks for, also one as `NAME @ ADDRESS`."""
    try:
        wanted = Requirement(text.strip())
    except InvalidRequirement:
        problem = f"{redacted(text)!r} is not a requirement"
        hint = "write it as for pip, such as 'NAME==1.2' or 'NAME>=1.2,<2'"
        raise InputError("bad-value", problem, hint) from None
    bounds = ",".join(sorted(map(str, wanted.specifier), reverse=True))
    marker = str(wanted.marker or "").replace('"', "'")
    source = _source_keys(wanted.url) if wanted.url else {}
    spec = PinSpec(bounds or "*", tuple(sorted(wanted.extras)), marker, **source)
    return project_name(wanted.name), spec


def pin_value(specs: Sequence[PinSpec]) -> Any:
    """Return the value that a package with the requirements `specs` has under `[pypi]`."""
    if list(specs) == [PinSpec(specs[0].version)]:
        return tomlkit.string(specs[0].version)
    tables = tomlkit.array()
    for spec in specs:
        (table := tomlkit.inline_table()).update(msgspec.to_builtins(spec))
        tables.append(table)
    return tables.multiline(True) if len(specs) > 1 else tables[0]


def _source_keys(url: str) -> dict[str, Any]:
    """Return the keys of a pin that say what pip's `url` does."""
    text, _, fragment = url.partition("#")
    keys = {key: value for key, value in parse_qsl(fragment) if key in ("subdirectory", "sha256")}
    address = split_address(text)
    path = address.path.reveal()
    if text.startswith("git+"):
        rev = path.rpartition("@")[2] if "@" in path else ""
        repository = text.removeprefix("git+").removesuffix(f"@{rev}")
        return keys | {"git": repository, "rev": unquote(rev)}
    if address.scheme in ("", "file") or text.startswith("file:"):
        return keys | {"path": unquote(path)}
    return keys | {"url": text}
