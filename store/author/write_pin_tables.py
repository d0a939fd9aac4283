"""Write PyPI requirements as a project's tables `[pypi]` and `[pypi-options]`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement

from derivations.errors import InputError
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Import
from store.author.editing import rendered


def pin_tables(request: Import, options: Mapping[str, Any]) -> bytes:
    """Return the TOML for `request`, one pin a line. `options` go into `[pypi-options]`."""
    specs: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for text in request.packages:
        try:
            wanted = Requirement(text.strip())
        except InvalidRequirement:
            raise InputError("bad-value", f"{text!r} is not a requirement", "correct it") from None
        bounds = ",".join(sorted(map(str, wanted.specifier), reverse=True))
        marker = str(wanted.marker or "").replace('"', "'")
        spec = {"version": bounds or "*", "extras": sorted(wanted.extras), "marker": marker}
        specs[project_name(wanted.name)].append({key: v for key, v in spec.items() if v})
    lines = ["[pypi]", *(f"{name} = {_value(own).as_string()}" for name, own in specs.items()), ""]
    options = {**options, "omit": request.omit, "prefer": request.prefer, "hashes": request.hashes}
    tail = b"\n" + rendered({"pypi-options": options}) if any(options.values()) else b""
    return "\n".join(lines).encode() + tail


def _value(specs: list[dict[str, Any]]) -> Any:
    if len(specs) == 1 and len(specs[0]) == 1:
        return tomlkit.string(specs[0]["version"])
    tables = tomlkit.array()
    for spec in specs:
        (table := tomlkit.inline_table()).update(spec)
        tables.append(table)
    return tables.multiline(True) if len(specs) > 1 else tables[0]
