"""A JSON Schema of recipe files, made from the structs that recipes are checked against."""

from typing import Any

import msgspec

from derivations.recipes.recipe import Name, Recipe, Version

_Schema = dict[str, Any]


def recipe_schema() -> _Schema:
    """Return the JSON Schema of recipes. It checks keys and forms, not that files exist."""
    tables: _Schema = msgspec.json.schema(Recipe)["$defs"]
    for table in tables.values():
        # A template or a version's table may supply what is required.
        del table["required"]
        keys = table["properties"]
        for key in keys.values():
            if not key.get("default"):
                key.pop("default", None)
        keys |= {name.replace("-", "_"): key for name, key in keys.items()}
    version = tables.pop("Recipe")
    version["properties"]["template"] = msgspec.json.schema(Name)
    versions = {
        "description": "One table a version, laid over the top level",
        "type": "object",
        "propertyNames": msgspec.json.schema(Version),
        "additionalProperties": {"$ref": "#/$defs/Version"},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **version,
        "description": "A recipe of store",
        "properties": version["properties"] | {"versions": versions},
        "required": ["name"],
        "$defs": tables | {"Version": version | {"title": "Version"}},
    }
